/* The oracle is itself held to other arithmetic than its own. */
#include "../../support/asserts.h"

/* Where reference gathers each output's inputs, this scatters each input to its outputs. */
static void scatter(const struct conv *c, const struct job *job, struct tensor *sums)
{
    const struct tensor *input = job_get(job, "input"), *filter = job_get(job, "filter");
    for (int64_t i = 0; i < input->count; i++)
        for (int64_t f = 0; f < filter->count; f++) {
            int64_t pixel = i, tap = f, at = 0, step = 1;
            bool lands = true;
            for (const struct axis *a = c->axis + c->axes - 1; lands && a >= c->axis; a--) {
                const int64_t start = pixel % a->in + a->before - tap % a->kernel * a->dilation;
                lands = start >= 0 && start % a->stride == 0 && start / a->stride < axis_out(a);
                at += start / a->stride * step;
                step *= axis_out(a);
                pixel /= a->in;
                tap /= a->kernel;
            }
            const int64_t channel = pixel % (c->groups * c->group_in), out = tap / c->group_in;
            if (!lands || channel != out / c->group_out * c->group_in + tap % c->group_in)
                continue;
            at += (pixel / (c->groups * c->group_in) * c->groups * c->group_out + out) * step;
            put(sums, at, get(sums, at) + get(input, i) * get(filter, f));
        }
}

Test(reference, convolution_equals_a_scatter_of_the_inputs)
{
    opd_context *context = open_context("");
    for (int i = 0; i < 150; i++, tensors_release()) {
        struct conv conv = conv_random(i % 3 ? 2 : 3);
        conv.group_in = between(1, 3);
        conv.group_out = between(1, 3);
        const struct job job = conv_job(&conv, OPD_F64, layout_random());
        struct tensor *output = job_get(&job, "output"), *sums = tensor_full(&output->desc, 0);
        job_run(context, &job, "reference");
        scatter(&conv, &job, sums);
        cr_assert_leq(relative_error(output, sums), 1e-12, "%s", job_text(&job));
    }
    opd_context_destroy(context);
}

Test(reference, fuses_in_the_documented_order)
{
    opd_context *context = open_context("");
    const opd_desc *image = OPD_DESC(OPD_F64, OPD_NCHW, 1, 2, 1, 2);
    struct job job = {
        "depthwise_conv2d",
        "relu_before=true residual_weight=2 activation=leaky_relu alpha=0.5",
        {{"input", tensor_of(image, VALUES(-1, 2, 3, -4)), INPUT},
         {"filter", tensor_of(OPD_DESC(OPD_F64, OPD_NCHW, 2, 1, 1, 1), VALUES(10, -10)), INPUT},
         {"bias", tensor_of(OPD_DESC(OPD_F64, OPD_NCHW, 2), VALUES(1, 2)), INPUT},
         {"residual", tensor_of(image, VALUES(-3, 4, 5, 6)), INPUT},
         {"output", tensor_new(image), OUTPUT}}};
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), VALUES(-2.5, 29, -9, 14), 0);

    job_set(&job, "bias", INPUT, tensor_of(image, VALUES(6, 7, 8, 9)));
    job_run(context, &job, "reference");
    assert_values(job_get(&job, "output"), VALUES(0, 35, -6, 21), 0);
    opd_context_destroy(context);
}
