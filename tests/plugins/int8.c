/* Our own int8 kernels, on each kind of dot product. */
#include "../support/shell.h"
#include "common.h"

/* Each level that this processor has, and those it lacks with the bytes' dot product emulated. */
static void for_each_dot(const char *backend, void (*test)(struct build build))
{
    for_each_build(backend, test);
    on_build("", "int8_emulated_256", test);
    on_build("", "int8_emulated_512", test);
    on_build("isa = avx2_vnni", backend, test);
    on_build("isa = auto", backend, test);
}
#define TEST_DOTS(backend, name) TEST_WITH(for_each_dot, backend, int8, name)

static void check(struct build b, const char *kernel, const struct conv *conv)
{
    const char *name = kernel_of(b, kernel);
    struct job job = int8_random(conv);
    /* That kernel declines a filter with a zero point near either end, so it gets another. */
    for (int i = 0; i < 20 && strstr(kernel, "4x4") && !job_is_taken(b.context, &job, name); i++)
        job = int8_random(conv);
    assert_matches_reference(b.context, &job, name, int8_tolerance(&job));
    tensors_release();
}

TEST_DOTS("dense_simd", dense_convolutions_match_reference)
{
    random_seed(1);
    for (int i = 0; i < 60; i++) {
        const struct conv conv = conv_random(i % 4 ? 2 : 3);
        check(build, "int8_direct", &conv);
    }
    for (int i = 0; i < 40; i++) {
        const struct conv conv = conv_square(1, between(1, 70), between(1, 70), between(1, 11), 3);
        check(build, i % 2 ? "int8_winograd_2x2" : "int8_winograd_4x4", &conv);
    }
}

TEST_DOTS("depthwise_simd", depthwise_convolutions_match_reference)
{
    random_seed(2);
    for (int i = 0; i < 60; i++) {
        struct conv conv = conv_random_depthwise();
        conv.group_out = 1;
        conv.groups = between(2, 140);
        check(build, "int8_bands", &conv);
    }
    const struct conv layer = conv_square(144, 1, 1, 56, 3);
    check(build, "int8_bands", &layer);
}

/* With one value in each operand, every sum is the same product so many times. These are ResNet's
 * deepest layer, and the depths on either side of where Winograd needs another slice. */
TEST_DOTS("dense_simd", the_longest_sums_of_the_largest_products_are_exact)
{
    static const char *const kernels[] = {"int8_direct", "int8_winograd_2x2", "int8_winograd_4x4"};
    static const int64_t depths[] = {226, 228, 512, 3640, 3642};
    static const int weights[] = {-128, 127, -64, 64, 65};
    for (int i = 0; i < 3 * COUNT(depths) * COUNT(weights) * 2; i++, tensors_release()) {
        const int64_t depth = depths[i / 3 % COUNT(depths)];
        const int weight = weights[i / 3 / COUNT(depths) / 2], x = i / 3 / COUNT(depths) % 2 * 255;
        struct tensor *input = tensor_full(OPD_DESC(OPD_U8, OPD_NHWC, 1, depth, 4, 4), x);
        const struct job job = {
            "conv2d",
            "",
            {{"input", quantized(input, 1, 1, 255 - x), INPUT},
             {"filter", tensor_full(OPD_DESC(OPD_S8, OPD_NCHW, 3, depth, 3, 3), weight), CONSTANT},
             {"output", tensor_new(OPD_DESC(OPD_S32, OPD_NHWC, 1, 3, 2, 2)), OUTPUT}}};
        job_run(build.context, &job, kernel_of(build, kernels[i % 3]));
        for (int j = 0; j < 12; j++)
            cr_assert_eq(get(job_get(&job, "output"), j),
                         9.0 * (double)depth * weight * (2 * x - 255),
                         "%s, with %ld channels of %d by %d", kernel_of(build, kernels[i % 3]),
                         (long)depth, x, weight);
    }
}

Test(int8, a_bias_near_the_limit_does_not_wrap)
{
    opd_context *context = open_context("");
    const struct job job = {
        "matmul",
        "",
        {{"a", tensor_full(OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 1, 4), 255), INPUT},
         {"b",
          tensor_of(OPD_DESC(OPD_S8, OPD_ROW_MAJOR, 4, 2),
                    VALUES(127, -128, 127, -128, 0, 0, 0, 0)),
          CONSTANT},
         {"bias", tensor_of(OPD_DESC(OPD_S32, OPD_ROW_MAJOR, 2), VALUES(INT32_MAX, INT32_MIN)),
          CONSTANT},
         {"output", quantized(tensor_new(OPD_DESC(OPD_S8, OPD_ROW_MAJOR, 1, 2)), 1, 0x1p25, 0),
          OUTPUT}}};
    job_run(context, &job, "dense_simd");
    assert_values(job_get(&job, "output"), VALUES(64, -64), 0);
    opd_context_destroy(context);
}

Test(int8, a_sum_that_could_overflow_is_declined)
{
    opd_context *context = open_context("");
    for (int64_t depth = 65793; depth <= 65794; depth++) {
        const struct job job = {
            "matmul",
            "",
            {{"a", tensor_full(OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 1, depth), 255), INPUT},
             {"b", tensor_full(OPD_DESC(OPD_S8, OPD_ROW_MAJOR, depth, 1), -128), CONSTANT},
             {"output", tensor_new(OPD_DESC(OPD_S32, OPD_ROW_MAJOR, 1, 1)), OUTPUT}}};
        cr_assert_eq(job_try(context, &job, "dense_simd"), depth == 65793 ? OPD_OK : OPD_DECLINED);
        if (depth == 65793)
            cr_assert_eq(get(job_get(&job, "output"), 0), -255.0 * 128 * 65793);
    }
    opd_context_destroy(context);
}

Test(int8, the_emulated_and_the_wide_builds_conform)
{
    enter_sandbox();
    configure_commands("[plugins]\nenable = int8_emulated_256, int8_emulated_512, "
                       "tensor_simd_wide, " DEFAULT_BACKENDS);
    assert_exits(0, "for b in int8_emulated_256 int8_emulated_512; do opdock check $b --cases 27 "
                    "|| exit; done");
    assert_exits(
        0, "for k in int8_rows int8_lines shuffles two_passes byte_windows byte_rows copy; do "
           "opdock check tensor_simd_wide:$k --cases 27 || exit; done");
    leave_sandbox();
}
