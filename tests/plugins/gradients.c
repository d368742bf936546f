/* Gradients against what defines them, and not against other gradient code. */
#include "common.h"

#include <opdock/ops.h>

SUITE_WITH_CONTEXT(gradients);

/* A loss: the sum of some outputs of a job, each weighted by a tensor. */
struct loss {
    const struct job *job;
    const char *backend;
    struct {
        const char *slot;
        const struct tensor *weights; /* NULL counts as 0. */
    } terms[2];
};

static double loss_at(const struct loss *loss, struct tensor *variable, const struct tensor *start,
                      const struct tensor *direction, double step)
{
    for (int64_t i = 0; i < variable->count; i++)
        put(variable, i, get(start, i) + step * get(direction, i));
    job_run(context, loss->job, loss->backend);
    double sum = 0;
    for (int i = 0; i < 2; i++)
        sum += loss->terms[i].weights
                   ? dot(job_get(loss->job, loss->terms[i].slot), loss->terms[i].weights)
                   : 0;
    return sum;
}

/* By central differences along a random direction. */
static void assert_slope(const struct loss *loss, const char *slot, const struct tensor *gradient)
{
    const double step = 1e-7;
    struct tensor *variable = job_get(loss->job, slot);
    if (!gradient)
        return;
    const struct tensor *start = tensor_clone(variable),
                        *direction = tensor_random(&variable->desc);
    const double rise = loss_at(loss, variable, start, direction, step) -
                        loss_at(loss, variable, start, direction, -step);
    loss_at(loss, variable, start, direction, 0);
    const double expected = rise / (2 * step), actual = dot(gradient, direction);
    cr_assert_leq(fabs(actual - expected), 1e-6 * (1 + sqrt(dot(gradient, gradient))),
                  "%s on %s: %.10g, not %.10g: %s", slot, loss->backend, actual, expected,
                  job_text(loss->job));
}

static void check_gradient(const struct job *forward, const char *backend)
{
    job_run(context, forward, backend);
    const struct job backward = job_gradient(forward);
    job_run(context, &backward, backend);
    const struct loss loss = {forward, backend, {{"output", job_get(&backward, "output_grad")}}};
    assert_slope(&loss, "input", job_get(&backward, "input_grad"));
    assert_slope(&loss, "filter", job_get(&backward, "filter_grad"));
    assert_slope(&loss, "bias", job_get(&backward, "bias_grad"));
    assert_slope(&loss, "residual", job_get(&backward, "residual_grad"));
    tensors_release();
}

static struct conv small_conv(int i)
{
    struct conv conv = conv_random(i % 3 ? 2 : 3);
    conv.group_in = between(1, 3);
    conv.group_out = between(1, 3);
    return conv;
}

Test(gradients, of_convolutions_match_finite_differences)
{
    for (int i = 0; i < 240; i++) {
        const struct conv conv = small_conv(i);
        const bool transposed = one_in(2);
        struct job job =
            (transposed ? conv_transposed_job : conv_job)(&conv, OPD_F64, layout_random());
        const opd_desc *output = &job_get(&job, "output")->desc;
        job_set(&job, "bias", INPUT,
                tensor_random(OPD_DESC(OPD_F64, OPD_ROW_MAJOR, output->dims[1])));
        job_set(&job, "residual", INPUT, tensor_random(output));
        job_attr(&job, "residual_weight=-1.5 %s", one_in(2) ? activations[between(0, 3)] : "");
        if (!transposed && conv.group_in == 1 && one_in(2))
            job_attr(&job, "relu_before=true");
        check_gradient(&job, i % 2 ? "gemm_cpu" : "reference");
    }
}

Test(gradients, hold_where_the_output_padding_is_a_whole_stride)
{
    for (int i = 0; i < 4; i++) {
        const struct job job = {
            "conv2d_transpose",
            "strides=1,2 dilations=3,4 output_padding=2,3 paddings=1,0",
            {{"input", tensor_random(OPD_DESC(OPD_F64, i / 2 ? OPD_NHWC : OPD_NCHW, 2, 2, 3, 4)),
              INPUT},
             {"filter", tensor_random(OPD_DESC(OPD_F64, OPD_NCHW, 2, 3, 2, 2)), INPUT},
             {"output", tensor_new(OPD_DESC(OPD_F64, OPD_NCHW, 2, 3, 6, 14)), OUTPUT}}};
        check_gradient(&job, i % 2 ? "gemm_cpu" : "reference");
    }
}

