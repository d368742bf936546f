/* Convolution and its gradients, straight from their definitions. */
#include "reference.h"

#include <math.h>

/* Elements of an input slot at even steps, less a zero point, and no lower than `least`. */
struct run {
    opd_dtype dtype;
    const void *memory;
    int64_t offset, step;
    double zero, least;
};

static struct run run_from(const opd_call *call, int slot, struct cell first, int axis, double zero)
{
    const opd_conv_params *p = call->params;
    const opd_desc *desc = call->setup->inputs[slot];
    return (struct run){desc->dtype,
                        call->inputs[slot],
                        cell_offset(desc, first),
                        desc->strides[axis],
                        zero,
                        slot == OPD_CONV_INPUT && p->relu_before ? 0 : -INFINITY};
}

/* The commonest types are read here, as a call for each term would take most of a check's time. */
static inline double run_at(const struct run *run, int64_t i)
{
    const int64_t offset = run->offset + i * run->step;
    const double x = (run->dtype == OPD_F32  ? ((const float *)run->memory)[offset]
                      : run->dtype == OPD_U8 ? ((const uint8_t *)run->memory)[offset]
                      : run->dtype == OPD_S8 ? ((const int8_t *)run->memory)[offset]
                                             : element_load(run->dtype, run->memory, offset)) -
                     run->zero;
    return x < run->least ? run->least : x;
}

static double dot(struct run a, struct run b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += run_at(&a, i) * run_at(&b, i);
    return sum;
}

/* Only in int8 do the zero points count. */
static double convolve(const opd_call *call, struct cell y, double input_zero, double filter_zero)
{
    const opd_conv_params *p = call->params;
    const int64_t inputs = p->in_channels / p->groups;
    struct cell x = {y.outer, .channel = y.channel / (p->out_channels / p->groups) * inputs};
    struct cell w = {.outer = y.channel};
    double sum = 0;
    do
        if (window_source(WINDOW_OF(p), y.at, w.at, x.at))
            sum += dot(run_from(call, OPD_CONV_INPUT, x, 1, input_zero),
                       run_from(call, OPD_CONV_FILTER, w, 1, filter_zero), inputs);
    while (advance(w.at, p->kernel));
    return sum;
}

/* The sum over every output of `p` that reads input `x`. Those are in `slot`. */
static double convolve_back(const opd_call *call, const opd_conv_params *p, int slot, struct cell x)
{
    const int64_t outputs = p->out_channels / p->groups;
    struct cell y = {x.outer, .channel = x.channel / (p->in_channels / p->groups) * outputs};
    struct cell w = {y.channel, .channel = x.channel % (p->in_channels / p->groups)};
    double sum = 0;
    do
        if (window_target(WINDOW_OF(p), x.at, w.at, y.at))
            sum += dot(run_from(call, slot, y, 1, 0), run_from(call, OPD_CONV_FILTER, w, 0, 0),
                       outputs);
    while (advance(w.at, p->kernel));
    return sum;
}

static double bias_at(const opd_call *call, struct cell y)
{
    const opd_desc *bias = call->setup->inputs[OPD_CONV_BIAS];
    if (bias && bias->rank == 1)
        return read_element(call, OPD_CONV_BIAS, y.channel);
    return bias ? read_cell(call, OPD_CONV_BIAS, y) : 0;
}

static double finish(const opd_call *call, struct cell y, double sum)
{
    const opd_conv_params *p = call->params;
    const opd_desc *residual = call->setup->inputs[OPD_CONV_RESIDUAL];
    if (!residual)
        return activate(p->activation, sum);
    double term = read_cell(call, OPD_CONV_RESIDUAL, y);
    if (call->setup->kernel->variant == OPD_VARIANT_INT8)
        term = real_of(residual, term);
    sum += p->residual_weight * term;
    return activate(p->activation, sum);
}

