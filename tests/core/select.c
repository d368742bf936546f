#include "../support/asserts.h"

static struct job dense(int64_t side)
{
    const struct conv conv = conv_square(1, 8, 8, side, 3);
    return conv_job(&conv, OPD_F32, OPD_NCHW);
}

static struct job depthwise(opd_layout layout)
{
    const struct conv conv = conv_square(16, 1, 1, 8, 3);
    struct job job = conv_job(&conv, OPD_F32, layout);
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    return job;
}

/* The plan's order, then "BACKEND:KERNEL: REASON" for each verdict. */
static const char *explanation(const char *settings, struct job job, const char *winner)
{
    static char text[4096];
    opd_context *context = open_context(settings);
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    const opd_plan_info *info = opd_plan_describe(plan);
    int length = sprintf(text, "%s\n%s\n", info->order, info->key);
    for (const opd_verdict *const *v = info->verdicts; *v; v++)
        length += sprintf(text + length, "%s:%s: %s\n", (*v)->backend, (*v)->kernel, (*v)->reason);
    cr_assert_str_eq(info->backend, winner, "%s", text);
    opd_plan_destroy(plan);
    opd_context_destroy(context);
    return text;
}

#define MOODY_FIRST "[plugins]\nenable = moody, gemm_cpu, reference\n"

Test(select, the_order_of_enabling_is_the_default)
{
    explanation(MOODY_FIRST, dense(4), "moody");
    const char *text = explanation("[plugins]\nenable = gemm_cpu, moody", dense(4), "gemm_cpu");
    assert_contains(text, "gemm_cpu, moody ([plugins] enable, config_text:6)");
    assert_contains(text, "f32, host, NCHW, library any, plain");
    assert_contains(text, "moody:cheap: not asked: gemm_cpu comes first");
}

Test(select, one_priority_line_changes_the_backend)
{
    explanation("", depthwise(OPD_NHWC), "depthwise_simd");
    const char *text =
        explanation("[priority]\ndepthwise_conv2d = gemm_cpu", depthwise(OPD_NHWC), "gemm_cpu");
    assert_contains(text, "([priority] depthwise_conv2d, config_text:6)");
    explanation("[priority]\nconv2d = reference", depthwise(OPD_NHWC), "depthwise_simd");
}

Test(select, cost_ranks_the_kernels_of_one_backend)
{
    assert_contains(explanation(MOODY_FIRST, dense(4), "moody"),
                    "moody:dear: accepts, but cheap is no costlier");
    assert_contains(explanation(MOODY_FIRST "[priority]\nconv2d = moody:dear", dense(4), "moody"),
                    "moody:dear: the first in the order");
}

Test(select, a_kernel_that_declines_or_fails_to_prepare_is_passed_with_its_reason)
{
    assert_contains(explanation(MOODY_FIRST "[moody]\nmood = declines", dense(4), "gemm_cpu"),
                    "moody:cheap: not today");
    assert_contains(
        explanation(MOODY_FIRST "[moody]\nmood = fails_to_prepare", dense(4), "gemm_cpu"),
        "moody:dear: accepted, but did not prepare: lost its nerve");
}

Test(select, a_reluctant_kernel_runs_if_named_or_alone)
{
    assert_contains(explanation(MOODY_FIRST "[moody]\nmood = reluctant", dense(4), "gemm_cpu"),
                    "would rather not");
    assert_contains(explanation("[priority]\nconv2d = reference", dense(4), "reference"),
                    "asked for by name");
    assert_contains(explanation("[plugins]\nenable = reference", dense(4), "reference"),
                    "nothing else accepts");
}

Test(select, a_large_problem_that_falls_to_reference_warns_with_the_reasons)
{
    const char *settings = "[plugins]\nenable = minimal, reference";
    explanation(settings, dense(4), "reference");
    explanation("[priority]\nconv2d = reference", dense(128), "reference");
    cr_assert_str_empty(warnings);
    explanation(settings, dense(128), "reference");
    assert_contains(warnings, "conv2d on 1x8x128x128 falls to reference");
    assert_contains(warnings, "minimal:plain: does not understand padding");
}

