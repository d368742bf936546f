/* Sums of tens of millions of equal terms, in which a running float's rounding all goes one way. */
#include "../support/asserts.h"

#include <math.h>

static const float TERM = 0.7F;

static struct tensor *full_of(const opd_desc *desc, float value)
{
    struct tensor *tensor = tensor_new(desc);
    for (int64_t i = 0; i < tensor->count; i++)
        ((float *)tensor->data)[i] = value;
    return tensor;
}

static void assert_sums(opd_context *context, const struct job *job, const char *slot,
                        const char *kernel, double terms)
{
    const double expected = terms * TERM * (strcmp(slot, "bias_grad") ? TERM : 1);
    job_run(context, job, kernel);
    const double got = get(job_get(job, slot), 0);
    cr_assert_leq(fabs(got / expected - 1), 2e-4, "%s gives %.9g for %.9g", kernel, got, expected);
}

/* Many small images, since each may be added to the sum on its own. */
Test(long_sums, filter_and_bias_gradients_keep_their_accuracy)
{
    static const char *const kernels[] = {"depthwise_simd", "dense_simd:direct",
                                          "gemm_cpu:im2col_nchw", "gemm_cpu:im2col_nhwc"};
    const int64_t images = 100000, side = 10;
    opd_context *context = open_context("threads = 1");
    struct tensor *image = full_of(OPD_DESC(OPD_F32, OPD_NHWC, images, 2, side, side), TERM);
    const opd_desc *filter = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 1, 1, 1);
    for (int i = 0; i < 2 * COUNT(kernels); i++) {
        const char *slot = i % 2 ? "bias_grad" : "filter_grad";
        struct tensor *sums = tensor_new(i % 2 ? OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2) : filter);
        const struct job job = {"conv2d_grad",
                                "groups=2",
                                {{"input", image, INPUT},
                                 {"filter", tensor_new(filter), INPUT},
                                 {"output_grad", image, INPUT},
                                 {slot, sums, OUTPUT}}};
        assert_sums(context, &job, slot, kernels[i / 2], (double)(images * side * side));
    }
    opd_context_destroy(context);
}

Test(long_sums, a_filter_of_very_many_taps_keeps_its_accuracy)
{
    const int64_t taps = 200000;
    opd_context *context = open_context("");
    struct tensor *signal = full_of(OPD_DESC(OPD_F32, OPD_NHWC, 1, 2, 1, taps), TERM);
    struct tensor *filter = full_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 1, 1, taps), TERM);
    const struct job job = {
        "conv2d",
        "groups=2",
        {{"input", signal, INPUT},
         {"filter", filter, INPUT},
         {"output", tensor_new(OPD_DESC(OPD_F32, OPD_NHWC, 1, 2, 1, 1)), OUTPUT}}};
    assert_sums(context, &job, "output", "depthwise_simd,dense_simd", (double)taps);
    assert_sums(context, &job, "output", "gemm_cpu", (double)taps);
    opd_context_destroy(context);
}

Test(long_sums, a_dot_product_keeps_its_accuracy)
{
    const int64_t depth = 1 << 24;
    opd_context *context = open_context("isa = baseline"); /* Its packing is the smallest. */
    struct tensor *a = full_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, depth), TERM), b = *a;
    b.desc = *OPD_DESC(OPD_F32, OPD_ROW_MAJOR, depth, 1);
    const struct job job = {
        "matmul",
        "",
        {{"a", a, INPUT},
         {"b", &b, INPUT},
         {"output", tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, 1)), OUTPUT}}};
    assert_sums(context, &job, "output", "dense_simd", (double)depth);
    opd_context_destroy(context);
}
