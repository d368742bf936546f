/* How mkldnn's plans behave: layouts, explanations and threads. */
#include "../../support/asserts.h"
#include "../../support/chain.h"

#include <omp.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static struct job conv_link(int64_t in, int64_t out, int64_t side)
{
    const struct conv conv = conv_square(1, in, out, side, 3);
    struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    return job;
}

static struct job plain_link(const char *op, const char *attrs, int64_t channels)
{
    struct job job = {
        op, "", {{"output", tensor_new(OPD_DESC(OPD_F32, OPD_NCHW, 1, channels, 6, 6)), OUTPUT}}};
    job_attr(&job, "%s", attrs);
    return job;
}

/* 12 channels leave part of a block empty, and a sigmoid would put 0.5 there. */
Test(mkldnn, a_chain_stays_in_onednns_layout)
{
    opd_context *context =
        open_context("[priority]\nconv2d = mkldnn\npool2d = mkldnn\nlrn = mkldnn");
    for (int64_t channels = 32; channels >= 12; channels -= 20) {
        struct job links[] = {conv_link(16, channels, 12),
                              plain_link("pool2d", "kernel=2", channels),
                              plain_link("lrn", "size=5 alpha=1", channels),
                              plain_link("activation", "activation=sigmoid", channels),
                              conv_link(channels, 12, 6),
                              conv_link(12, 16, 6)};
        struct tensor *residual = job_set(&links[4], "residual", INPUT,
                                          tensor_random(&job_get(&links[4], "output")->desc));
        const struct tensor *original = tensor_clone(residual);
        job_attr(&links[4], "activation=relu");
        const struct tensor *expected = link_up(context, links, COUNT(links));

        struct held held = {0};
        for (int i = 0; i < COUNT(links); i++) {
            const char *steps = run_link(context, links[i], &held, i == COUNT(links) - 1);
            if (channels == 32 && i >= 1 && i <= 3)
                cr_assert_null(strstr(steps, "reorder"), "link %d: %s", i, steps);
            if (channels == 32 && i == 4) /* That of the residual alone. */
                cr_assert_null(strstr(steps + 1, "reorder"), "%s", steps);
            if (i != 3)
                assert_contains(steps, ":mkldnn");
        }
        cr_assert_leq(relative_error(job_get(&links[5], "output"), expected), 2e-5);
        cr_assert_eq(difference(residual, original), 0);
    }
    opd_context_destroy(context);
}

Test(mkldnn, names_its_implementation_and_packs_constant_weights_once)
{
    opd_context *context = open_context("[priority]\nconv2d = mkldnn");
    const struct conv conv = conv_square(1, 16, 16, 8, 3);
    struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    cr_assert_str_eq(assert_selects(context, &job, "mkldnn"), "pack:mkldnn conv2d:mkldnn");
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    cr_assert_str_eq(steps_text(plan), "conv2d:mkldnn");
    assert_contains(opd_plan_describe(plan)->steps[1]->detail, ":");
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}

Test(mkldnn, is_reluctant_where_onednn_has_only_reference_code)
{
    opd_context *context = open_context("[plugins]\nenable = mkldnn, reference");
    const opd_desc *desc = OPD_DESC(OPD_F32, OPD_NCHW, 1, 3, 2, 2);
    const struct job job = {
        "lrn",
        "size=3 beta=0.6",
        {{"input", tensor_random(desc), INPUT}, {"output", tensor_new(desc), OUTPUT}}};
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    assert_contains(opd_plan_describe(plan)->verdicts[0]->reason, "only its reference code");
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}

enum { CALLERS = 3 };
static struct caller {
    const opd_plan *plan;
    struct job_memory memory;
    struct job job;
} callers[CALLERS];

static void *call(void *arg)
{
    const struct caller *caller = arg;
    opd_status status = OPD_OK;
    for (int i = 0; i < 20 && status == OPD_OK; i++)
        status =
            opd_plan_execute(caller->plan, NULL, caller->memory.inputs, caller->memory.outputs);
    return status == OPD_OK ? arg : NULL;
}

/* On threads of their own, or on those of a parallel region of the application's. */
static void check_callers(opd_context *context, const struct job *job, bool in_region)
{
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, job, "mkldnn", &plan));
    job_run(context, job, "reference");
    for (struct caller *c = callers; c < callers + CALLERS; c++) {
        *c = (struct caller){plan, .job = *job};
        for (struct operand *o = c->job.operands; o->slot; o++)
            o->tensor = o->role == OUTPUT ? tensor_new(&o->tensor->desc) : o->tensor;
        c->memory = job_memory(context, &c->job);
    }
    pthread_t threads[CALLERS];
    void *results[CALLERS] = {0};
#pragma omp parallel for num_threads(CALLERS) if (in_region)
    for (int i = 0; i < CALLERS; i++)
        if (in_region)
            results[i] = call(&callers[i]);
        else
            pthread_create(&threads[i], NULL, call, &callers[i]);
    for (int i = 0; i < CALLERS; i++) {
        cr_assert((in_region || pthread_join(threads[i], &results[i]) == 0) && results[i]);
        for (const struct operand *o = job->operands; o->slot; o++)
            cr_assert_leq(relative_error(job_get(&callers[i].job, o->slot), o->tensor), 2e-5,
                          "%s: %s", o->slot, job_text(job));
    }
    opd_plan_destroy(plan);
}

Test(mkldnn, one_plan_runs_on_many_threads_and_a_gradient_on_another)
{
    opd_context *context = open_context("");
    omp_set_num_threads(5);
    for (int i = 0; i < 6; i++) {
        struct conv conv =
            i < 4 ? conv_square(1, 16, 24, 14, i < 2 ? 3 : 1) : conv_square(3, 5, 7, 14, 3);
        conv.batch = 4;
        const struct job forward = conv_job(&conv, OPD_F32, OPD_NCHW),
                         gradient = job_gradient(&forward);
        check_callers(context, &forward, i % 2);
        check_callers(context, &gradient, i % 2);

        struct job pool = {"pool2d",
                           "kernel=3 strides=1 paddings=1",
                           {forward.operands[0],
                            {"output", tensor_new(&job_get(&forward, "input")->desc), OUTPUT}}};
        assert_ok(job_add_output(context, &pool, "state", OPD_ROW_MAJOR));
        job_run(context, &pool, "mkldnn");
        const struct job pool_gradient = job_gradient(&pool);
        check_callers(context, &pool_gradient, i % 2);
    }
    cr_assert_eq(omp_get_max_threads(), 5);
    opd_context_destroy(context);
}

Test(mkldnn, a_plan_runs_again_in_a_forked_child)
{
    opd_context *context = open_context("threads = 2");
    const struct conv conv = conv_square(1, 32, 32, 24, 3);
    const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC), job = job_gradient(&forward);
    const struct job_memory memory = job_memory(context, &job);
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, "mkldnn", &plan) ||
              opd_plan_execute(plan, NULL, memory.inputs, memory.outputs));
    const struct tensor *childs = job_get(&job, "filter_grad"), *parents = tensor_clone(childs);
    memset(childs->data, 0, childs->bytes);
    const pid_t child = fork();
    if (child == 0) {
        alarm(30);
        _exit(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs) ||
              memcmp(childs->data, parents->data, childs->bytes) != 0);
    }
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child && status == 0, "status %d", status);
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}