Test(select, without_fallback_the_explanation_is_the_error)
{
    opd_context *context = open_context("fallback = false\n" MOODY_FIRST
                                        "[priority]\nconv2d = moody\n[moody]\nmood = declines");
    const struct job job = dense(4), other = depthwise(OPD_NCHW);
    assert_fails(job_try(context, &job, NULL), OPD_DECLINED, "moody:cheap: not today");
    assert_contains(opd_last_error(), "gemm_cpu:im2col_nchw: fallback = false");
    assert_selects(context, &other, "gemm_cpu");
    opd_context_destroy(context);
}

Test(select, fallback_ends_when_the_plan_exists)
{
    opd_context *context = open_context(MOODY_FIRST "[moody]\nmood = fails_to_run");
    const struct job job = dense(4);
    assert_fails(job_try(context, &job, NULL), OPD_DEVICE_FAILURE, "moody:cheap failed: gave up");
    opd_context_destroy(context);
}

Test(select, the_caller_may_name_backends)
{
    opd_context *context = open_context("");
    const struct job job = dense(4);
    assert_fails(job_try(context, &job, "depthwise_simd"), OPD_DECLINED,
                 "has no kernel for conv2d");
    assert_fails(job_try(context, &job, "gemm_cpu:fft"), OPD_DECLINED, "has no kernel 'fft'");
    assert_fails(job_try(context, &job, "gem_cpu"), OPD_INVALID_ARGUMENT,
                 "the nearest is 'gemm_cpu'");
    assert_ok(job_try(context, &job, "depthwise_simd,gemm_cpu"));
    opd_context_destroy(context);
}

Test(select, conversions_are_steps_like_any_other)
{
    opd_context *context = open_context("");
    const struct job nchw = depthwise(OPD_NCHW), nhwc = depthwise(OPD_NHWC);
    cr_assert_str_eq(assert_selects(context, &nchw, "depthwise_simd"),
                     "reorder:tensor_simd depthwise_conv2d:depthwise_simd reorder:tensor_simd");
    cr_assert_str_eq(assert_selects(context, &nhwc, "depthwise_simd"),
                     "depthwise_conv2d:depthwise_simd");
    opd_context_destroy(context);
}

Test(select, precision_is_never_lowered)
{
    const struct conv conv = conv_square(16, 1, 1, 8, 3);
    assert_contains(explanation("", conv_job(&conv, OPD_F64, OPD_NHWC), "gemm_cpu"),
                    "depthwise_simd:strips: does not take f64");
}

/* dense_simd is then reluctant in bf16 on any processor. */
#define SLOW_IN_BF16 \
    "isa = baseline\nprecision = bf16\n[plugins]\nenable = dense_simd, tensor_simd, moody\n"
#define MOODY_IN_BF16 "[moody]\nbf16 = true\n"

Test(select, a_backend_that_is_slow_in_bf16_gives_way_to_one_that_is_not)
{
    const char *text = explanation(SLOW_IN_BF16 MOODY_IN_BF16, dense(8), "moody");
    assert_contains(text, "moody:cheap: the first in the order to accept in bf16");
    assert_contains(text, "dense_simd:direct: is in f32, and a kernel is willing in bf16");
    explanation(SLOW_IN_BF16 MOODY_IN_BF16 "[priority]\nconv2d = dense_simd", dense(8),
                "dense_simd");
    explanation(
        "precision = bf16\n[plugins]\nenable = gemm_cpu, tensor_simd, moody\n" MOODY_IN_BF16,
        dense(8), "gemm_cpu");
}

Test(select, f32_keeps_its_choice_unless_a_kernel_runs_willingly_in_bf16)
{
    static const char *const others[] = {"", MOODY_IN_BF16 "mood = declines",
                                         MOODY_IN_BF16 "mood = reluctant",
                                         MOODY_IN_BF16 "mood = fails_to_prepare"};
    char settings[256], choice[128];
    opd_context *context = open_context("isa = baseline");
    const struct job job = dense(8);
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    snprintf(choice, sizeof choice, "dense_simd:%s: the first in the order to accept\n",
             opd_plan_describe(plan)->kernel);
    opd_plan_destroy(plan);
    opd_context_destroy(context);
    for (int i = 0; i < COUNT(others); i++) {
        snprintf(settings, sizeof settings, SLOW_IN_BF16 "%s", others[i]);
        assert_contains(explanation(settings, job, "dense_simd"), choice);
    }
}
