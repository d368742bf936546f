#include "../support/conv.h"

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
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    cr_assert_str_eq(backend_info(context, "depthwise_simd")->detail,
                     has_avx2 ? "avx2" : "baseline");
    opd_context_destroy(context);
#endif
}
