#include "forward.h"

#include "../common/epilogue.h"
#include "grid.h"
#include "micro.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define ENV(n, d) (getenv(n) ? atol(getenv(n)) : (d))

struct forward {
    const struct depthwise_micro *micro;
    const struct epilogue *epilogue;
    struct axis down, across;
    int64_t row_parts, column_parts, channel_parts;
    bool stages_input, stages_output;
    size_t staged_input_bytes;
    struct strip strip;
    int width, pfi, pfo;
    strip_kernel *kernels[MAX_STRIP_WIDTH][2];
};

static opd_status pack_filter(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct forward *f = call->data;
    const int64_t channels = desc->dims[0], lanes = f->micro->lanes;
    const float *from = source;
    float *to = packed;
    for (int64_t next = 0; next < channels; next += lanes) {
        const int64_t first = clamp64(next, 0, channels - lanes);
        for (int64_t y = 0; y < desc->dims[2]; y++)
            for (int64_t x = 0; x < desc->dims[3]; x++)
                for (int64_t c = first; c < first + lanes; c++)
                    *to++ = c < channels ? from[c * desc->strides[0] + y * desc->strides[2] + x * desc->strides[3]] : 0;
    }
    return OPD_OK;
}

static bool as_clamp(const opd_activation_params *activation, struct strip *strip)
{
    const opd_activation kind = activation->kind;
    strip->clamps = kind == OPD_RELU || kind == OPD_RELU6 || kind == OPD_CLIP;
    strip->low = kind == OPD_CLIP ? (float)activation->alpha : 0;
    strip->high = kind == OPD_CLIP ? (float)activation->beta : kind == OPD_RELU6 ? 6 : INFINITY;
    return strip->clamps || kind == OPD_IDENTITY;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    struct forward *f = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    f->micro = ISA_PICK(depthwise_micro, setup->backend->isa);
    f->epilogue = ISA_PICK(epilogue_f32, setup->backend->isa);
    f->down = axis_of(p, OPD_H);
    f->across = axis_of(p, OPD_W);
    const int64_t lanes = f->micro->lanes;
    const bool narrow = p->out_channels < lanes;
    f->stages_input = narrow || setup->features & (OPD_FEATURE_MULTIPLIER | OPD_FEATURE_RELU_BEFORE);
    f->stages_output = !as_clamp(p->activation, &f->strip) || narrow || setup->features & (OPD_FEATURE_FULL_BIAS | OPD_FEATURE_RESIDUAL);
    f->strip.clamps &= !f->stages_output;
    f->strip.taps_down = f->down.taps;
    f->strip.taps_across = f->across.taps;
    f->strip.stride_down = f->down.stride;
    f->strip.stride_across = f->across.stride;
    for (int w = 0; w < MAX_STRIP_WIDTH; w++)
        for (int e = 0; e < 2; e++)
            f->kernels[w][e] = f->micro->pick(f->across.taps, f->across.stride, w + 1, e);
    f->width = (int)ENV("DW", 8);
    f->pfi = (int)ENV("DPI", 0);
    f->pfo = (int)ENV("DPO", 0);
    const int64_t rows = ceil_div(p->out[OPD_H], f->down.out_step), columns = ceil_div(p->out[OPD_W], f->across.out_step);
    f->row_parts = ceil_div(rows, ENV("DR", 8));
    f->column_parts = ceil_div(columns, ENV("DX", 256));
    f->channel_parts = ceil_div(p->out_channels, ENV("DC", 4096));
    const int64_t ch = round_up(ceil_div(p->out_channels, f->channel_parts), 16) + 32;
    f->staged_input_bytes = f->stages_input ? (size_t)(axis_reach(&f->down, ceil_div(rows, f->row_parts)) * axis_reach(&f->across, ceil_div(columns, f->column_parts)) * ch) * sizeof(float) : 0;
    setup->worker_scratch_bytes = f->staged_input_bytes + (f->stages_output ? (size_t)(ceil_div(rows, f->row_parts) * 8 * ch) * sizeof(float) : 0);
    setup->data = f;
    const size_t packed = (size_t)(round_up(p->out_channels, lanes) * volume(p->kernel)) * sizeof(float);
    return setup->host->pack(setup, OPD_CONV_FILTER, "vectors of channels", packed, pack_filter);
}

