#include "../support/asserts.h"

#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

static void check(struct build build, const struct conv *conv, bool varied)
{
    struct job job = conv_job(conv, OPD_F32, varied ? layout_random() : OPD_NHWC);
    if (varied)
        conv_vary(&job, conv);
    assert_matches_reference(build.context, &job, build.backend, 2e-5);
    tensors_release();
}

static void random_shapes(struct build build)
{
    for (int i = 0; i < 600; i++) {
        const struct conv conv = conv_random_depthwise();
        check(build, &conv, true);
    }
}

Test(depthwise_simd, random_convolutions_match_reference)
{
    for_each_build("depthwise_simd", random_shapes);
}

/* 128 channels take tiles of two vectors. */
static void every_tile(struct build build)
{
    for (int64_t kernel = 3; kernel <= 9; kernel += 2)
        for (int64_t width = 1; width <= 37; width++)
            for (int i = 0; i < 4; i++) {
                const int64_t stride = 1 + i % 2;
                struct conv conv = conv_square(i < 2 ? 19 : 128, 1, 1, 3, 3);
                conv.axis[1] = (struct axis){width * stride - between(0, stride - 1),
                                             kernel,
                                             stride,
                                             1,
                                             kernel / 2,
                                             kernel / 2};
                if (i < 2 || width <= 16)
                    check(build, &conv, false);
            }
}

Test(depthwise_simd, every_tile_width_and_edge_matches_reference)
{
    for_each_build("depthwise_simd", every_tile);
}

static void many_blocks(struct build build)
{
    struct conv convs[] = {conv_square(1003, 1, 1, 7, 3), conv_square(24, 1, 1, 131, 3),
                           conv_square(40, 1, 3, 45, 3), conv_square(70, 1, 1, 20, 13),
                           conv_square(130, 1, 1, 33, 3)};
    convs[4].axis[0] = convs[4].axis[1] = (struct axis){33, 3, 1, 2, 2, 2};
    for (int i = 0; i < 2 * COUNT(convs); i++)
        check(build, &convs[i / 2], i % 2);
}

Test(depthwise_simd, convolutions_of_many_blocks_match_reference)
{
    for_each_build("depthwise_simd", many_blocks);
}

/* Tensors past the caches are prefetched and walked in another order. */
Test(depthwise_simd, streamed_convolutions_match_gemm_cpu)
{
    opd_context *context = open_context("");
    for (int i = 0; i < 3; i++, tensors_release()) {
        struct conv conv = conv_square(i ? 64 : 44, 1, 1, i == 2 ? 140 : 331, 3);
        conv.axis[0].stride = conv.axis[1].stride = i == 1 ? 2 : 1;
        struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
        const struct tensor *actual = job_get(&job, "output");
        job_run(context, &job, "depthwise_simd");
        const struct tensor *expected = job_set(&job, "output", OUTPUT, tensor_new(&actual->desc));
        job_run(context, &job, "gemm_cpu");
        cr_assert_leq(relative_error(actual, expected), 2e-5);

        const struct job ours = job_gradient(&job);
        struct job theirs = job_gradient(&job);
        job_set(&theirs, "output_grad", INPUT, job_get(&ours, "output_grad"));
        job_run(context, &ours, "depthwise_simd");
        job_run(context, &theirs, "gemm_cpu");
        cr_assert_leq(relative_error(job_get(&ours, "input_grad"), job_get(&theirs, "input_grad")),
                      2e-5);
        cr_assert_leq(
            relative_error(job_get(&ours, "filter_grad"), job_get(&theirs, "filter_grad")), 1e-4);
    }
    opd_context_destroy(context);
}

Test(depthwise_simd, the_ini_file_caps_the_instruction_set)
{
    opd_context *context = open_context("isa = baseline");
    const char *detail = backend_info(context, "depthwise_simd")->detail;
    cr_assert(strcmp(detail, "baseline") == 0 || strcmp(detail, "neon") == 0, "%s", detail);
    opd_context_destroy(context);
#ifdef __x86_64__
    context = open_context("isa = avx2");
    const bool has_avx2 = CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(FMA);
    cr_assert_str_eq(backend_info(context, "depthwise_simd")->detail,
                     has_avx2 ? "avx2" : "baseline");
    opd_context_destroy(context);
#endif
}

