/* What dense_simd chooses, and what its plans need. */
#include "../../../plugins/dense_simd/cost/constants.h"
#include "../../support/asserts.h"

#include <math.h>
#include <stdio.h>

/* For layers too large to fill with values. */
static opd_plan *plan_layer(opd_context *context, const struct conv *conv, const char *output,
                            bool constant, const char *backends)
{
    const bool forward = strcmp(output, "output") == 0;
    struct tensor input = {.desc = conv_input(conv, OPD_F32, OPD_NHWC)};
    struct tensor result = {.desc = conv_output(conv, OPD_F32, OPD_NHWC)};
    const opd_desc filter = conv_filter(conv, OPD_F32, OPD_ROW_MAJOR);
    struct job job = {.op = forward ? "conv2d" : "conv2d_grad"};
    job_window(&job, conv->axis, 2);
    job_attr(&job, "groups=%ld", (long)conv->groups);
    job_set(&job, "input", INPUT, &input);
    job_set(&job, "filter", constant ? CONSTANT : INPUT, tensor_full(&filter, 1));
    job_set(&job, forward ? "output" : "output_grad", INPUT, &result);
    if (!forward)
        job_set(&job, output, OUTPUT, *output == 'i' ? &input : job_get(&job, "filter"));
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, &job, backends, &plan));
    tensors_release();
    return plan;
}

static void assert_kernel(const char *settings, struct conv conv, const char *output, bool constant,
                          const char *expected)
{
    opd_context *context = open_context(settings);
    opd_plan *plan = plan_layer(context, &conv, output, constant, NULL);
    cr_assert_str_eq(opd_plan_describe(plan)->backend, "dense_simd");
    assert_contains(opd_plan_describe(plan)->kernel, expected);
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}

Test(dense_simd, the_cost_model_counts_tile_waste_and_the_weights)
{
    const char *same = "isa = baseline"; /* On every machine: wider vectors move the balance. */
    const struct conv wide = conv_square(1, 64, 64, 56, 3);
    assert_kernel(same, wide, "output", true, "winograd");
    assert_kernel(same, wide, "output", false, "winograd");
    assert_kernel(same, wide, "input_grad", false, "winograd");
    assert_kernel(same, wide, "filter_grad", false, "winograd");
    assert_kernel(same, conv_square(1, 64, 64, 1, 3), "output", true, "direct");
    assert_kernel(same, conv_square(1, 512, 512, 3, 3), "output", false, "direct");
    assert_kernel(same, conv_square(1, 512, 512, 4, 3), "output", true, "winograd_2x2");
    assert_kernel(same, conv_square(1, 512, 512, 8, 3), "output", true, "winograd_4x4");
}

static const char *costs_with_a_dear(enum cost_constant dear)
{
    static char text[512];
    int length = sprintf(text, "[dense_simd]\ncosts =");
    for (int i = 0; i < COST_COUNT; i++)
        length += sprintf(text + length, "%c%g", i ? ',' : ' ',
                          i == (int)dear ? 1e6 : estimated_costs[i] + 1e-3);
    return text;
}

Test(dense_simd, the_ini_files_costs_decide_the_kernel)
{
    const struct conv conv = conv_square(1, 64, 64, 56, 3);
    assert_kernel(costs_with_a_dear(COST_PLANE), conv, "output", true, "direct");
    assert_kernel(costs_with_a_dear(COST_PIXEL), conv, "output", true, "winograd");
}

Test(dense_simd, the_ini_file_turns_winograd_off)
{
    const struct conv conv = conv_square(1, 64, 64, 56, 3);
    const char *off = "[dense_simd]\nwinograd = false";
    assert_kernel(off, conv, "output", true, "direct");
    assert_kernel(off, conv, "filter_grad", false, "direct");
    opd_context *context = open_context(off);
    const struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    assert_fails(job_try(context, &job, "dense_simd:winograd_4x4"), OPD_DECLINED, "winograd = ");
    opd_context_destroy(context);
}

