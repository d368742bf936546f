#include "conv.h"

#include <string.h>

const char *const activations[12] = {
    "activation=relu",          "activation=leaky_relu alpha=0.2",
    "activation=relu6",         "activation=clip alpha=-0.5 beta=0.75",
    "activation=sigmoid",       "activation=tanh",
    "activation=elu alpha=0.8", "activation=gelu",
    "activation=gelu_tanh",     "activation=swish",
    "activation=hard_sigmoid",  "activation=hard_swish"};

int64_t axis_out(const struct axis *a)
{
    int64_t out = 0;
    while (out * a->stride + (a->kernel - 1) * a->dilation < a->before + a->in + a->after)
        out++;
    return out;
}

struct axis axis_random(int64_t most_in, int64_t most_kernel)
{
    for (;;) {
        struct axis a = {.in = between(1, most_in),
                         .kernel = one_in(3) && most_kernel >= 3 ? 3 : between(1, most_kernel),
                         .stride = one_in(2) ? 1 : between(1, one_in(3) ? 4 : 2),
                         .dilation = one_in(4) ? between(2, 4) : 1};
        a.before = a.after = a.kernel / 2 * a.dilation;
        if (one_in(2)) {
            a.before = one_in(2) ? 0 : between(0, a.kernel + 1);
            a.after = one_in(2) ? a.before : between(0, a.kernel + 1);
        }
        if (axis_out(&a) > 0)
            return a;
    }
}

void job_window(struct job *job, const struct axis *axis, int axes)
{
    char strides[64], dilations[64], paddings[128];
    for (int i = 0, s = 0, d = 0, p = 0; i < axes; i++) {
        s += sprintf(strides + s, ",%ld", (long)axis[i].stride);
        d += sprintf(dilations + d, ",%ld", (long)axis[i].dilation);
        p += sprintf(paddings + p, ",%ld,%ld", (long)axis[i].before, (long)axis[i].after);
    }
    job_attr(job, "strides=%s dilations=%s paddings=%s", strides + 1, dilations + 1, paddings + 1);
}

struct conv conv_square(int64_t groups, int64_t group_in, int64_t group_out, int64_t side,
                        int64_t kernel)
{
    const struct axis axis = {side, kernel, 1, 1, kernel / 2, kernel / 2};
    return (struct conv){1, groups, group_in, group_out, 2, {axis, axis}};
}

struct conv conv_random(int axes)
{
    struct conv conv = {.batch = between(1, 3),
                        .groups = one_in(2) ? 1 : between(2, 3),
                        .group_in = between(1, axes == 2 && one_in(3) ? 20 : 6),
                        .group_out = between(1, axes == 2 && one_in(3) ? 20 : 6),
                        .axes = axes};
    const bool pointwise = one_in(8);
    for (int i = 0; i < axes; i++)
        conv.axis[i] = pointwise   ? (struct axis){between(1, 9), 1, 1, 1, 0, 0}
                       : axes == 2 ? axis_random(14, 5)
                                   : axis_random(6, 3);
    return conv;
}

struct conv conv_random_depthwise(void)
{
    static const int64_t whole_vectors[] = {8, 16, 32, 48, 64, 128};
    struct conv conv = {.batch = between(1, 2),
                        .groups = one_in(4) ? PICK(whole_vectors) : between(2, 37),
                        .group_in = 1,
                        .group_out = one_in(4) ? between(2, 5) : 1,
                        .axes = 2,
                        .axis = {axis_random(9, 7), axis_random(40, 9)}};
    if (conv.groups > 40)
        conv.group_out = 1;
    return conv;
}

opd_desc conv_input(const struct conv *c, opd_dtype dtype, opd_layout layout)
{
    return (opd_desc){
        sizeof(opd_desc), dtype, layout, c->axes + 2,
        .dims = {c->batch, c->groups * c->group_in, c->axis[0].in, c->axis[1].in, c->axis[2].in}};
}

opd_desc conv_filter(const struct conv *c, opd_dtype dtype, opd_layout layout)
{
    return (opd_desc){sizeof(opd_desc), dtype, layout, c->axes + 2,
                      .dims = {c->groups * c->group_out, c->group_in, c->axis[0].kernel,
                               c->axis[1].kernel, c->axis[2].kernel}};
}

opd_desc conv_output(const struct conv *c, opd_dtype dtype, opd_layout layout)
{
    opd_desc desc = conv_input(c, dtype, layout);
    desc.dims[1] = c->groups * c->group_out;
    for (int i = 0; i < c->axes; i++)
        desc.dims[2 + i] = axis_out(&c->axis[i]);
    return desc;
}

struct job conv_job(const struct conv *conv, opd_dtype dtype, opd_layout layout)
{
    const opd_desc input = conv_input(conv, dtype, layout);
    const opd_desc filter = conv_filter(conv, dtype, OPD_ROW_MAJOR);
    const opd_desc output = conv_output(conv, dtype, layout);
    struct job job = {.op = conv->axes == 2 ? "conv2d" : "conv3d",
                      .operands = {{"input", tensor_random(&input), INPUT},
                                   {"filter", tensor_random(&filter), INPUT},
                                   {"output", tensor_new(&output), OUTPUT}}};
    job_window(&job, conv->axis, conv->axes);
    job_attr(&job, "groups=%ld", (long)conv->groups);
    return job;
}

