/* soak MODEL CALLS CONTEXTS
 *
 * Four threads make mixed calls on one context, with shared plans, weights, a small cache and a
 * model, and then contexts are made and destroyed. Every answer must be the serial one, and memory
 * must stay flat. It is a plain program, as Criterion does not run under ThreadSanitizer. */
#include <malloc.h>
#include <opdock/graph.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4, BATCHES = 6, SHAPES = 40, CHANNELS = 16, ROOM = CHANNELS * (SHAPES + 3) * 12 };

static opd_context *context;
static opd_weights *filters[2];
static opd_plan *plans[SHAPES];
static opd_model *model;
static opd_network *network;
static opd_session *session;
static float input[ROOM], answers[SHAPES + 1][ROOM]; /* The last is the model's. */
static float by_batch[BATCHES];
static atomic_long live_bytes;

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "soak: %s: %s\n", what, opd_last_error());
    exit(1);
}

#define MUST(call) require(!(call), #call)

static void *allocate(void *user, size_t bytes)
{
    (void)user;
    void *memory = aligned_alloc(64, bytes);
    live_bytes += (long)malloc_usable_size(memory);
    return memory;
}

static void release(void *user, void *memory)
{
    (void)user;
    live_bytes -= (long)malloc_usable_size(memory);
    free(memory);
}

static opd_context *open_context(void)
{
    const opd_options options = {sizeof options, "/dev/null",          "[runtime]\ncache_mb = 1",
                                 .threads = 2,   .allocate = allocate, .release = release};
    opd_context *made = NULL;
    MUST(opd_context_create(&options, &made));
    return made;
}

/* Dense and depthwise by turns. */
static opd_op *describe(opd_context *in, opd_weights *const *weights, int shape)
{
    opd_op *op = NULL;
    MUST(opd_op_create(in, shape % 2 ? "depthwise_conv2d" : "conv2d", &op) ||
         opd_op_set(op, "activation", "swish") ||
         opd_op_set_weights(op, "filter", weights[shape % 2]) ||
         opd_op_set_tensor(op, "input", OPD_DESC(OPD_F32, OPD_NCHW, 1, CHANNELS, 12, shape + 3)));
    return op;
}

static void make_filters(opd_context *in, opd_weights **weights)
{
    for (int i = 0; i < 2; i++)
        MUST(opd_weights_create(in, OPD_DESC(OPD_F32, OPD_NCHW, CHANNELS, i ? 1 : CHANNELS, 3, 3),
                                input, OPD_BORROW, &weights[i]));
}

static opd_network *prepare(void)
{
    opd_network *made = NULL;
    MUST(opd_network_create(model, (const opd_desc *[]){OPD_DESC(OPD_F32, OPD_NCHW, 2, 2, 4, 4)},
                            NULL, NULL, &made));
    return made;
}

/* Returns the first element of its result. */
static float run_any_batch(int batch)
{
    opd_results *results = NULL;
    MUST(opd_session_run(session, (const opd_desc *[]){OPD_DESC(OPD_F32, OPD_NCHW, batch, 2, 4, 4)},
                         (const void *[]){input}, &results));
    const float first = *(float *)results->data[0];
    opd_results_destroy(results);
    return first;
}

static void call(long kind, int shape)
{
    float output[ROOM] = {0};
    const void *inputs[] = {input};
    void *outputs[] = {output};
    opd_op *op = kind < 60 ? describe(context, filters, shape) : NULL;
    opd_network *own = kind == 99 ? prepare() : NULL;
    opd_plan *plan = NULL;
    if (kind < 50)
        MUST(opd_op_run(op, inputs, outputs));
    else if (kind < 60)
        MUST(opd_plan_create(op, &plan) || opd_plan_execute(plan, NULL, inputs, outputs));
    else if (kind < 85)
        MUST(opd_plan_execute(plans[shape], NULL, inputs, outputs));
    else
        MUST(opd_network_run(own ? own : network, inputs, outputs));
    require(memcmp((char *)output, (char *)answers[kind < 85 ? shape : SHAPES], sizeof output) == 0,
            "an answer differs");
    if (kind >= 95)
        require(run_any_batch(1 + shape % BATCHES) == by_batch[shape % BATCHES],
                "an answer differs");
    opd_plan_destroy(plan);
    opd_network_destroy(own);
    opd_op_destroy(op);
}