/* Winograd's guard also keeps a byte for each output pixel, and eight for each tile. A filter
 * gradient keeps a partial sum for each million pixels, or one float would take too many. */
Test(dense_simd, scratch_stays_under_16_mb_a_thread_at_any_image_size)
{
    static const char *const outputs[] = {"output", "input_grad", "filter_grad"};
    static const char *const kernels[] = {"dense_simd:direct", "dense_simd:winograd_2x2",
                                          "dense_simd:winograd_4x4"};
    struct conv convs[] = {conv_square(1, 64, 64, 20000, 3), conv_square(1, 512, 512, 640, 3)};
    convs[1].batch = 32;
    opd_context *context = open_context("threads = 1");
    for (int i = 0; i < COUNT(convs) * 9; i++) {
        opd_plan *plan =
            plan_layer(context, &convs[i / 9], outputs[i % 3], i % 3 < 2, kernels[i / 3 % 3]);
        const int64_t side = convs[i / 9].axis[0].in, pixels = convs[i / 9].batch * side * side;
        const int64_t tile = i % 3 < 2 ? i / 3 % 3 * 2 : 0;
        const int64_t doubts = tile ? pixels + 8 * pixels / tile / tile : 0;
        const int64_t filter = convs[i / 9].group_in * convs[i / 9].group_out * 9 * 4;
        const int64_t partials = i % 3 == 2 ? (pixels >> 20) * filter : 0;
        cr_assert_lt(opd_plan_describe(plan)->scratch_bytes,
                     (size_t)((16 << 20) + doubts + partials), "case %d", i);
        opd_plan_destroy(plan);
    }
    opd_context_destroy(context);
}

Test(dense_simd, a_stem_reads_nchw_and_a_layer_writes_a_slice_with_no_copy)
{
    opd_context *context = open_context("");
    const struct conv stem = conv_square(1, 3, 24, 20, 3);
    struct job job = conv_job(&stem, OPD_F32, OPD_NCHW);
    opd_desc slice = tensor_new(OPD_DESC(OPD_F32, OPD_NHWC, 1, 40, 20, 20))->desc;
    slice.layout = OPD_STRIDED;
    slice.dims[1] = 24;
    job_set(&job, "output", OUTPUT, tensor_new(&slice));
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    job_attr(&job, "activation=swish");
    cr_assert_str_eq(assert_selects(context, &job, "dense_simd"), "conv2d:dense_simd");
    assert_matches_reference(context, &job, NULL, 1e-4);
    opd_context_destroy(context);
}

Test(dense_simd, at_a_high_price_of_memory_winograd_keeps_only_the_plain_weights)
{
    opd_context *context = open_context("");
    const struct conv conv = conv_square(1, 128, 128, 14, 3);
    struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    const struct tensor *filter = job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    const struct job_memory memory = job_memory(context, &job);
    const struct job expected = job_clone(&job);
    job_run(context, &expected, "dense_simd:direct");
    for (int price = 0; price < 2; price++) {
        opd_op *op = NULL;
        opd_plan *plan = NULL;
        assert_ok(job_op(context, &job, "dense_simd:winograd_4x4", &op));
        assert_fails(opd_op_set_memory_price(op, -1), OPD_INVALID_ARGUMENT,
                     "price of memory is -1");
        const size_t before = heap_use.bytes;
        assert_ok(opd_op_set_memory_price(op, price) || opd_plan_create(op, &plan));
        cr_assert_eq((heap_use.bytes - before) / filter->bytes, price ? 1 : 5);
        assert_ok(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs));
        for (int64_t i = 0; i < job_get(&job, "output")->count; i++)
            cr_assert_float_eq(get(job_get(&job, "output"), i),
                               get(job_get(&expected, "output"), i), 1e-3);
        opd_plan_destroy(plan);
        opd_op_destroy(op);
    }
    opd_context_destroy(context);
}
