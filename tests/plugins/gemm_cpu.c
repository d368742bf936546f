#include "../support/asserts.h"

#include <omp.h>

static const char *const kernels[2][2] = {{"gemm_cpu:im2col_nchw", "gemm_cpu:im2col_nhwc"},
                                          {"gemm_cpu:vol2col_ncdhw", "gemm_cpu:vol2col_ndhwc"}};

static void check(opd_context *context, const struct conv *conv, opd_dtype dtype,
                  bool channels_last)
{
    struct job job = conv_job(conv, dtype, layout_random());
    conv_vary(&job, conv);
    assert_matches_reference(context, &job, kernels[conv->axes - 2][channels_last],
                             tolerance_of(dtype));
    tensors_release();
}

Test(gemm_cpu, random_convolutions_match_reference)
{
    opd_context *context = open_context("");
    for (int i = 0; i < 1200; i++) {
        const struct conv conv = i % 5 ? conv_random(i % 5 == 1 ? 3 : 2) : conv_random_depthwise();
        check(context, &conv, one_in(3) ? OPD_F64 : OPD_F32, one_in(2));
    }
    opd_context_destroy(context);
}

Test(gemm_cpu, convolutions_of_many_tiles_match_reference)
{
    opd_context *context = open_context("");
    const struct conv convs[] = {
        conv_square(1, 150, 5, 23, 3),
        conv_square(1, 3, 6, 131, 3),
        conv_square(1, 70, 203, 5, 3),
        conv_square(2, 701, 9, 13, 1),
        conv_square(1, 5, 7, 150, 1),
        conv_square(2, 30, 3, 17, 5),
        {2, 1, 27, 4, 3, {{7, 3, 1, 1, 1, 1}, {9, 3, 2, 1, 1, 0}, {19, 3, 1, 2, 2, 2}}}};
    for (int i = 0; i < 4 * COUNT(convs); i++)
        check(context, &convs[i / 4], i & 2 ? OPD_F64 : OPD_F32, i & 1);
    opd_context_destroy(context);
}

/* Plans alone: the tensors would not fit in memory. */
static opd_plan *plan_of(opd_context *context, const opd_desc *input, const opd_desc *filter)
{
    opd_op *op = NULL;
    opd_plan *plan = NULL;
    assert_ok(opd_op_create(context, input->rank == 4 ? "conv2d" : "conv3d", &op) ||
              opd_op_set_tensor(op, "input", input) || opd_op_set_tensor(op, "filter", filter) ||
              opd_op_set_backends(op, "gemm_cpu") || opd_plan_create(op, &plan));
    opd_op_destroy(op);
    return plan;
}

Test(gemm_cpu, scratch_stays_under_16_mb_a_thread)
{
    opd_context *context = open_context("threads = 1");
    for (int i = 0; i < 200; i++) {
        const opd_layout layout = i % 2 ? OPD_NHWC : OPD_NCHW;
        const int64_t in = 1 << between(0, 12), out = 1 << between(0, 12), k = between(1, 7);
        const int64_t side = 8 << between(0, 10);
        opd_plan *plan = i % 3 ? plan_of(context, OPD_DESC(OPD_F64, layout, 4, in, side, side),
                                         OPD_DESC(OPD_F64, layout, out, in, k, k))
                               : plan_of(context, OPD_DESC(OPD_F64, layout, 1, in, 16, side, side),
                                         OPD_DESC(OPD_F64, layout, out, in, k, k, k));
        cr_assert_lt(opd_plan_describe(plan)->scratch_bytes, 16 << 20);
        cr_assert_eq(opd_plan_describe(plan)->scratch_bytes == 0, k == 1,
                     "only 1x1 skips the copy");
        opd_plan_destroy(plan);
    }
    opd_context_destroy(context);
}

Test(gemm_cpu, one_small_image_has_a_tile_for_every_thread)
{
    opd_context *context = open_context("threads = 8");
    opd_plan *plan = plan_of(context, OPD_DESC(OPD_F32, OPD_NCHW, 1, 512, 9, 9),
                             OPD_DESC(OPD_F32, OPD_NCHW, 512, 512, 3, 3));
    cr_assert_geq(strtol(opd_plan_describe(plan)->steps[0]->detail, NULL, 10), 8);
    opd_plan_destroy(plan);
    opd_context_destroy(context);
}

Test(gemm_cpu, leaves_the_callers_openmp_setting)
{
    omp_set_num_threads(5);
    for (int threads = 1; threads <= 2; threads++) {
        opd_context *context = open_context(threads == 1 ? "threads = 1" : "threads = 2");
        const struct conv conv = conv_square(1, 32, 32, 16, 3);
        check(context, &conv, OPD_F32, false);
        cr_assert_eq(omp_get_max_threads(), 5);
        opd_context_destroy(context);
    }
}

static void check_other_passes(opd_context *context, const struct conv *conv, opd_dtype dtype,
                               bool channels_last)
{
    const char *kernel = kernels[conv->axes - 2][channels_last];
    struct job job = conv_random_gradient(conv, dtype, one_in(3));
    assert_matches_reference(context, &job, kernel, gradient_tolerance(&job));
    job = conv_transposed_job(conv, dtype, layout_random());
    conv_vary(&job, conv);
    assert_matches_reference(context, &job, kernel, tolerance_of(dtype));
    tensors_release();
}

Test(gemm_cpu, random_gradients_and_transposed_convolutions_match_reference)
{
    opd_context *context = open_context("");
    for (int i = 0; i < 600; i++) {
        const struct conv conv = i % 8 ? conv_random(2 + (i % 4 == 1)) : conv_random_depthwise();
        check_other_passes(context, &conv, one_in(3) ? OPD_F64 : OPD_F32, one_in(2));
    }
    opd_context_destroy(context);
}

Test(gemm_cpu, gradients_of_many_tiles_match_reference)
{
    opd_context *context = open_context("");
    struct conv convs[] = {
        conv_square(1, 150, 5, 23, 3),
        conv_square(1, 3, 6, 91, 3),
        conv_square(1, 97, 70, 5, 3),
        conv_square(1, 98, 300, 4, 1),
        conv_square(2, 20, 9, 50, 1),
        conv_square(1, 4, 20, 41, 5),
        {1, 1, 12, 8, 3, {{11, 3, 2, 1, 1, 1}, {9, 3, 2, 1, 1, 0}, {19, 3, 1, 2, 2, 2}}}};
    convs[5].axis[0] = (struct axis){81, 5, 3, 2, 7, 0};
    for (int i = 0; i < 4 * COUNT(convs); i++)
        check_other_passes(context, &convs[i / 4], i & 2 ? OPD_F64 : OPD_F32, i & 1);
    opd_context_destroy(context);
}
