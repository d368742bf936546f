/* What the framework costs around its kernels. The argument is the path of idle.so. */
#include "timing.h"

#include <opdock/opdock.h>
#include <stdio.h>
#include <unistd.h>

enum { CHANNELS = 64, SIDE = 56, ELEMENTS = CHANNELS * SIDE * SIDE, REPEATS = 1000 };

static _Alignas(64) float input[ELEMENTS], filter[CHANNELS * 7 * 7], bias[CHANNELS],
    output[ELEMENTS];
static const void *const inputs[] = {input, filter, bias};
static void *const outputs[] = {output};

struct layer {
    opd_context *context;
    opd_op *op;
    opd_plan *plan;
    opd_state *state;
};

static void must(opd_status status)
{
    if (status == OPD_OK)
        return;
    fprintf(stderr, "%s\n", opd_last_error());
    exit(1);
}

static opd_op *describe(opd_context *context)
{
    opd_op *op = NULL;
    must(opd_op_create(context, "depthwise_conv2d", &op));
    must(opd_op_set_ints(op, "paddings", 2, (int64_t[]){3, 3}));
    must(opd_op_set(op, "activation", "relu"));
    must(opd_op_set_tensor(op, "input", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, CHANNELS, SIDE, SIDE)));
    must(opd_op_set_tensor(op, "filter", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, CHANNELS, 1, 7, 7)));
    must(opd_op_set_tensor(op, "bias", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, CHANNELS)));
    return op;
}

static struct layer open_layer(const char *settings)
{
    struct layer layer = {0};
    must(opd_context_create(&(opd_options){sizeof(opd_options), .config_text = settings},
                            &layer.context));
    layer.op = describe(layer.context);
    must(opd_plan_create(layer.op, &layer.plan));
    must(opd_state_create(layer.plan, NULL, &layer.state));
    return layer;
}

static void close_layer(struct layer *layer)
{
    opd_state_destroy(layer->state);
    opd_plan_destroy(layer->plan);
    opd_op_destroy(layer->op);
    opd_context_destroy(layer->context);
}

static void execute(void *arg)
{
    const struct layer *layer = arg;
    must(opd_plan_execute(layer->plan, layer->state, inputs, outputs));
}

static void execute_borrowing(void *arg)
{
    must(opd_plan_execute(((const struct layer *)arg)->plan, NULL, inputs, outputs));
}

static void run_cached(void *arg)
{
    must(opd_op_run(((const struct layer *)arg)->op, inputs, outputs));
}

static void describe_and_run(void *arg)
{
    opd_op *op = describe(((const struct layer *)arg)->context);
    must(opd_op_run(op, inputs, outputs));
    opd_op_destroy(op);
}

struct repetition {
    const char *name;
    void (*call)(void *);
    struct layer *layer;
};

static void repeat(void *arg)
{
    const struct repetition *repetition = arg;
    for (int i = 0; i < REPEATS; i++)
        repetition->call(repetition->layer);
}

static void report_overhead(const char *idle_module)
{
    char settings[4200];
    snprintf(settings, sizeof settings, "[plugins]\nenable = \"%s\"", idle_module);
    struct layer layer = open_layer(settings);
    struct repetition ways[] = {{"execute a plan, own state", execute, &layer},
                                {"execute a plan, borrowed state", execute_borrowing, &layer},
                                {"cached one-call run", run_cached, &layer},
                                {"describe an op, run it, destroy it", describe_and_run, &layer}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        const struct timing timing = time_calls(repeat, &ways[i], 0.3);
        printf("%-44s min %5.0f ns, median %5.0f ns\n", ways[i].name, timing.min * 1e9 / REPEATS,
               timing.median * 1e9 / REPEATS);
    }
    close_layer(&layer);
}

static double time_with_weights(const char *settings, float weight)
{
    for (size_t i = 0; i < sizeof filter / sizeof *filter; i++)
        filter[i] = weight;
    struct layer layer = open_layer(settings);
    const double median = time_calls(execute, &layer, 0.3).median;
    close_layer(&layer);
    return median;
}

static void report_denormals(void)
{
    const char *const settings[] = {"[runtime]\nflush_denormals = false",
                                    "[runtime]\nflush_denormals = true"};
    for (int flush = 0; flush < 2; flush++)
        printf(
            "weights of 1e-41 over 0.01, flushing %-7s %.2f times as long\n", flush ? "on" : "off",
            time_with_weights(settings[flush], 1e-41F) / time_with_weights(settings[flush], 0.01F));
}

static void report_idling(void)
{
    enum { RUNS = 10, PAUSE_US = 200000 };
    struct layer layer = open_layer(NULL);
    const int workers = opd_context_describe(layer.context)->threads - 1;
    double busy = 0;
    for (int i = 0; workers && i < RUNS; i++) {
        execute(&layer);
        const double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        usleep(PAUSE_US);
        busy += seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before;
    }
    if (workers)
        printf("%-44s %.1f%% of a core for each worker\n", "between runs 200 ms apart",
               100 * busy / (RUNS * PAUSE_US * 1e-6) / workers);
    close_layer(&layer);
}

static void execute_both(void *layers)
{
    execute(layers);
    execute((struct layer *)layers + 1);
}

/* Each on its own pool, they would spin against each other. */
static void report_alternation(void)
{
    static const char *const settings[] = {"[priority]\ndepthwise_conv2d = gemm_cpu",
                                           "[priority]\ndepthwise_conv2d = mkldnn"};
    struct layer layers[] = {open_layer(settings[0]), open_layer(settings[1])};
    const double apart =
        time_calls(execute, &layers[0], 0.5).median + time_calls(execute, &layers[1], 0.5).median;
    struct repetition turns = {"gemm_cpu and mkldnn in turn, 1,000 times", execute_both, layers};
    const double start = seconds_on(CLOCK_MONOTONIC);
    repeat(&turns);
    printf("%-44s %.2f times the sum of each alone\n", turns.name,
           (seconds_on(CLOCK_MONOTONIC) - start) / REPEATS / apart);
    close_layer(&layers[0]);
    close_layer(&layers[1]);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    for (int i = 0; i < ELEMENTS; i++)
        input[i] = (float)drand48();
    for (size_t i = 0; i < sizeof filter / sizeof *filter; i++)
        filter[i] = input[i];
    report_idling(); /* First, so that the process has threads and its locks are real ones. */
    report_overhead(argv[1]);
    report_alternation();
    report_denormals();
    return 0;
}