static void check_gradients(struct build build, const struct conv *conv, bool varied)
{
    const struct job forward = conv_job(conv, OPD_F32, OPD_NHWC);
    const struct job job =
        varied ? conv_random_gradient(conv, OPD_F32, false) : job_gradient(&forward);
    assert_matches_reference(build.context, &job, build.backend, gradient_tolerance(&job));
    tensors_release();
}

static void random_gradients(struct build build)
{
    for (int i = 0; i < 400; i++) {
        const struct conv conv = conv_random_depthwise();
        check_gradients(build, &conv, true);
    }
}

Test(depthwise_simd, random_gradients_match_reference)
{
    for_each_build("depthwise_simd", random_gradients);
}

static void strided_gradients(struct build build)
{
    for (int i = 0; i < 150; i++) {
        struct conv conv = conv_square(between(4, 40), 1, 1, 3, 3);
        conv.batch = between(1, 2);
        for (int a = 0; a < 2; a++)
            conv.axis[a] = (struct axis){between(3, 12), 3, 2, 1, between(0, 4), between(0, 4)};
        check_gradients(build, &conv, false);
    }
}

Test(depthwise_simd, gradients_of_3x3_at_stride_2_match_reference_at_every_border)
{
    for_each_build("depthwise_simd", strided_gradients);
}

static void large_gradients(struct build build)
{
    struct conv convs[] = {conv_square(1003, 1, 1, 7, 3), conv_square(24, 1, 1, 45, 3),
                           conv_square(150, 1, 2, 16, 3), conv_square(20, 1, 1, 20, 15),
                           conv_square(128, 1, 1, 37, 3), conv_square(3, 1, 1, 9, 3)};
    convs[1].axis[1].in = 301;
    convs[4].axis[0].stride = convs[4].axis[1].stride = 2;
    convs[5].axis[0] = (struct axis){5, 2, 1000000007, 999999937, 1000000007, INT32_MAX};
    for (int i = 0; i < 2 * COUNT(convs); i++)
        check_gradients(build, &convs[i / 2], i % 2);
}

Test(depthwise_simd, gradients_of_many_blocks_match_reference)
{
    for_each_build("depthwise_simd", large_gradients);
}

Test(depthwise_simd, the_filter_pass_has_a_sum_for_each_thread_whatever_the_batch)
{
    opd_context *context = open_context("threads = 4");
    size_t scratch[2];
    for (int i = 0; i < 2; i++) {
        struct conv conv = conv_square(32, 1, 1, 56, 3);
        conv.batch = i ? 8 : 1;
        const struct job forward = conv_job(&conv, OPD_F32, OPD_NHWC);
        struct job job = job_gradient(&forward);
        job_set(&job, "input_grad", OUTPUT, NULL);
        opd_plan *plan = NULL;
        assert_ok(job_plan(context, &job, NULL, &plan));
        assert_contains(opd_plan_describe(plan)->steps[0]->detail, "4 partial sums");
        scratch[i] = opd_plan_describe(plan)->scratch_bytes;
        opd_plan_destroy(plan);
    }
    cr_assert_eq(scratch[0], scratch[1]);
    opd_context_destroy(context);
}

/* Layers of EfficientNet, ConvNeXt, MobileNet and DeepLab, and channels that end in part of a line.
 */
static void crowded_layers(struct build build)
{
    struct conv convs[] = {conv_square(1152, 1, 1, 7, 5), conv_square(384, 1, 1, 14, 7),
                           conv_square(512, 1, 1, 14, 3), conv_square(256, 1, 1, 17, 3),
                           conv_square(128, 1, 1, 21, 5), conv_square(36, 1, 1, 9, 5)};
    convs[3].axis[0] = convs[3].axis[1] = (struct axis){17, 3, 1, 2, 2, 2};
    convs[4].axis[0].stride = convs[4].axis[1].stride = 2;
    convs[5].axis[1] = (struct axis){170, 5, 1, 32, 64, 64};
    for (int i = 0; i < 2 * COUNT(convs); i++) {
        check(build, &convs[i / 2], i % 2);
        check_gradients(build, &convs[i / 2], i % 2);
    }
}

Test(depthwise_simd, pixels_that_share_cache_sets_match_reference)
{
    for_each_build("depthwise_simd", crowded_layers);
}
