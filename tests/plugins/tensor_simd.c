#include "../support/asserts.h"

#include <math.h>

static opd_desc random_shape(opd_dtype dtype)
{
    opd_desc desc = {sizeof desc, dtype, .rank = (int)between(one_in(8) ? 0 : 3, 5)};
    const int64_t long_axes[] = {between(0, 4), between(0, 4)};
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = between(1, i == long_axes[0] || i == long_axes[1] ? 40 : 3);
    return desc;
}

static struct tensor *in_any_layout(opd_desc desc)
{
    desc.layout = layout_random();
    return tensor_random(&desc);
}

static void reorders(struct build build)
{
    static const opd_dtype dtypes[] = {OPD_F32, OPD_F32, OPD_F32, OPD_F64, OPD_F16, OPD_U8};
    for (int i = 0; i < 400; i++, tensors_release()) {
        const opd_desc desc = i < 8 ? *OPD_DESC(OPD_F32, OPD_NCHW, 2, i % 2 ? 3 : 150, 41, 37)
                                    : random_shape(PICK(dtypes));
        const struct job job = {
            "reorder",
            "",
            {{"input", in_any_layout(desc), INPUT}, {"output", in_any_layout(desc), OUTPUT}}};
        assert_matches_reference(build.context, &job, build.backend, 0);
        cr_assert_eq(difference(job_get(&job, "output"), job_get(&job, "input")), 0);
    }
}

Test(tensor_simd, reorders_keep_every_value)
{
    for_each_build("tensor_simd", reorders);
}

static void random_activations(struct build build)
{
    for (int i = 0; i < 300; i++, tensors_release()) {
        const opd_desc desc = i ? random_shape(one_in(5) ? OPD_F64 : OPD_F32)
                                : *OPD_DESC(OPD_F32, OPD_NCHW, 3, 20011);
        struct tensor *input = in_any_layout(desc);
        const double scale = one_in(2) ? 8 : pow(10, uniform(-3, 2));
        for (int64_t e = 1; e < input->count; e++)
            put(input, e, one_in(30) ? NAN : scale * get(input, e));
        struct job job = {
            "activation",
            "",
            {{"input", input, INPUT}, {"output", one_in(3) ? input : in_any_layout(desc), OUTPUT}}};
        job_attr(&job, "%s", activations[i % COUNT(activations)]);
        struct job gradient = job_gradient(&job);
        if (one_in(3))
            job_set(&gradient, "input_grad", OUTPUT, job_get(&gradient, "output_grad"));
        assert_matches_reference(build.context, &gradient, build.backend, tolerance_of(desc.dtype));
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(desc.dtype));
    }
}

Test(tensor_simd, activations_and_their_gradients_match_reference_and_keep_nan)
{
    for_each_build("tensor_simd", random_activations);
}

static void sums(struct build build)
{
    for (int i = 0; i < 200; i++, tensors_release()) {
        const opd_desc desc = i ? random_shape(one_in(5) ? OPD_F64 : OPD_F32)
                                : *OPD_DESC(OPD_F32, OPD_NCHW, 3, 20011);
        struct job job = {
            "sum",
            "",
            {{"input0", in_any_layout(desc), INPUT}, {"input1", in_any_layout(desc), INPUT}}};
        if (i % 2) {
            job_set(&job, "input2", INPUT, in_any_layout(desc));
            job_attr(&job, "scales=2,-1,0.25");
        }
        job_set(&job, "output", OUTPUT, one_in(3) ? job_get(&job, "input1") : in_any_layout(desc));
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(desc.dtype));
    }
}

Test(tensor_simd, sums_match_reference)
{
    for_each_build("tensor_simd", sums);
}

static void local_responses(struct build build)
{
    for (int i = 0; i < 100; i++, tensors_release()) {
        const opd_desc *alexnet = OPD_DESC(OPD_F32, OPD_NHWC, 1, 96, 55, 55);
        const struct job job = i ? lrn_random(OPD_F32, layout_random())
                                 : (struct job){"lrn",
                                                "size=5 alpha=2",
                                                {{"input", tensor_random(alexnet), INPUT},
                                                 {"output", tensor_new(alexnet), OUTPUT}}};
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(OPD_F32));
    }
}

Test(tensor_simd, lrn_matches_reference)
{
    for_each_build("tensor_simd", local_responses);
}
