/* Problems that are computed in f32, with tensors in bf16 or f16. */
#include "../support/asserts.h"

static opd_context *context;

static void start(void)
{
    context = open_context("[plugins]\nenable = halves, dense_simd, tensor_simd, reference");
}

static void finish(void)
{
    opd_context_destroy(context);
    tensors_release();
    cr_assert_eq(heap_use.bytes, 0);
}

TestSuite(stored, .init = start, .fini = finish);

static void assert_any_mix_rounds_once(struct job job, const char *backend)
{
    job = job_retyped(&job, (uint64_t)between(0, 1023), OPD_F16);
    job = job_retyped(&job, (uint64_t)between(0, 1023), OPD_BF16);
    assert_rounds_once(context, &job, backend);
}

#define RANDOM(layout, ...) tensor_random(OPD_DESC(OPD_F32, layout, __VA_ARGS__))

Test(stored, any_mix_of_types_gives_the_f32_result_rounded_once)
{
    const struct job conv = {"conv2d",
                             "paddings=1 activation=relu",
                             {{"input", RANDOM(OPD_ROW_MAJOR, 2, 5, 6, 7), INPUT},
                              {"filter", RANDOM(OPD_ROW_MAJOR, 9, 5, 3, 3), CONSTANT},
                              {"bias", RANDOM(OPD_ROW_MAJOR, 9), CONSTANT},
                              {"residual", RANDOM(OPD_NHWC, 2, 9, 6, 7), INPUT},
                              {"output", RANDOM(OPD_STRIDED, 2, 9, 6, 7), OUTPUT}}};
    const struct job product = {"matmul",
                                "activation=gelu",
                                {{"a", RANDOM(OPD_STRIDED, 3, 7, 20), INPUT},
                                 {"b", RANDOM(OPD_STRIDED, 20, 33), CONSTANT},
                                 {"output", RANDOM(OPD_ROW_MAJOR, 3, 7, 33), OUTPUT}}};
    const struct job turn = {"transpose",
                             "",
                             {{"input", RANDOM(OPD_ROW_MAJOR, 4, 9), INPUT},
                              {"output", RANDOM(OPD_ROW_MAJOR, 9, 4), OUTPUT}}};
    for (int i = 0; i < 30; i++) {
        assert_any_mix_rounds_once(conv, i % 3 ? NULL : "reference");
        assert_any_mix_rounds_once(job_gradient(&conv), NULL);
        assert_any_mix_rounds_once(product, NULL);
        assert_any_mix_rounds_once(turn, NULL);
    }
}

static struct job sum_of(opd_dtype first, opd_dtype second, opd_dtype result, int64_t length)
{
    const opd_desc *desc = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, length);
    struct job job = {"sum",
                      "",
                      {{"input0", tensor_full(desc, 1), INPUT},
                       {"input1", tensor_full(desc, 2), INPUT},
                       {"output", tensor_new(desc), OUTPUT}}};
    job = job_retyped(&job, 1, first);
    job = job_retyped(&job, 2, second);
    return job_retyped(&job, 4, result);
}

static void assert_sums(struct job job, const char *steps)
{
    cr_assert_str_eq(assert_selects(context, &job, "halves"), steps);
    job_run(context, &job, NULL);
    cr_assert_eq(get_real(job_get(&job, "output"), 3), 3);
}

