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

static struct job group_job(struct tensor *input, int groups)
{
    const opd_desc *statistics = FLOATS(input->desc.dims[0], groups);
    struct job job = forward_job(input);
    job.op = "group_norm";
    job_attr(&job, "groups=%d", groups);
    job_set(&job, "mean", OUTPUT, tensor_new(statistics));
    job_set(&job, "variance", OUTPUT, tensor_new(statistics));
    return job;
}

Test(batch_norm, groups_and_fixed_statistics_have_their_known_values)
{
    opd_context *context = open_context("");
    for (int i = 0; i < 2; i++) {
        struct tensor *input = tensor_of(FLOATS(2, 2, 2), VALUES(1, 1, 5, 5, 0, 0, 0, 8));
        struct job jobs[] = {group_job(input, 1), forward_job(input)};
        job_set(&jobs[1], "fixed_mean", INPUT, tensor_of(FLOATS(2), VALUES(1, 0)));
        job_set(&jobs[1], "fixed_variance", INPUT, tensor_of(FLOATS(2), VALUES(0, 12)));
        for (struct job *job = jobs; job < jobs + COUNT(jobs); job++) {
            job_set(job, "scale", INPUT, tensor_of(FLOATS(2), VALUES(4, -8)));
            job_set(job, "shift", INPUT, tensor_of(FLOATS(2), VALUES(0, 1)));
            job_attr(job, "epsilon=4");
            job_run(context, job, i ? "tensor_simd" : "reference");
        }
        const double root = sqrt(8);
        assert_values(job_get(&jobs[0], "mean"), VALUES(3, 2), 0);
        assert_values(job_get(&jobs[0], "variance"), VALUES(4, 12), 0);
        assert_values(job_get(&jobs[0], "output"),
                      VALUES(-root, -root, 1 - 2 * root, 1 - 2 * root, -2, -2, 5, -11), 1e-6);
        assert_values(job_get(&jobs[1], "output"), VALUES(0, 0, -9, -9, -2, -2, 1, -15), 1e-6);
    }
    opd_context_destroy(context);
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
    job_set(&job, "fixed_mean", INPUT, tensor_random(FLOATS(3)));
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "go together");
    job = group_job(tensor_random(FLOATS(2, 6, 2)), 4);
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT,
                 "6 channels do not make 4 groups");
    job_attr(&job, "epsilon=-1");
    assert_fails(job_try(context, &job, NULL), OPD_INVALID_ARGUMENT, "epsilon is -1");
    opd_context_destroy(context);
}

/* The mean of the squares less the square of the mean would have no right digit in floats. */
TEST_BUILDS("tensor_simd", batch_norm, keeps_a_small_variance_beside_a_large_mean)
{
    struct tensor *image = tensor_random(OPD_DESC(OPD_F32, OPD_NHWC, 4, 18, 28, 28));
    const struct job jobs[] = {forward_job(image), group_job(image, 3),
                               group_job(tensor_random(FLOATS(197, 770)), 1)};
    for (const struct job *job = jobs; job < jobs + COUNT(jobs); job++) {
        struct tensor *input = job_get(job, "input");
        for (int64_t i = 0; i < input->count; i++)
            put(input, i, 1e5 + uniform(-1, 1));
        const struct job expected = job_clone(job);
        job_run(build.context, job, build.backend);
        job_run(build.context, &expected, "reference");
        cr_assert_leq(relative_error(job_get(job, "variance"), job_get(&expected, "variance")),
                      1e-6);
        cr_assert_leq(relative_error(job_get(job, "mean"), job_get(&expected, "mean")), 1e-7);
    }
}

TEST_BUILDS("tensor_simd", batch_norm, and_its_gradient_match_reference_with_every_activation)
{
    const opd_kernel_info kernel = {.dtypes = OPD_DTYPE_BIT(OPD_F32),
                                    .layout = OPD_NHWC,
                                    .feature_bits =
                                        OPD_FEATURE_ACTIVATIONS | OPD_FEATURE_FIXED_STATISTICS};
    static const char *const names[] = {"batch_norm", "batch_norm_grad", "group_norm",
                                        "group_norm_grad"};
    int checked = 0;
    for (int i = 0; i < 4 * 52; i++, tensors_release()) {
        const opd_op_info op = {.name = names[i % 4]};
        const struct job job = problem_draw(build.context, &op, &kernel, between(0, 999), i / 4);
        const struct tensor *input = job_get(&job, "input");
        /* The tolerance is relative, and a few results can all cancel: for two pixels, they do. */
        if (input->desc.dims[1] < 4 || input->count < 8 * input->desc.dims[1])
            continue;
        assert_matches_reference(build.context, &job, build.backend, tolerance_of(OPD_F32));
        checked++;
    }
    cr_assert_geq(checked, 52);
}