static double output_at(const opd_call *call, struct cell y)
{
    return finish(call, y, convolve(call, y, 0, 0) + bias_at(call, y));
}

/* The four pixels around the place that a tap reads. Those outside the image have no run. */
struct corners {
    struct run pixels[4];
    double weights[4];
};

/* `number` counts the taps of all the sets of offsets. */
static struct corners corners_of(const opd_call *call, struct cell y, const int64_t *tap,
                                 int64_t number)
{
    const opd_conv_params *p = call->params;
    struct corners corners = {0};
    double place[OPD_AXES] = {0};
    for (int a = OPD_H; a <= OPD_W; a++) {
        y.channel = 2 * number + a - OPD_H;
        place[a] = (double)(y.at[a] * p->stride[a] + tap[a] * p->dilation[a] - p->pad_before[a]) +
                   read_cell(call, OPD_DEFORM_OFFSETS, y);
    }
    y.channel = number;
    for (int corner = 0; corner < 4; corner++) {
        struct cell x = {.outer = y.outer};
        double weight = call->inputs[OPD_DEFORM_MASK] ? read_cell(call, OPD_DEFORM_MASK, y) : 1;
        bool is_inside = true;
        for (int a = OPD_H; a <= OPD_W; a++) {
            const double whole = floor(place[a]) + (corner >> (a - OPD_H) & 1);
            is_inside &= whole >= 0 && whole < (double)p->in[a];
            x.at[a] = is_inside ? (int64_t)whole : 0;
            weight *= 1 - fabs(place[a] - whole);
        }
        if (is_inside)
            corners.pixels[corner] = run_from(call, OPD_CONV_INPUT, x, 1, 0);
        corners.weights[corner] = weight;
    }
    return corners;
}

static double between(const struct corners *corners, int64_t channel)
{
    double sum = 0;
    for (int i = 0; i < 4; i++)
        if (corners->pixels[i].memory)
            sum += corners->weights[i] * run_at(&corners->pixels[i], channel);
    return sum;
}

static double deformed_output_at(const opd_call *call, struct cell y)
{
    const opd_conv_params *p = call->params;
    const int64_t inputs = p->in_channels / p->groups, taps = volume(p->kernel),
                  first = y.channel / (p->out_channels / p->groups) * inputs,
                  sets = call->setup->inputs[OPD_DEFORM_OFFSETS]->dims[1] / 2 / taps,
                  in_set = p->in_channels / sets;
    double sum = bias_at(call, y);
    struct cell w = {.outer = y.channel};
    for (int64_t tap = 0; tap < taps; tap++, advance(w.at, p->kernel)) {
        const struct run weights = run_from(call, OPD_CONV_FILTER, w, 1, 0);
        for (int64_t i = 0, set = first / in_set; i < inputs; set++) {
            const struct corners corners = corners_of(call, y, w.at, set * taps + tap);
            for (; i < inputs && first + i < (set + 1) * in_set; i++)
                sum += between(&corners, first + i) * run_at(&weights, i);
        }
    }
    return finish(call, y, sum);
}

/* A double holds the accumulator exactly. */
static double int8_output_at(const opd_call *call, struct cell y)
{
    const double sum = convolve(call, y, input_zero_point(call),
                                opd_zero_point(call->setup->inputs[OPD_CONV_FILTER], y.channel));
    return stored_of(call->setup->outputs[0],
                     finish(call, y, real_of_sum(call, sum, bias_at(call, y), y.channel)));
}

static double transposed_output_at(const opd_call *call, struct cell y)
{
    const opd_conv_params reversed = opd_conv_reversed(call->params);
    return finish(call, y, convolve_back(call, &reversed, OPD_CONV_INPUT, y) + bias_at(call, y));
}

static double input_grad_at(const opd_call *call, struct cell x)
{
    const opd_conv_params *p = call->params;
    if (p->relu_before && read_cell(call, OPD_CONV_INPUT, x) <= 0)
        return 0;
    return convolve_back(call, p, OPD_CONV_OUTPUT_GRAD, x);
}