static struct range channel_block(int64_t channels, int64_t parts, int64_t index)
{
    const struct range lines = split_evenly(channels / MAX_LANES, parts, index);
    return (struct range){lines.begin * MAX_LANES, index == parts - 1 ? channels : lines.end * MAX_LANES};
}

static void compute_block(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct forward *f = call->data;
    const opd_conv_params *p = call->params;
    const struct range channels = channel_block(p->out_channels, f->channel_parts, take_digit(&index, f->channel_parts));
    const struct segment xs = axis_segment(p, OPD_W, &f->across, f->column_parts, take_digit(&index, f->across.phases * f->column_parts));
    const struct segment ys = axis_segment(p, OPD_H, &f->down, f->row_parts, take_digit(&index, f->down.phases * f->row_parts));
    if (!xs.outputs || !ys.outputs)
        return;
    struct strip s = f->strip;
    s.in_column = f->across.in_step * p->in_channels;
    s.in_row = f->down.in_step * p->in[OPD_W] * p->in_channels;
    s.out_column = f->across.out_step * p->out_channels;
    s.out_row = f->down.out_step * p->out[OPD_W] * p->out_channels;
    s.rows = ys.outputs;
    s.real_rows = ys.real;
    s.channels = max64(range_size(channels), f->micro->lanes);
    s.filter = (const float *)call->inputs[OPD_CONV_FILTER] + channels.begin * volume(p->kernel);
    s.bias = call->setup->features & OPD_FEATURE_BIAS ? (const float *)call->inputs[OPD_CONV_BIAS] + channels.begin : NULL;
    const float *input = (const float *)call->inputs[OPD_CONV_INPUT] + ((index * p->in[OPD_H] + ys.in_first) * p->in[OPD_W] + xs.in_first) * p->in_channels;
    float *output = (float *)call->outputs[0] + ((index * p->out[OPD_H] + ys.out_first) * p->out[OPD_W] + xs.out_first) * p->out_channels + channels.begin;
    if (f->stages_input) {
        const struct staging st = {input + ys.real.begin * s.in_row + xs.real.begin * s.in_column, s.in_row, s.in_column, range_size(ys.real), range_size(xs.real), p->in_channels, channels, p->out_channels / p->in_channels, p->relu_before, scratch, round_up(s.channels, f->micro->lanes)};
        f->micro->stage(&st);
        s.in_column = st.to_column;
        s.in_row = st.columns * st.to_column;
        input = st.to - ys.real.begin * s.in_row - xs.real.begin * s.in_column;
    } else {
        input += channels.begin;
        s.pf_in = f->pfi * s.in_row;
    }
    s.pf_out = f->pfo * s.out_row;
    const int64_t strips = ceil_div(xs.outputs, f->width);
    for (int64_t i = 0; i < strips; i++) {
        const struct range columns = split_evenly(xs.outputs, strips, i);
        const int64_t left = columns.begin * s.stride_across, width = range_size(columns);
        s.input = input + left * s.in_column;
        s.output = output + columns.begin * s.out_column;
        s.real_columns = (struct range){xs.real.begin - left, xs.real.end - left};
        const bool padded = s.real_columns.begin > 0 || s.real_columns.end < axis_reach(&f->across, width);
        f->kernels[width - 1][padded](&s);
    }
}

static opd_status execute(const opd_call *call)
{
    const struct forward *f = call->data;
    const opd_conv_params *p = call->params;
    call->host->parallel_for(call, p->batch * f->down.phases * f->row_parts * f->across.phases * f->column_parts * f->channel_parts, compute_block, call);
    return OPD_OK;
}

const opd_kernel forward_kernel = {.size = sizeof(opd_kernel),
                                   .op = "depthwise_conv2d",
                                   .name = "strips",
                                   .layout = OPD_NHWC,
                                   .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION,
                                   .keeps_nan = true,
                                   .prepare = prepare,
                                   .execute = execute};