opd_layout layout_random(void)
{
    return one_in(6) ? OPD_STRIDED : one_in(2) ? OPD_NCHW : OPD_NHWC;
}

void conv_vary(struct job *job, const struct conv *conv)
{
    job_set(job, "filter", one_in(2) ? CONSTANT : INPUT,
            tensor_as(job_get(job, "filter"), one_in(2) ? OPD_ROW_MAJOR : layout_random()));
    opd_desc whole = job_get(job, "output")->desc;
    if (whole.layout != OPD_STRIDED && one_in(4))
        whole.layout = whole.layout == OPD_NHWC ? OPD_NCHW : OPD_NHWC;
    const opd_desc *channels =
        OPD_DESC(whole.dtype, one_in(8) ? OPD_STRIDED : OPD_ROW_MAJOR, whole.dims[1]);
    if (!one_in(3))
        job_set(job, "bias", one_in(2) ? CONSTANT : INPUT,
                tensor_random(one_in(5) ? &whole : channels));
    if (one_in(4)) {
        struct tensor *residual = job_set(job, "residual", INPUT, tensor_random(&whole));
        if (one_in(2))
            job_set(job, "output", OUTPUT, residual);
        if (one_in(2))
            job_attr(job, "residual_weight=-0.5");
    }
    if (one_in(2))
        job_attr(job, "%s", activations[between(0, one_in(2) ? 3 : COUNT(activations) - 1)]);
    if (conv->group_in == 1 && !strstr(job->op, "transpose") && one_in(5))
        job_attr(job, "relu_before=true");
}

struct job conv_transposed_job(const struct conv *conv, opd_dtype dtype, opd_layout layout)
{
    struct job job = conv_job(conv, dtype, layout);
    const struct tensor *small = job_get(&job, "output"), *large = job_get(&job, "input");
    job.op = conv->axes == 2 ? "conv2d_transpose" : "conv3d_transpose";
    job_set(&job, "input", INPUT, tensor_random(&small->desc));
    job_set(&job, "output", OUTPUT, tensor_new(&large->desc));
    char unread[64];
    for (int i = 0, length = 0; i < conv->axes; i++) {
        const struct axis *a = &conv->axis[i];
        length += sprintf(
            unread + length, ",%ld",
            (long)((a->before + a->in + a->after - (a->kernel - 1) * a->dilation - 1) % a->stride));
    }
    job_attr(&job, "output_padding=%s", unread + 1);
    return job;
}

struct job conv_random_gradient(const struct conv *conv, opd_dtype dtype, bool transposed)
{
    static const char *const outputs[] = {"input_grad", "filter_grad", "bias_grad",
                                          "residual_grad"};
    struct job forward =
        (transposed ? conv_transposed_job : conv_job)(conv, dtype, layout_random());
    struct tensor *output =
        job_set(&forward, "output", OUTPUT, tensor_random(&job_get(&forward, "output")->desc));
    job_set(&forward, "filter", one_in(2) ? CONSTANT : INPUT,
            tensor_as(job_get(&forward, "filter"), one_in(2) ? OPD_ROW_MAJOR : layout_random()));
    job_set(&forward, "bias", INPUT,
            tensor_random(OPD_DESC(dtype, OPD_ROW_MAJOR, output->desc.dims[1])));
    job_set(&forward, "residual", INPUT, output);
    struct job job = job_gradient(&forward);

    const bool accumulates = one_in(3);
    const int64_t wanted = one_in(2) ? 15 : between(1, 15);
    for (int i = 0; i < COUNT(outputs); i++)
        if (!(wanted >> i & 1) || accumulates)
            job_set(&job, outputs[i], OUTPUT,
                    wanted >> i & 1 ? tensor_random(&job_get(&job, outputs[i])->desc) : NULL);
    job_attr(&job, "residual_weight=0.5 accumulate=%d %s", accumulates,
             one_in(4) ? activations[between(0, 3)] : "");
    if (conv->group_in == 1 && !transposed && one_in(4))
        job_attr(&job, "relu_before=true");
    return job;
}

struct job conv_grad_grad_job(const struct conv *conv, opd_dtype dtype, unsigned optional_slots)
{
    static const char *const slots[][2] = {{"input_grad_grad", "input"},
                                           {"filter_grad_grad", "filter"},
                                           {"output_grad_grad", "output_grad"},
                                           {"input_grad", "input"},
                                           {"filter_grad", "filter"}};
    struct job job = conv_job(conv, dtype, layout_random());
    job.op = conv->axes == 2 ? "conv2d_grad_grad" : "conv3d_grad_grad";
    job_set(&job, "output_grad", INPUT, tensor_random(&job_get(&job, "output")->desc));
    job_set(&job, "output", OUTPUT, NULL);
    for (int i = 0; i < COUNT(slots); i++)
        if (optional_slots >> i & 1)
            job_set(&job, slots[i][0], i < 2 ? INPUT : OUTPUT,
                    tensor_random(&job_get(&job, slots[i][1])->desc));
    return job;
}