Test(gradients, of_pooling_lrn_and_activations_match_finite_differences)
{
    for (int i = 0; i < 120; i++) {
        struct job job;
        do { /* A window of nothing but padding has an infinite maximum, and no slope. */
            job = pool_random(2 + i % 2, OPD_F64, layout_random());
            job_run(context, &job, "reference");
        } while (!isfinite(dot(job_get(&job, "output"), job_get(&job, "output"))));
        check_gradient(&job, "reference");
        job = lrn_random(OPD_F64, layout_random());
        check_gradient(&job, "reference");

        struct tensor *input = tensor_new(OPD_DESC(OPD_F64, OPD_ROW_MAJOR, 50));
        for (int e = 0; e < 50; e++)
            put(input, e, uniform(-8, 8));
        job = one_to_one("activation", "", input, tensor_new(&input->desc));
        job_attr(&job, "%s", activations[i % COUNT(activations)]);
        check_gradient(&job, "reference");
    }
}

Test(gradients, of_batch_and_group_norm_match_finite_differences)
{
    for (int i = 0; i < 3 * 26; i++, tensors_release()) {
        const opd_desc *image = OPD_DESC(OPD_F64, layout_random(), 3, 2 * between(1, 3), 2, 4);
        const bool has_groups = i % 3 == 1, is_fixed = i % 3 == 2;
        const opd_desc *vector = OPD_DESC(OPD_F64, OPD_ROW_MAJOR, image->dims[1]);
        const opd_desc *statistics = has_groups ? OPD_DESC(OPD_F64, OPD_ROW_MAJOR, 3, 2) : vector;
        struct job forward = {has_groups ? "group_norm" : "batch_norm",
                              "epsilon=1.1",
                              {{"input", tensor_random(image), INPUT},
                               {"scale", tensor_random(vector), INPUT},
                               {"shift", tensor_random(vector), INPUT},
                               {"mean", tensor_new(statistics), OUTPUT},
                               {"variance", tensor_new(statistics), OUTPUT}}};
        job_attr(&forward, "%s %s", i % 13 ? activations[i % 13 - 1] : "",
                 has_groups ? "groups=2" : "");
        struct job backward = forward;
        backward.op = has_groups ? "group_norm_grad" : "batch_norm_grad";
        if (is_fixed) {
            job_set(&forward, "fixed_mean", INPUT, tensor_random(vector));
            job_set(&forward, "fixed_variance", INPUT, tensor_random(vector));
            job_attr(&backward, "fixed=true");
        }
        backward.operands[OPD_NORM_MEAN].role = backward.operands[OPD_NORM_VARIANCE].role = INPUT;
        job_set(&forward, "output", OUTPUT, tensor_new(image));
        const struct loss loss = {
            &forward,
            "reference",
            {{"output", job_set(&backward, "output_grad", INPUT, tensor_random(image))}}};
        job_set(&backward, "input_grad", OUTPUT, tensor_new(image));
        job_set(&backward, "scale_grad", OUTPUT, tensor_new(vector));
        job_set(&backward, "shift_grad", OUTPUT, tensor_new(vector));
        job_run(context, &forward, "reference");
        job_run(context, &backward, "reference");
        assert_slope(&loss, "input", job_get(&backward, "input_grad"));
        assert_slope(&loss, "scale", job_get(&backward, "scale_grad"));
        assert_slope(&loss, "shift", job_get(&backward, "shift_grad"));
    }
}

Test(gradients, of_attention_match_finite_differences)
{
    static const char *const slots[][2] = {
        {"query", "query_grad"}, {"key", "key_grad"}, {"value", "value_grad"}};
    for (int i = 0; i < 24; i++, tensors_release()) {
        const int64_t queries = between(1, 5), keys = between(1, 6), heads = i % 2 ? 2 : 4;
        struct job forward = {.op = "attention"};
        job_set(&forward, "query", INPUT,
                tensor_random(OPD_DESC(OPD_F64, layout_random(), 2, heads, queries, 3)));
        job_set(&forward, "key", INPUT,
                tensor_random(OPD_DESC(OPD_F64, layout_random(), 2, 2, keys, 3)));
        job_set(&forward, "value", INPUT,
                tensor_random(OPD_DESC(OPD_F64, layout_random(), 2, 2, keys, 4)));
        if (i % 3)
            job_set(&forward, "mask", INPUT,
                    tensor_random(
                        OPD_DESC(i % 3 == 1 ? OPD_BOOL : OPD_F64, OPD_ROW_MAJOR, queries, keys)));
        job_attr(&forward, "causal=%d scale=1.5", i % 4 / 2);
        struct job backward = forward;
        backward.op = "attention_grad";
        const opd_desc *output = OPD_DESC(OPD_F64, OPD_ROW_MAJOR, 2, heads, queries, 4);
        job_set(&forward, "output", OUTPUT, tensor_new(output));
        const struct loss loss = {
            &forward,
            "reference",
            {{"output", job_set(&backward, "output_grad", INPUT, tensor_random(output))}}};
        for (int s = 0; s < COUNT(slots); s++)
            job_set(&backward, slots[s][1], OUTPUT,
                    tensor_new(&job_get(&forward, slots[s][0])->desc));
        job_run(context, &backward, "reference");
        for (int s = 0; s < COUNT(slots); s++)
            assert_slope(&loss, slots[s][0], job_get(&backward, slots[s][1]));
    }
}

