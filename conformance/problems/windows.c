/* Convolutions and pools. */
#include "problems.h"

#include <math.h>
#include <opdock/ops.h>
#include <string.h>

static struct axis draw_window(const struct draw *d, int64_t most_kernel)
{
    static const int64_t kernels[] = {1, 1, 1, 3, 3, 3, 3, 3, 2, 5, 5, 7, 4};
    struct axis a = {.kernel = PICK(kernels), .stride = 1, .dilation = 1};
    a.kernel = a.kernel > most_kernel ? between(1, most_kernel) : a.kernel;
    if (draw_uses(d, OPD_FEATURE_STRIDES, 3))
        a.stride = one_in(4) ? between(3, 4) : 2;
    if (draw_uses(d, OPD_FEATURE_DILATIONS, 6))
        a.dilation = between(2, 3);
    /* Past `reach`, whole windows lie in the padding. */
    const int64_t reach = (a.kernel - 1) * a.dilation;
    if (d->features & OPD_FEATURE_PADDING && !one_in(3))
        a.before = a.after = one_in(4) ? between(0, reach + 3) : a.kernel / 2 * a.dilation;
    if (d->features & OPD_FEATURE_PADDING && draw_uses(d, OPD_FEATURE_ASYMMETRIC_PADDING, 6))
        a.after = between(0, reach + 3);
    return a;
}

/* Networks mostly have the same window along each axis, and many kernels take no other. */
static void draw_axes(const struct draw *d, struct axis *axis, int axes, bool is_pool)
{
    const bool alike = !one_in(d->real ? 8 : 4);
    const int64_t side = draw_side();
    for (int i = 0; i < axes; i++) {
        struct axis *a = &axis[i];
        *a = i && alike ? axis[0] : draw_window(d, axes == 2 && !is_pool ? 7 : 3);
        if (is_pool && (a->before >= a->kernel || a->after >= a->kernel) && !one_in(4))
            a->before = a->after = a->kernel / 2;
        const int64_t unpadded = (a->kernel - 1) * a->dilation - a->before - a->after;
        if (d->real && i >= axes - 2 && side > unpadded)
            a->in = side;
        else
            a->in = (unpadded > 0 ? unpadded : 0) + draw_size(d, axes == 3 ? 6 : i ? 34 : 18);
    }
}

/* The limits keep `reference` quick. */
static bool is_affordable(const struct draw *d, const struct conv *conv)
{
    enum { SMALL_PRODUCTS = 600000 };
    const opd_desc descs[] = {conv_input(conv, OPD_F32, OPD_NCHW),
                              conv_filter(conv, OPD_F32, OPD_NCHW),
                              conv_output(conv, OPD_F32, OPD_NCHW)};
    for (int i = 0; i < COUNT(descs); i++)
        if (opd_element_count(&descs[i]) > REAL_ELEMENTS)
            return false;
    const int64_t depth = opd_element_count(&descs[1]) / descs[1].dims[0];
    return depth * opd_element_count(&descs[2]) <= (d->real ? REAL_PRODUCTS : SMALL_PRODUCTS);
}

static void draw_groups(const struct draw *d, struct conv *conv)
{
    if (strstr(d->op->name, "depthwise") || draw_uses(d, OPD_FEATURE_GROUPS, 12)) {
        conv->groups = conv->group_in > 1 ? conv->group_in : 2;
        conv->group_in = 1;
        conv->group_out = draw_uses(d, OPD_FEATURE_MULTIPLIER, 4) ? between(2, 4) : 1;
    } else if (draw_uses(d, OPD_FEATURE_GROUPS, 4)) {
        conv->groups = d->real ? 2 << between(0, 4) : 1 + draw_size(d, 7);
        conv->group_in = d->real ? 4 * between(1, 8) : conv->group_in;
        conv->group_out = d->real || one_in(2) ? conv->group_in : conv->group_out;
    } else if (d->real && one_in(12)) {
        conv->group_in = 3; /* A stem. */
    }
}

/* The groups are drawn once, or the limits would leave few layers but the cheap, depthwise ones. */
static struct conv draw_geometry(const struct draw *d)
{
    enum { TRIES_FOR_CHANNELS = 30 };
    for (;;) {
        struct conv conv = {1, 1, draw_channels(d), draw_channels(d),
                            .axes = strstr(d->op->name, "3d") ? 3 : 2};
        draw_groups(d, &conv);
        for (int i = 0; i < TRIES_FOR_CHANNELS; i++) {
            conv.batch = draw_batch(d);
            draw_axes(d, conv.axis, conv.axes, false);
            if (is_affordable(d, &conv))
                return conv;
        }
    }
}

static struct conv draw_pool_geometry(const struct draw *d)
{
    for (;;) {
        struct conv shape = {draw_batch(d), draw_channels(d), 1, 1,
                             .axes = strstr(d->op->name, "3d") ? 3 : 2};
        draw_axes(d, shape.axis, shape.axes, true);
        if (is_affordable(d, &shape))
            return shape;
    }
}