static void *make_calls(void *count)
{
    static atomic_ushort next_seed;
    unsigned short seed[3] = {0, ++next_seed, 1};
    for (long i = 0; i < *(const long *)count; i++)
        call(nrand48(seed) % 100, (int)(nrand48(seed) % SHAPES));
    return NULL;
}

static void make_calls_together(long count)
{
    pthread_t threads[THREADS];
    count /= THREADS;
    for (int i = 0; i < THREADS; i++)
        MUST(pthread_create(&threads[i], NULL, make_calls, &count));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void set_up(const char *path)
{
    for (int i = 0; i < ROOM; i++)
        input[i] = (float)drand48() - 0.5F;
    context = open_context();
    make_filters(context, filters);
    for (int shape = 0; shape < SHAPES; shape++) {
        opd_op *op = describe(context, filters, shape);
        MUST(opd_plan_create(op, &plans[shape]) ||
             opd_plan_execute(plans[shape], NULL, (const void *[]){input},
                              (void *[]){answers[shape]}));
        opd_op_destroy(op);
    }
    MUST(opd_model_load(context, path, &model));
    MUST(opd_session_create(
        model, &(opd_session_options){sizeof(opd_session_options), .cache_bytes = 400 << 10},
        &session));
    for (int i = 0; i < BATCHES; i++)
        by_batch[i] = run_any_batch(1 + i);
    network = prepare();
    MUST(opd_network_run(network, (const void *[]){input}, (void *[]){answers[SHAPES]}));
}

static void tear_down(void)
{
    opd_context_destroy(context);
    opd_model_destroy(model);
    opd_network_destroy(network);
    opd_session_destroy(session);
    for (int i = 0; i < 2; i++)
        opd_weights_release(filters[i]);
    for (int shape = 0; shape < SHAPES; shape++)
        opd_plan_destroy(plans[shape]);
}

static void use_own_context(int shape)
{
    float output[ROOM] = {0};
    opd_weights *weights[2];
    opd_context *own = open_context();
    make_filters(own, weights);
    opd_op *op = describe(own, weights, shape);
    MUST(opd_op_run(op, (const void *[]){input}, (void *[]){output}));
    require(memcmp((char *)output, (char *)answers[shape], sizeof output) == 0,
            "an answer differs");
    opd_op_destroy(op);
    opd_weights_release(weights[0]);
    opd_weights_release(weights[1]);
    opd_context_destroy(own);
}

/* Of the whole process, so that the libraries under the backends count too. */
static long heap_bytes(void)
{
    const struct mallinfo2 info = mallinfo2();
    return (long)(info.uordblks + info.hblkhd);
}

int main(int argc, char **argv)
{
    enum { SLACK = 2 << 20 };
    require(argc == 4, "it takes a model, and the numbers of calls and contexts");
    const long calls = strtol(argv[2], NULL, 10), contexts = strtol(argv[3], NULL, 10);
    set_up(argv[1]);
    make_calls_together(calls / 5);
    const long warm = heap_bytes();
    make_calls_together(calls - calls / 5);
    require(heap_bytes() < warm + SLACK, "memory has grown with the calls");
    tear_down();

    long early = 0;
    for (long i = 0; i < contexts; i++) {
        use_own_context((int)(i % SHAPES));
        early = i == contexts / 10 ? heap_bytes() : early;
    }
    require(heap_bytes() < early + SLACK / 16, "memory has grown with the contexts");
    require(live_bytes == 0, "some memory was never released");
    printf("soak: %ld calls on %d threads, and %ld contexts\n", calls, THREADS, contexts);
    return 0;
}