Test(gradients, double_ones_match_finite_differences_in_every_combination)
{
    for (unsigned i = 0; i < 28 * 6; i++, tensors_release()) {
        const char *backend = i / 28 % 2 ? "gemm_cpu" : "reference";
        const struct conv conv = small_conv((int)between(0, 2));
        struct job second = conv_grad_grad_job(&conv, OPD_F64, 4 + i % 28);
        if (conv.group_in == 1 && one_in(2))
            job_attr(&second, "relu_before=true");
        job_run(context, &second, backend);

        struct job first = {
            conv.axes == 2 ? "conv2d_grad" : "conv3d_grad",
            "",
            {second.operands[0],
             second.operands[1],
             second.operands[2],
             {"input_grad", tensor_new(&job_get(&second, "input")->desc), OUTPUT},
             {"filter_grad", tensor_new(&job_get(&second, "filter")->desc), OUTPUT}}};
        memcpy(first.attrs, second.attrs, sizeof first.attrs);
        const struct loss loss = {&first,
                                  backend,
                                  {{"input_grad", job_get(&second, "input_grad_grad")},
                                   {"filter_grad", job_get(&second, "filter_grad_grad")}}};
        assert_slope(&loss, "output_grad", job_get(&second, "output_grad_grad"));
        assert_slope(&loss, "input", job_get(&second, "input_grad"));
        assert_slope(&loss, "filter", job_get(&second, "filter_grad"));
    }
}

/* <conv(x, w), dy> = <x, dx> = <w, dw> */
Test(gradients, are_the_adjoints_of_the_convolution)
{
    static const char *const backends[] = {"reference", "gemm_cpu", "mkldnn", "depthwise_simd"};
    for (int i = 0; i < 240; i++, tensors_release()) {
        const char *backend = backends[i % 4];
        const opd_dtype dtype = i % 4 < 2 ? OPD_F64 : OPD_F32;
        const struct conv conv = i % 4 == 3 ? conv_random_depthwise() : conv_random(2 + one_in(3));
        const struct job forward = (i % 4 < 3 && one_in(3) ? conv_transposed_job : conv_job)(
            &conv, dtype, layout_random());
        const struct job backward = job_gradient(&forward);
        job_run(context, &forward, backend);
        job_run(context, &backward, backend);
        const struct tensor *y = job_get(&forward, "output"),
                            *dy = job_get(&backward, "output_grad");
        const double product = dot(y, dy), bound = tolerance_of(dtype) * (1 + sqrt(dot(y, y)));
        for (int k = 0; k < 2; k++) {
            const double other = dot(job_get(&forward, k ? "filter" : "input"),
                                     job_get(&backward, k ? "filter_grad" : "input_grad"));
            cr_assert_leq(fabs(other - product), bound, "%s: %s", backend, job_text(&forward));
        }
    }
}

/* Every backend, reference too, has accumulate from the same plans, so this needs another judge. */
Test(gradients, accumulate_adds_to_what_the_outputs_hold)
{
    static const char *const backends[] = {"reference", "gemm_cpu", "mkldnn", "depthwise_simd"};
    for (int i = 0; i < 160; i++, tensors_release()) {
        const struct conv conv = conv_random_depthwise();
        struct job job = i / 4 % 2 ? conv_grad_grad_job(&conv, OPD_F32, (unsigned)between(4, 31))
                                   : conv_random_gradient(&conv, OPD_F32, i % 4 < 3 && one_in(3));
        job_attr(&job, "accumulate=false");
        job_run(context, &job, "reference");
        struct job twice = job;
        for (struct operand *o = twice.operands; o->slot; o++)
            o->tensor = o->role == OUTPUT ? tensor_clone(o->tensor) : o->tensor;
        job_attr(&twice, "accumulate=true");
        job_run(context, &twice, backends[i % 4]);
        EACH_OPERAND (o, &job) {
            for (int64_t e = 0; o->role == OUTPUT && e < o->tensor->count; e++)
                put(o->tensor, e, 2 * get(o->tensor, e));
            cr_assert_leq(relative_error(job_get(&twice, o->slot), o->tensor), 2e-5, "%s on %s: %s",
                          o->slot, backends[i % 4], job_text(&twice));
        }
    }
}