static void redraw(const struct draw *d, struct job *job, const char *slot, enum role role,
                   double magnitude)
{
    job_set(job, slot, role, draw_tensor(d, job_get(job, slot)->desc, magnitude));
}

/* The filter is scaled as a network's is, so that the sums are about 1. */
static struct job draw_layer(const struct draw *d, const struct conv *conv)
{
    const bool transposed = strstr(d->op->name, "transpose");
    struct job job = (transposed ? conv_transposed_job : conv_job)(conv, d->dtype, draw_layout(d));
    const struct tensor *filter = job_get(&job, "filter");
    redraw(d, &job, "input", INPUT, 1);
    redraw(d, &job, "filter", one_in(2) ? CONSTANT : INPUT,
           3 / sqrt((double)filter->count / (double)filter->desc.dims[transposed]));
    if (one_in(6))
        job_set(&job, "filter", INPUT, tensor_as(job_get(&job, "filter"), OPD_STRIDED));
    if (!transposed && conv->group_in == 1 && draw_uses(d, OPD_FEATURE_RELU_BEFORE, 4))
        job_attr(&job, "relu_before=true");
    return job;
}

static struct job draw_forward(const struct draw *d, struct job job)
{
    const opd_desc output = job_get(&job, "output")->desc;
    const int activation = draw_activation(d, &job, 2) + OPD_RELU;
    const double reach = activation == OPD_RELU6 || activation == OPD_HARD_SWISH ? 7 : 1;
    if (draw_uses(d, OPD_FEATURE_FULL_BIAS, 6))
        job_set(&job, "bias", INPUT, draw_tensor(d, output, reach));
    else if (d->features & OPD_FEATURE_BIAS && !one_in(3))
        job_set(&job, "bias", one_in(2) ? CONSTANT : INPUT,
                draw_tensor(d, *OPD_DESC(d->dtype, OPD_ROW_MAJOR, output.dims[1]), reach));
    if (draw_uses(d, OPD_FEATURE_RESIDUAL, 3)) {
        struct tensor *residual = job_set(&job, "residual", INPUT, draw_tensor(d, output, 1));
        if (one_in(2))
            job_set(&job, "output", OUTPUT, residual);
        job_attr(&job, one_in(2) ? "residual_weight=-0.5" : "residual_weight=1");
    }
    if (activation == OPD_RELU && !strstr(job.op, "transpose"))
        draw_nan(d, &job, "input");
    return job;
}

static struct job draw_gradient(const struct draw *d, struct job forward)
{
    static const char *const outputs[] = {"input_grad", "filter_grad", "bias_grad"};
    const opd_desc output = job_get(&forward, "output")->desc;
    job_set(&forward, "bias", INPUT, tensor_new(OPD_DESC(d->dtype, OPD_ROW_MAJOR, output.dims[1])));
    struct job job = job_gradient(&forward);
    job_set(&job, "output", INPUT, NULL);
    redraw(d, &job, "output_grad", INPUT, 1);
    int pass = d->number % COUNT(outputs);
    for (int tries = 0; tries < 2 && !(d->features & OPD_FEATURE_PASS(pass)); tries++)
        pass = (pass + 1) % COUNT(outputs);
    for (int i = 0; i < COUNT(outputs); i++)
        if (i != pass)
            job_set(&job, outputs[i], OUTPUT, NULL);
    if (draw_uses(d, OPD_FEATURE_ACCUMULATE, 3)) {
        redraw(d, &job, outputs[pass], OUTPUT, 1);
        job_attr(&job, "accumulate=true");
    }
    return job;
}

struct job draw_convolution(const struct draw *d)
{
    const struct conv conv = draw_geometry(d);
    if (opd_is_int8(d->dtype))
        return draw_int8_layer(d, int8_random(&conv), "input", "filter");
    const struct job job = draw_layer(d, &conv);
    return strstr(d->op->name, "_grad") ? draw_gradient(d, job) : draw_forward(d, job);
}

struct job draw_pool(const struct draw *d)
{
    const struct conv shape = draw_pool_geometry(d);
    const bool takes_max = !(d->features & OPD_FEATURE_AVERAGE) || draw_uses(d, OPD_FEATURE_MAX, 2);
    struct job job = pool_job(&shape, d->dtype, draw_layout(d), one_in(8),
                              draw_uses(d, OPD_FEATURE_OVERHANG, 3));
    job_attr(&job, "mode=%s count_include_pad=%d", takes_max ? "max" : "avg",
             draw_uses(d, OPD_FEATURE_COUNT_PAD, 2));
    redraw(d, &job, "input", INPUT, 4);
    draw_pool_scales(d, &job);
    if (takes_max && !strstr(d->op->name, "_grad"))
        draw_nan(d, &job, "input");
    return draw_direction(d, job);
}
