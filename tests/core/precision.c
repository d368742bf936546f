/* The permission to use bf16: who gives it, and what it changes. */
#include "../support/asserts.h"

static const char KERNEL[] = "dense_simd:bf16_direct";

static struct job layer(void)
{
    const struct conv conv = conv_square(1, 64, 64, 14, 1);
    random_seed(1);
    return conv_job(&conv, OPD_F32, OPD_NHWC);
}

Test(precision, the_op_overrides_the_options_which_override_the_ini_file)
{
    static const opd_dtype choices[] = {0, OPD_F32, OPD_BF16};
    const struct job job = layer();
    for (int i = 0; i < 2 * 3 * 3; i++) {
        opd_options options = test_options(i % 2 ? "precision = bf16" : "");
        options.precision = choices[i / 2 % 3];
        opd_context *context = NULL;
        assert_ok(opd_context_create(&options, &context));
        const opd_dtype shared = options.precision ? options.precision : choices[1 + i % 2];
        cr_assert_eq(opd_context_describe(context)->precision, shared);
        opd_op *op = NULL;
        assert_ok(job_op(context, &job, KERNEL, &op) || opd_op_set_precision(op, choices[i / 6]));
        const struct job_memory memory = job_memory(context, &job);
        if ((i / 6 ? choices[i / 6] : shared) == OPD_BF16)
            assert_ok(opd_op_run(op, memory.inputs, memory.outputs));
        else
            assert_fails(opd_op_run(op, memory.inputs, memory.outputs), OPD_DECLINED,
                         "needs precision = bf16");
        opd_op_destroy(op);
        opd_context_destroy(context);
    }
}

Test(precision, an_unknown_one_is_refused_with_the_valid_ones)
{
    opd_context *context = NULL;
    opd_options options = test_options("precision = fp8");
    assert_fails(opd_context_create(&options, &context), OPD_INVALID_ARGUMENT, "f32, bf16");
    options = test_options("");
    options.precision = OPD_F16;
    assert_fails(opd_context_create(&options, &context), OPD_INVALID_ARGUMENT,
                 "f16 is not one of f32, bf16");
    context = open_context("");
    opd_op *op = NULL;
    assert_ok(opd_op_create(context, "matmul", &op));
    assert_fails(opd_op_set_precision(op, (opd_dtype)77), OPD_INVALID_ARGUMENT,
                 "77 is not one of f32, bf16");
    opd_op_destroy(op);
    opd_context_destroy(context);
}

Test(precision, a_cached_plan_serves_only_its_own)
{
    opd_context *context = open_context("");
    const struct job job = layer();
    const struct job_memory memory = job_memory(context, &job);
    opd_op *op = NULL;
    assert_ok(job_op(context, &job, KERNEL, &op) || opd_op_set_precision(op, OPD_BF16) ||
              opd_op_run(op, memory.inputs, memory.outputs) || opd_op_set_precision(op, 0));
    assert_fails(opd_op_run(op, memory.inputs, memory.outputs), OPD_DECLINED, "needs precision");
    opd_op_destroy(op);
    opd_context_destroy(context);
}

Test(precision, without_the_instructions_bf16_is_passed_over_and_says_why)
{
    opd_context *context =
        open_context("isa = baseline\n[plugins]\nenable = dense_simd, tensor_simd");
    struct job job = layer();
    job_attr(&job, "precision=bf16");
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, NULL, &plan));
    const opd_verdict *const *verdict = opd_plan_describe(plan)->verdicts;
    while (strcmp((*verdict)->kernel, "bf16_direct") != 0)
        verdict++;
    cr_assert_neq((*verdict)->outcome, OPD_CHOSEN);
    assert_contains((*verdict)->reason, "no bf16 product");
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}