/* Row by row, over the outputs whose tap `w` is not in the padding. */
static double filter_grad_at(const opd_call *call, struct cell w)
{
    const opd_conv_params *p = call->params;
    const int64_t group = w.outer / (p->out_channels / p->groups);
    const int last = call->setup->inputs[OPD_CONV_INPUT]->rank - 1;
    const int64_t left = w.at[OPD_W] * p->dilation[OPD_W] - p->pad_before[OPD_W];
    int64_t begin = 0, end = p->out[OPD_W];
    while (begin < end && left + begin * p->stride[OPD_W] < 0)
        begin++;
    while (begin < end && left + (end - 1) * p->stride[OPD_W] >= p->in[OPD_W])
        end--;

    struct cell x = {.channel = group * (p->in_channels / p->groups) + w.channel},
                y = {.channel = w.outer};
    double sum = 0;
    for (int64_t i = begin; begin < end && i < p->batch * volume(p->out); i += p->out[OPD_W]) {
        x.outer = y.outer = i / volume(p->out);
        unravel(i, p->out, y.at);
        if (!window_source(WINDOW_OF(p), y.at, w.at, x.at))
            continue;
        struct run inputs = run_from(call, OPD_CONV_INPUT, x, last, 0);
        inputs.step *= end - begin > 1 ? p->stride[OPD_W] : 1;
        sum += dot(inputs, run_from(call, OPD_CONV_OUTPUT_GRAD, y, last, 0), end - begin);
    }
    return sum;
}

static void write_bias_grad(const opd_call *call)
{
    const opd_conv_params *p = call->params;
    const opd_desc *desc = call->setup->outputs[OPD_BIAS_GRAD];
    for (struct cell y = {0}; y.channel < p->out_channels; y.channel++) {
        double sum = 0;
        for (int64_t i = 0; i < p->batch * volume(p->out); i++) {
            y.outer = i / volume(p->out);
            unravel(i, p->out, y.at);
            sum += read_cell(call, OPD_CONV_OUTPUT_GRAD, y);
        }
        element_store(desc->dtype, call->outputs[OPD_BIAS_GRAD], y.channel * desc->strides[0], sum);
    }
}

static opd_status run_conv_grad(const opd_call *call)
{
    if (call->setup->outputs[OPD_INPUT_GRAD])
        write_cells(call, OPD_INPUT_GRAD, input_grad_at);
    else if (call->setup->outputs[OPD_FILTER_GRAD])
        write_cells(call, OPD_FILTER_GRAD, filter_grad_at);
    else
        write_bias_grad(call);
    return OPD_OK;
}

#define FORWARD (OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION)
#define BACKWARD (OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_PASS | OPD_FEATURE_RELU_BEFORE)

const struct entry conv_list[] = {
    {"conv2d", FLOATS, FORWARD, .cell = output_at},
    {"conv3d", FLOATS, FORWARD, .cell = output_at},
    {"conv2d", BYTES, FORWARD | INT8_FEATURES, .cell = int8_output_at, .is_int8 = true},
    {"conv3d", BYTES, FORWARD | INT8_FEATURES, .cell = int8_output_at, .is_int8 = true},
    {"conv2d_transpose", FLOATS, FORWARD, .cell = transposed_output_at},
    {"conv3d_transpose", FLOATS, FORWARD, .cell = transposed_output_at},
    {"deform_conv2d", FLOATS, FORWARD & ~(OPD_FEATURE_RELU_BEFORE | OPD_FEATURE_FULL_BIAS),
     .cell = deformed_output_at},
    {"conv2d_grad", FLOATS, BACKWARD, .execute = run_conv_grad},
    {"conv3d_grad", FLOATS, BACKWARD, .execute = run_conv_grad},
    {0}};
