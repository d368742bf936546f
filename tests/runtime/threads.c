#include "../support/asserts.h"
#include "../support/shell.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static opd_context *context;

static struct job threaded_job(bool depthwise, int64_t side)
{
    const struct conv conv =
        depthwise ? conv_square(48, 1, 1, side, 5) : conv_square(1, 16, 16, side, 3);
    return conv_job(&conv, OPD_F32, OPD_NCHW);
}

static void *make_plan(void *job)
{
    opd_plan *plan = NULL;
    return job_plan(context, job, NULL, &plan) == OPD_OK ? plan : NULL;
}

Test(threads, a_plan_outlives_the_thread_that_made_it)
{
    context = open_context("");
    for (int depthwise = 0; depthwise < 2; depthwise++) {
        struct job job = threaded_job(depthwise, 30);
        struct tensor *expected = job_get(&job, "output"), *actual = tensor_new(&expected->desc);
        pthread_t maker;
        void *plan = NULL;
        cr_assert(pthread_create(&maker, NULL, make_plan, &job) == 0 &&
                  pthread_join(maker, &plan) == 0);
        assert_ok(opd_plan_execute(plan, NULL, job_memory(context, &job).inputs, &actual->data));
        job_run(context, &job, "reference");
        cr_assert_leq(relative_error(actual, expected), 2e-5);
        opd_plan_destroy(plan);
    }
    opd_context_destroy(context);
}

enum { SHAPES = 10, FILLERS = 30, CALLERS = 4 };
static struct shape {
    opd_op *op;
    struct job_memory memory;
    const struct tensor *serial;
} shapes[SHAPES];

/* Returns its argument if every result has the serial one's bits. */
static void *call_in_turn(void *output)
{
    bool right = true;
    for (size_t i = 0; i < 100; i++) {
        const struct shape *shape = &shapes[((uintptr_t)output / 4096 + i * 3) % SHAPES];
        right &= opd_op_run(shape->op, shape->memory.inputs, &output) == OPD_OK &&
                 memcmp(output, shape->serial->data, shape->serial->bytes) == 0;
        /* Plans of other sizes push those out of the cache. */
        opd_op *filler = NULL;
        right &= opd_op_create(context, "activation", &filler) == OPD_OK;
        for (size_t j = 1; j <= FILLERS; j++)
            right &= !opd_op_set_tensor(filler, "input",
                                        OPD_DESC(OPD_F32, OPD_NCHW, (int64_t)(i * FILLERS + j))) &&
                     !opd_op_run(filler, (const void *[]){output}, &output);
        opd_op_destroy(filler);
    }
    return right ? output : NULL;
}

Test(threads, callers_share_a_tiny_cache)
{
    context = open_context("cache_mb = 1\nthreads = 2");
    for (int i = 0; i < SHAPES; i++) {
        struct job job = threaded_job(i % 2, 12 + i);
        job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
        job_run(context, &job, NULL);
        shapes[i] = (struct shape){NULL, job_memory(context, &job), job_get(&job, "output")};
        assert_ok(job_op(context, &job, NULL, &shapes[i].op));
    }
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        cr_assert_eq(pthread_create(&callers[i], NULL, call_in_turn,
                                    tensor_full(&shapes[SHAPES - 1].serial->desc, 0)->data),
                     0);
    for (int i = 0; i < CALLERS; i++) {
        void *right = NULL;
        cr_assert(pthread_join(callers[i], &right) == 0 && right);
    }
    for (int i = 0; i < SHAPES; i++)
        opd_op_destroy(shapes[i].op);
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}

Test(threads, a_soak_ends_with_right_answers_and_flat_memory, .init = enter_sandbox,
     .fini = leave_sandbox)
{
    assert_exits(0, "'" BUILD "/tests/soak' '" SOURCE
                    "/tests/fuzz/inputs/onnx/layers.onnx' 100000 1000");
}

Test(threads, a_forked_child_finishes)
{
    context = open_context("threads = 2");
    for (int depthwise = 0; depthwise < 2; depthwise++) {
        struct job job = threaded_job(depthwise, 40);
        const struct tensor *parents = job_get(&job, "output");
        job_run(context, &job, NULL);
        const struct tensor *childs = job_set(&job, "output", OUTPUT, tensor_new(&parents->desc));
        const pid_t child = fork();
        if (child == 0) {
            alarm(30);
            _exit(job_try(context, &job, NULL) ||
                  memcmp(childs->data, parents->data, childs->bytes) != 0);
        }
        int status = -1;
        cr_assert(waitpid(child, &status, 0) == child && status == 0, "status %d", status);
    }
    opd_context_destroy(context);
}

static void run_backwards(void *user, int workers, void (*work)(void *job, int worker), void *job)
{
    *(int *)user = workers;
    while (workers-- > 0)
        work(job, workers);
}

Test(threads, the_applications_pool_gives_the_same_bits)
{
    int workers = 0;
    opd_options options = test_options("");
    options.user = &workers;
    options.run_workers = run_backwards;
    opd_context *pooled = NULL;
    assert_ok(opd_context_create(&options, &pooled));
    context = open_context("");
    for (int depthwise = 0; depthwise < 2; depthwise++, workers = 0) {
        struct job job = threaded_job(depthwise, 40);
        const struct tensor *expected = job_get(&job, "output");
        job_run(context, &job, "depthwise_simd,gemm_cpu");
        job_set(&job, "output", OUTPUT, tensor_new(&expected->desc));
        job_run(pooled, &job, "depthwise_simd,gemm_cpu");
        cr_assert_eq(workers, 3);
        cr_assert_eq(difference(job_get(&job, "output"), expected), 0);
    }
    opd_context_destroy(context);
    opd_context_destroy(pooled);
}

Test(threads, denormals_are_flushed_on_request_on_every_worker_and_not_after)
{
    for (int i = 0; i < 6; i++) {
        const bool flushes = i / 2 == 1;
        context = open_context(flushes ? "flush_denormals = true" : "");
        struct job job = threaded_job(i % 2, 40);
        job_set(&job, "input", INPUT, tensor_full(&job_get(&job, "input")->desc, 1));
        job_set(&job, "filter", INPUT, tensor_full(&job_get(&job, "filter")->desc, 1e-41));
        job_run(context, &job, NULL);
        const struct tensor *output = job_get(&job, "output");
        int64_t zeros = 0;
        for (int64_t e = 0; e < output->count; e++)
            zeros += get(output, e) == 0;
        cr_assert_eq(zeros, flushes ? output->count : 0);
        opd_context_destroy(context);
    }
}

static void count_call(void *arg, int index)
{
    ((_Atomic int *)arg)[index]++;
}

static void count_calls_within(void *arg, int index)
{
    opd_context_parallel(context, 30, count_call, (_Atomic int *)arg + 30L * index);
}

/* Past eight parts, workers hand a job on to others. */
Test(threads, each_part_runs_once_among_many_workers_and_in_nested_jobs)
{
    enum { PARTS = 90, ROUNDS = 30 };
    _Atomic int calls[PARTS] = {0};
    context = open_context("threads = 70");
    for (int round = 0; round < ROUNDS; round++) {
        opd_context_parallel(context, PARTS, count_call, calls);
        opd_context_parallel(context, PARTS / 30, count_calls_within, calls);
    }
    for (int i = 0; i < PARTS; i++)
        cr_assert_eq(calls[i], 2 * ROUNDS);
    opd_context_destroy(context);
}
