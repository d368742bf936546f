/* The kernels for layers of a few input channels, against `reference`. */
#include "../common.h"

static void check(struct build b, const char *kernel, const struct conv *conv, opd_layout layout)
{
    struct job job = conv_job(conv, OPD_F32, layout);
    job_set(&job, "filter", one_in(2) ? CONSTANT : INPUT, job_get(&job, "filter"));
    if (one_in(2))
        job_set(&job, "residual", INPUT, tensor_random(&job_get(&job, "output")->desc));
    job_set(&job, "bias", INPUT, tensor_random(FLOATS(conv->group_out)));
    job_attr(&job, "activation=%s",
             PICK(((const char *[]){"none", "relu", "swish", "hard_swish"})));
    assert_matches_reference(b.context, &job, kernel_of(b, kernel),
                             strcmp(kernel, "stem") ? 1e-4 : 2e-5);
    tensors_release();
}

static struct axis axis_of(int64_t outputs, int64_t taps, int64_t stride, int64_t dilation)
{
    const int64_t span = (outputs - 1) * stride + (taps - 1) * dilation + 1;
    const int64_t before = between(0, taps < span ? taps : span - 1),
                  after = between(0, span - before > 2 ? 2 : 0);
    return (struct axis){span - before - after, taps, stride, dilation, before, after};
}

TEST_BUILDS("dense_simd", stems, every_width_of_the_tile_matches_reference)
{
    for (int64_t columns = 1; columns <= 70; columns++) {
        struct conv conv = conv_square(1, between(1, 4), columns, 1, 1);
        conv.batch = between(1, 2);
        conv.axis[0] = axis_of(between(1, 10), between(1, 3), between(1, 4), between(1, 2));
        conv.axis[1] = axis_of(between(1, 70), between(1, 5), between(1, 4), between(1, 3));
        check(build, "stem", &conv, layout_random());
    }
}

TEST_BUILDS("dense_simd", stems, winograd_down_the_rows_matches_reference)
{
    for (int64_t i = 0; i < 48; i++) {
        const int64_t stride = 1 + i % 2, taps = stride + 1 + i / 2 % 6;
        struct conv conv = conv_square(1, between(1, 4), between(1, 70), 1, 1);
        conv.batch = between(1, 2);
        conv.axis[0] = axis_of(between(1, 13), taps, stride, 1);
        conv.axis[1] = axis_of(between(1, 30), between(1, 7), between(1, 3), 1);
        check(build, "winograd_stem", &conv, layout_random());
    }
}

/* The first layers of ResNet and of YOLO, on strips of pictures that take several segments. */
TEST_BUILDS("dense_simd", stems, real_ones_match_reference_in_both_layouts)
{
    struct conv resnet = conv_square(1, 3, 64, 14, 7), yolo = conv_square(1, 3, 16, 20, 3);
    resnet.axis[1].in = 300;
    yolo.axis[1].in = 800;
    for (int a = 0; a < 2; a++)
        resnet.axis[a].stride = yolo.axis[a].stride = 2;
    for (int i = 0; i < 2; i++) {
        check(build, "winograd_stem", &resnet, i ? OPD_NHWC : OPD_NCHW);
        check(build, "stem", &yolo, i ? OPD_NHWC : OPD_NCHW);
    }
}

/* The first tap lies in the padding for the top row and the left column. */
TEST_BUILDS("dense_simd", stems, an_infinite_weight_does_not_meet_the_padding)
{
    const struct conv conv = conv_square(1, 3, 16, 12, 3);
    for (int i = 0; i < 2; i++, tensors_release()) {
        const struct job job = conv_job(&conv, OPD_F32, OPD_NCHW);
        put(job_get(&job, "filter"), 0, INFINITY);
        job_run(build.context, &job, kernel_of(build, i ? "winograd_stem" : "stem"));
        for (int64_t at = 0; at < 144; at++)
            cr_assert_eq(!isfinite(get(job_get(&job, "output"), at)), at >= 12 && at % 12,
                         "pixel %ld", (long)at);
    }
}
