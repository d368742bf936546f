/* How gradients are broken into passes and selected. */
#include "../support/asserts.h"

static struct job gradient_of(struct conv conv)
{
    const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC);
    struct job job = job_gradient(&forward);
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    return job;
}

static void assert_backend(const char *settings, const struct job *job, const char *backend)
{
    opd_context *context = open_context(settings);
    assert_selects(context, job, backend);
    cr_assert_str_empty(warnings);
    opd_context_destroy(context);
}

Test(conv_grad, follows_its_own_priority_line_or_else_its_forward_operators)
{
    const struct conv conv = conv_square(1, 8, 8, 6, 3);
    const struct job dense = gradient_of(conv), depthwise = gradient_of(conv_square(8, 1, 1, 6, 3));
    const struct job second = conv_grad_grad_job(&conv, OPD_F32, 31);
    assert_backend("[priority]\nconv2d = gemm_cpu", &dense, "gemm_cpu");
    assert_backend("[priority]\nconv2d = gemm_cpu", &second, "gemm_cpu");
    assert_backend("[priority]\nconv2d = gemm_cpu", &depthwise, "depthwise_simd");
    assert_backend("[priority]\ndepthwise_conv2d = gemm_cpu", &depthwise, "gemm_cpu");
    assert_backend("[priority]\nconv2d = gemm_cpu\nconv2d_grad = reference", &dense, "reference");
    assert_backend("[priority]\nconv2d = gemm_cpu\nconv2d_grad_grad = reference", &second,
                   "reference");
}

Test(conv_grad, explains_each_output)
{
    opd_context *context = open_context("");
    const struct job job = gradient_of(conv_square(8, 1, 1, 6, 3));
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    char chosen[256] = "";
    for (const opd_verdict *const *v = opd_plan_describe(plan)->verdicts; *v; v++)
        if ((*v)->outcome == OPD_CHOSEN)
            sprintf(chosen + strlen(chosen), "%s:%s ", (*v)->part, (*v)->backend);
    cr_assert_str_eq(chosen, "input_grad:depthwise_simd filter_grad:depthwise_simd ");
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}

Test(conv_grad, an_input_that_is_not_read_needs_no_memory)
{
    opd_context *context = open_context("");
    const struct conv conv = conv_square(1, 8, 8, 6, 3);
    const struct job forward = conv_job(&conv, OPD_F32, OPD_NCHW);
    for (int i = 0; i < 2; i++) {
        struct job job = job_gradient(&forward);
        const struct tensor *expected = job_get(&job, i ? "filter_grad" : "input_grad");
        job_set(&job, i ? "input_grad" : "filter_grad", OUTPUT, NULL);
        job_run(context, &job, "reference");
        const struct tensor *actual =
            job_set(&job, i ? "filter_grad" : "input_grad", OUTPUT, tensor_new(&expected->desc));
        struct job_memory memory = job_memory(context, &job);
        memory.inputs[i] = memory.inputs[3] = NULL;
        opd_plan *plan = NULL;
        assert_ok(job_plan(context, &job, NULL, &plan) ||
                  opd_plan_execute(plan, NULL, memory.inputs, memory.outputs));
        cr_assert_leq(relative_error(actual, expected), 2e-5);
        memory.inputs[!i] = NULL;
        assert_fails(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs),
                     OPD_INVALID_ARGUMENT, "is NULL");
        opd_plan_destroy(plan);
    }
    opd_context_destroy(context);
}

Test(conv_grad, an_empty_batch_gives_zeros_or_adds_nothing)
{
    opd_context *context = open_context("");
    struct conv conv = conv_square(1, 2, 3, 4, 3);
    conv.batch = 0;
    struct job job = gradient_of(conv);
    struct tensor *bias =
        job_set(&job, "bias_grad", OUTPUT, tensor_full(OPD_DESC(OPD_F32, OPD_NCHW, 3), 5));
    job_attr(&job, "accumulate=true activation=relu");
    job_run(context, &job, NULL);
    assert_values(bias, VALUES(5, 5, 5), 0);
    job_attr(&job, "accumulate=false");
    job_run(context, &job, NULL);
    assert_values(bias, VALUES(0, 0, 0), 0);
    cr_assert_eq(dot(job_get(&job, "filter_grad"), job_get(&job, "filter_grad")), 0);
    opd_context_destroy(context);
}
