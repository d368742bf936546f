#include "../../conformance/problems/problems.h"
#include "common.h"

#include <opdock/ops.h>

static struct job forward_job(struct tensor *input)
{
    const opd_desc *vector = OPD_DESC(input->desc.dtype, OPD_ROW_MAJOR, input->desc.dims[1]);
    return (struct job){"batch_norm",
                        "",
                        {{"input", input, INPUT},
                         {"scale", tensor_random(vector), INPUT},
                         {"shift", tensor_random(vector), INPUT},
                         {"output", tensor_new(&input->desc), OUTPUT},
                         {"mean", tensor_new(vector), OUTPUT},
                         {"variance", tensor_new(vector), OUTPUT}}};
}

Test(batch_norm, has_its_known_values)
{
    opd_context *context = open_context("");
    const opd_desc *pair = FLOATS(2);
    for (int i = 0; i < 2; i++) {
        struct job job = forward_job(
            tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 2, 2, 2), VALUES(1, 1, 0, 0, 5, 5, 0, 8)));
        job_set(&job, "scale", INPUT, tensor_of(pair, VALUES(sqrt(8), -2)));
        job_set(&job, "shift", INPUT, tensor_of(pair, VALUES(3, 1)));
        job_attr(&job, "epsilon=4 activation=relu");
        job_run(context, &job, i ? "tensor_simd" : "reference");
        assert_values(job_get(&job, "mean"), VALUES(3, 2), 0);
        assert_values(job_get(&job, "variance"), VALUES(4, 12), 0);
        assert_values(job_get(&job, "output"), VALUES(1, 1, 2, 2, 5, 5, 2, 0), 1e-6);
    }
    opd_context_destroy(context);
}

Test(batch_norm, refuses_what_has_no_statistics_or_does_not_fit)
{
    opd_context *context = open_context("");
    struct job job = forward_job(tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 0, 3, 2)));
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "no empty axis");
    job = forward_job(tensor_random(OPD_DESC(OPD_F32, OPD_NCHW, 2, 3, 2)));
    job_set(&job, "shift", INPUT, tensor_random(FLOATS(2)));
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT,
                 "shift is 2 f32, but must be 3 f32");
    job_attr(&job, "epsilon=-1");
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "epsilon is -1");
    opd_context_destroy(context);
}

/* The mean of the squares less the square of the mean would have no right digit in floats. */
TEST_BUILDS("tensor_simd", batch_norm, keeps_a_small_variance_beside_a_large_mean)
{
    struct tensor *input = tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 4, 19, 28, 28));
    for (int64_t i = 0; i < input->count; i++)
        put(input, i, 1e5 + get(input, i));
    const struct job job = forward_job(input), expected = job_clone(&job);
    job_run(build.context, &job, build.backend);
    job_run(build.context, &expected, "reference");
    cr_assert_leq(relative_error(job_get(&job, "variance"), job_get(&expected, "variance")), 1e-6);
    cr_assert_leq(relative_error(job_get(&job, "mean"), job_get(&expected, "mean")), 1e-7);
}

TEST_BUILDS("tensor_simd", batch_norm, and_its_gradient_match_reference_with_every_activation)
{
    const opd_kernel_info kernel = {.dtypes = OPD_DTYPE_BIT(OPD_F32),
                                    .layout = OPD_NHWC,
                                    .feature_bits = OPD_FEATURE_ACTIVATIONS};
    int checked = 0;
    for (int i = 0; i < 2 * 52; i++, tensors_release()) {
        const opd_op_info op = {.name = i % 2 ? "batch_norm_grad" : "batch_norm"};
        const struct job job = problem_draw(build.context, &op, &kernel, between(0, 999), i / 2);
        const struct tensor *input = job_get(&job, "input");
        /* The tolerance is relative, and a few results can all cancel: for two pixels, they do. */
        if (input->desc.dims[1] < 4 || input->count < 8 * input->desc.dims[1])
            continue;
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(OPD_F32));
        checked++;
    }
    cr_assert_geq(checked, 26);
}
