/* deform_conv2d. */
#include "../common.h"

struct layer {
    int64_t batch, channels, side, outputs, taps, groups, sets, stride;
};

/* Its padding keeps the side, but for the stride. */
static struct job job_for(opd_context *context, struct layer l, double reach)
{
    const int64_t side = (l.side - 1) / l.stride + 1, moves = l.sets * l.taps * l.taps;
    const opd_layout layout = one_in(2) ? OPD_NHWC : OPD_ROW_MAJOR;
    struct tensor *offsets =
        tensor_random(OPD_DESC(OPD_F32, layout, l.batch, 2 * moves, side, side));
    for (int64_t i = 0; i < offsets->count; i++)
        put(offsets, i, reach * get(offsets, i));
    struct job job = {
        "deform_conv2d",
        "",
        {{"input", tensor_random(OPD_DESC(OPD_F32, layout, l.batch, l.channels, l.side, l.side)),
          INPUT},
         {"filter", tensor_random(FLOATS(l.outputs, l.channels / l.groups, l.taps, l.taps)),
          CONSTANT},
         {"offsets", offsets, INPUT}}};
    job_attr(&job, "groups=%d strides=%d paddings=%d", (int)l.groups, (int)l.stride,
             (int)l.taps / 2);
    assert_ok(job_add_output(context, &job, "output", layout));
    return job;
}

TEST_BUILDS("dense_simd", deform, random_layers_match_reference)
{
    for (int i = 0; i < 60; i++, tensors_release()) {
        const int64_t groups = between(1, 2), sets = between(1, 3);
        const struct layer random = {between(1, 2),
                                     groups * sets * between(1, 12),
                                     between(1, 9),
                                     groups * between(1, 40),
                                     one_in(3) ? 1 : 3,
                                     groups,
                                     sets,
                                     between(1, 2)};
        struct job job = job_for(
            build.context, i ? random : (struct layer){1, 64, 14, 64, 3, 1, 1, 1}, i % 4 ? 2 : 30);
        struct tensor *offsets = job_get(&job, "offsets");
        opd_desc mask = *FLOATS(offsets->desc.dims[0], offsets->desc.dims[1] / 2,
                                offsets->desc.dims[2], offsets->desc.dims[3]);
        put(offsets, between(0, offsets->count - 1), PICK(((double[]){NAN, INFINITY, -1e30})));
        job_set(&job, "mask", INPUT, one_in(2) ? tensor_random(&mask) : NULL);
        job_set(&job, "bias", CONSTANT,
                one_in(2) ? tensor_random(FLOATS(job_get(&job, "filter")->desc.dims[0])) : NULL);
        job_attr(&job, "activation=%s", one_in(2) ? "relu" : "none");
        assert_matches_reference(build.context, &job, build.backend, 2e-5);
    }
}

/* Moving every tap one down is a plain convolution with its padding moved. */
static void with_whole_offsets(struct build build)
{
    struct job job = job_for(build.context, (struct layer){1, 8, 7, 5, 3, 1, 2, 1}, 0);
    struct tensor *offsets = job_get(&job, "offsets"), *moved = job_get(&job, "output");
    for (int64_t i = 0; i < offsets->count; i++)
        put(offsets, i, i / 49 % 2 == 0);
    job_run(build.context, &job, build.backend);
    job.op = "conv2d";
    job_set(&job, "offsets", INPUT, NULL);
    job_attr(&job, "paddings=0,2,1,1");
    const struct tensor *plain = job_set(&job, "output", OUTPUT, tensor_new(&moved->desc));
    job_run(build.context, &job, "reference");
    cr_assert_leq(relative_error(moved, plain), 1e-6);
}

Test(deform, whole_offsets_make_a_plain_convolution)
{
    on_build("", "reference", with_whole_offsets);
    for_each_build("dense_simd", with_whole_offsets);
}