Test(stored, the_plan_converts_only_what_the_kernel_does_not_take)
{
    assert_sums(sum_of(OPD_BF16, OPD_BF16, OPD_BF16, 8), "sum:halves");
    assert_sums(sum_of(OPD_F32, OPD_BF16, OPD_BF16, 8), "sum:halves");
    assert_sums(sum_of(OPD_BF16, OPD_BF16, OPD_F32, 9), "reorder:tensor_simd sum:halves");
    assert_sums(sum_of(OPD_BF16, OPD_F32, OPD_F16, 8), "sum:halves reorder:tensor_simd");

    struct job in_place = sum_of(OPD_F16, OPD_F32, OPD_F16, 8);
    job_set(&in_place, "output", OUTPUT, job_get(&in_place, "input0"));
    assert_sums(in_place, "reorder:tensor_simd sum:halves reorder:tensor_simd");

    opd_plan *plan = NULL;
    opd_desc result;
    assert_ok(job_plan(context, &in_place, NULL, &plan) ||
              job_infer(context, &in_place, "output", OPD_ANY, &result));
    assert_contains(opd_plan_describe(plan)->steps[0]->purpose, "input0 from f16 row-major to f32");
    cr_assert_eq(result.dtype, OPD_F16);
    opd_plan_destroy(plan);
}

Test(stored, a_kernel_that_wants_other_types_at_new_sizes_is_prepared_again)
{
    const struct job small = sum_of(OPD_F32, OPD_BF16, OPD_BF16, 4),
                     large = sum_of(OPD_F32, OPD_BF16, OPD_BF16, 12);
    const struct operand *o = large.operands;
    const opd_desc open = {sizeof open, .rank = OPD_INFER_RANK};
    opd_plan *plan = NULL, *reshaped = NULL;
    assert_ok(job_plan(context, &small, NULL, &plan) ||
              opd_plan_reshape(plan, (const opd_desc *[]){&o[0].tensor->desc, &o[1].tensor->desc},
                               (const opd_desc *[]){&open}, &reshaped) ||
              opd_plan_execute(reshaped, NULL,
                               (const void *[]){o[0].tensor->data, o[1].tensor->data},
                               &o[2].tensor->data));
    cr_assert_str_eq(steps_text(reshaped), "reorder:tensor_simd sum:halves");
    cr_assert_eq(get_real(o[2].tensor, 11), 3);
    opd_plan_destroy(plan);
    opd_plan_destroy(reshaped);
}

Test(stored, blank_weights_show_the_choice_and_do_not_run)
{
    const struct job job = {"matmul",
                            "",
                            {{"a", RANDOM(OPD_ROW_MAJOR, 64, 512), INPUT},
                             {"b", RANDOM(OPD_ROW_MAJOR, 512, 512), CONSTANT}}};
    opd_op *op = NULL;
    opd_weights *blank = NULL;
    opd_plan *sketch = NULL, *plan = NULL;
    assert_ok(job_op(context, &job, NULL, &op) || opd_plan_create(op, &plan) ||
              opd_weights_create_blank(context, &job_get(&job, "b")->desc, &blank) ||
              opd_op_set_weights(op, "b", blank));
    const long before = heap_use.bytes;
    assert_ok(opd_plan_create(op, &sketch));
    cr_assert_lt(heap_use.bytes - before, 512L * 512);
    cr_assert_str_eq(opd_plan_describe(sketch)->kernel, opd_plan_describe(plan)->kernel);
    assert_fails(opd_plan_execute(sketch, NULL, NULL, NULL), OPD_INVALID_ARGUMENT, "blank weights");
    opd_plan_destroy(sketch);
    opd_plan_destroy(plan);
    opd_weights_release(blank);
    opd_op_destroy(op);
}

Test(stored, weights_that_are_widened_to_be_packed_are_kept_only_as_packed)
{
    enum { SIDE = 512 };
    struct job job = {"matmul",
                      "",
                      {{"a", RANDOM(OPD_ROW_MAJOR, 64, SIDE), INPUT},
                       {"b", RANDOM(OPD_ROW_MAJOR, SIDE, SIDE), CONSTANT},
                       {"output", RANDOM(OPD_ROW_MAJOR, 64, SIDE), OUTPUT}}};
    job = job_retyped(&job, 2, OPD_BF16);
    const long before = heap_use.bytes;
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, "dense_simd:panels", &plan));
    cr_assert_lt(heap_use.bytes - before, 6L * SIDE * SIDE);
    opd_plan_destroy(plan);
}
