/* The filter pass. Each thread gets a share of the rows, or of the channels where there are many,
 * and adds into partial sums of its own, laid out [tap][channel]. Those of the same channels are
 * then added in order, and transposed into the output. */
#include "../common/transpose.h"
#include "passes.h"
#include "stage.h"
#include "taps.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define ENV(n, d) (getenv(n) ? atol(getenv(n)) : (d))

enum { MOST_COLUMNS = 128 };

struct filter {
    const struct tap_kernels *kernels;
    const struct stager *stager;
    bool stages_input, stages_gradient, prefetches;
    int64_t channel_parts, row_parts;
    int64_t room; /* For one tap's partial sums. */
    int64_t block_rows, column_parts, block_channels;
    size_t staged_input_bytes;
};

static struct range channels_of(const opd_conv_params *p, int64_t parts, int64_t index)
{
    const struct range lines = split_evenly(p->out_channels / LINE_FLOATS, parts, index);
    return (struct range){lines.begin * LINE_FLOATS,
                          index == parts - 1 ? p->out_channels : lines.end * LINE_FLOATS};
}

static int64_t reach(const opd_conv_params *p, int a, int64_t outputs)
{
    return (outputs - 1) * p->stride[a] + (p->kernel[a] - 1) * p->dilation[a] + 1;
}

opd_status filter_prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    struct filter *f = setup->data = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    f->kernels = ISA_PICK(tap_kernels, setup->backend->isa);
    f->stager = ISA_PICK(stager, setup->backend->isa);
    f->stages_gradient = p->out_channels < f->kernels->lanes;
    f->stages_input = f->stages_gradient || p->out_channels > p->in_channels || p->relu_before;

    const double products =
        (double)(p->batch * p->out_channels * volume(p->out)) * (double)volume(p->kernel);
    const int64_t busy = useful_threads(products, setup->backend->threads);
    f->channel_parts = p->out_channels >= busy * ENV("CP", 192) ? busy : 1;
    f->row_parts = min64(busy / f->channel_parts, p->batch * p->out[OPD_H]);
    f->room =
        (ceil_div(p->out_channels / LINE_FLOATS, f->channel_parts) + 1) * LINE_FLOATS | LINE_FLOATS;
    f->column_parts = ceil_div(p->out[OPD_W], ENV("BC", 128));
    const int64_t columns = ceil_div(p->out[OPD_W], f->column_parts);
    f->block_rows = clamp64(ENV("BP", 100) / columns, 1, p->out[OPD_H]);
    f->prefetches = ENV("PF", 0);
    setup->scratch_bytes =
        (size_t)(f->channel_parts * f->row_parts * volume(p->kernel) * f->room) * sizeof(float);
    const size_t pixel_bytes = (size_t)f->room * sizeof(float);
    if (f->stages_input)
        f->staged_input_bytes = (size_t)(min64(reach(p, OPD_H, f->block_rows), p->in[OPD_H]) *
                                         min64(reach(p, OPD_W, columns), p->in[OPD_W])) *
                                pixel_bytes;
    setup->worker_scratch_bytes =
        f->staged_input_bytes +
        (f->stages_gradient ? (size_t)(f->block_rows * columns) * pixel_bytes : 0);
    snprintf(setup->detail, sizeof setup->detail,
             "%" PRId64 " partial sums of %" PRId64 " part%s of the channels%s", f->row_parts,
             f->channel_parts, f->channel_parts == 1 ? "" : "s",
             f->stages_input ? ", staged input" : "");
    return OPD_OK;
}

/* An image, whose pixel (0, 0) may lie outside its memory if it is staged. */
struct view {
    const float *origin; /* At the task's first channel. */
    ptrdiff_t down, across;
};

struct task {
    const opd_call *call;
    const opd_conv_params *p;
    const struct filter *f;
    struct range channels;
    float *sums;
    char *scratch;
    struct view input, gradient;
    struct range rows, columns; /* The present block's. */
};

static struct view view_of(const struct task *t, int slot, int64_t image)
{
    const opd_desc *desc = t->call->setup->inputs[slot];
    const ptrdiff_t across = desc->dims[1], down = desc->dims[3] * across;
    return (struct view){(const float *)t->call->inputs[slot] + image * desc->dims[2] * down, down,
                         across};
}

static struct view stage(const struct task *t, struct view view, struct range rows,
                         struct range columns, bool is_input)
{
    const struct staging staging = {
        .from = view.origin + rows.begin * view.down + columns.begin * view.across,
        .from_row = view.down,
        .from_column = view.across,
        .rows = range_size(rows),
        .columns = range_size(columns),
        .in_channels = view.across,
        .channels = t->channels,
        .multiplier = t->p->out_channels / view.across,
        .relu = is_input && t->p->relu_before,
        .to = (float *)(t->scratch + (is_input ? 0 : t->f->staged_input_bytes)),
        .to_column = round_up(range_size(t->channels), t->f->kernels->lanes)};
    t->f->stager->run(&staging);
    const ptrdiff_t down = staging.columns * staging.to_column;
    return (struct view){staging.to - rows.begin * down - columns.begin * staging.to_column, down,
                         staging.to_column};
}

/* Those that some outputs read. */
static struct range real_inputs(const opd_conv_params *p, int a, struct range outputs)
{
    const int64_t first = outputs.begin * p->stride[a] - p->pad_before[a],
                  begin = clamp64(first, 0, p->in[a]);
    return (struct range){begin,
                          clamp64(first + reach(p, a, range_size(outputs)), begin, p->in[a])};
}

static struct range real_taps(const opd_conv_params *p, int a, int64_t output)
{
    return range_inside(output * p->stride[a] - p->pad_before[a], p->dilation[a], p->kernel[a],
                        p->in[a]);
}

/* Channels that do not fill a vector get one that overlaps its neighbour, with sums of its own. */
static void run_kernel(const struct task *t, tap_kernel *kernel, struct tap_block b)
{
    const int64_t lanes = t->f->kernels->lanes, channels = max64(range_size(t->channels), lanes);
    b.channels = channels & -lanes;
    kernel(&b);
    if (b.channels == channels)
        return;
    b.input += channels - lanes;
    b.gradient += channels - lanes;
    b.sums += b.channels;
    b.channels = lanes;
    kernel(&b);
}

/* The block's sums for some columns of the filter. Rows whose taps are alike go together. */
static void add_tap_columns(const struct task *t, struct range taps, bool first)
{
    const opd_conv_params *p = t->p;
    const int64_t width = range_size(taps), step = p->stride[OPD_W],
                  tallest = min64(MOST_TAPS / width, MOST_TAP_ROWS);
    const int64_t left =
        t->columns.begin * step + taps.begin * p->dilation[OPD_W] - p->pad_before[OPD_W];
    uint8_t real[MOST_COLUMNS];
    struct tap_block b = {.tap_down = p->dilation[OPD_H] * t->input.down,
                          .tap_across = p->dilation[OPD_W] * t->input.across,
                          .in_down = p->stride[OPD_H] * t->input.down,
                          .in_across = step * t->input.across,
                          .gradient_down = t->gradient.down,
                          .gradient_across = t->gradient.across,
                          .columns = range_size(t->columns),
                          .real = real,
                          .sums_down = p->kernel[OPD_W] * t->f->room,
                          .sums_across = t->f->room};
    b.inner = range_inside(left, step, b.columns, p->in[OPD_W] - (width - 1) * p->dilation[OPD_W]);
    for (int64_t x = b.inner.begin ? 0 : b.inner.end; x < b.columns;
         x = x + 1 == b.inner.begin ? b.inner.end : x + 1) {
        const struct range inside =
            range_inside(left + x * step, p->dilation[OPD_W], width, p->in[OPD_W]);
        real[x] = (uint8_t)((1U << inside.end) - (1U << inside.begin));
    }

    const struct range whole =
        range_inside(-p->pad_before[OPD_H], p->stride[OPD_H], t->rows.end,
                     p->in[OPD_H] - (p->kernel[OPD_H] - 1) * p->dilation[OPD_H]);
    for (int64_t y = t->rows.begin; y < t->rows.end; y += b.rows) {
        const struct range rows = real_taps(p, OPD_H, y);
        b.rows = y >= whole.begin && y < whole.end ? whole.end - y : 1;
        b.gradient =
            t->gradient.origin + y * t->gradient.down + t->columns.begin * t->gradient.across;
        const int64_t top = y * p->stride[OPD_H] - p->pad_before[OPD_H];
        b.gradient_ahead = b.gradient + t->f->block_rows * t->gradient.down;
        b.input_ahead =
            t->input.origin +
            (top + t->f->block_rows * p->stride[OPD_H] + reach(p, OPD_H, 1) - p->stride[OPD_H]) *
                t->input.down +
            left * t->input.across;
        b.input_pace = t->f->kernels->lanes * p->stride[OPD_H] * step;
        for (int64_t row = rows.begin; row < rows.end; row += tallest) {
            b.input =
                t->input.origin + top * t->input.down + row * b.tap_down + left * t->input.across;
            b.sums = t->sums + row * b.sums_down + taps.begin * b.sums_across;
            run_kernel(t,
                       t->f->kernels->by_size[t->f->prefetches && first && row == rows.begin]
                                             [min64(tallest, rows.end - row) - 1][width - 1],
                       b);
        }
    }
}

static void add_block(struct task *t, int64_t image)
{
    const opd_conv_params *p = t->p;
    t->input = view_of(t, OPD_CONV_INPUT, image);
    t->gradient = view_of(t, OPD_CONV_OUTPUT_GRAD, image);
    if (t->f->stages_input)
        t->input = stage(t, t->input, real_inputs(p, OPD_H, t->rows),
                         real_inputs(p, OPD_W, t->columns), true);
    else
        t->input.origin += t->channels.begin;
    if (t->f->stages_gradient)
        t->gradient = stage(t, t->gradient, t->rows, t->columns, false);
    else
        t->gradient.origin += t->channels.begin;
    const int64_t parts = ceil_div(p->kernel[OPD_W], MOST_TAP_COLUMNS);
    for (int64_t i = 0; i < parts; i++)
        add_tap_columns(t, split_evenly(p->kernel[OPD_W], parts, i), i == 0);
}

static float *sums_of(const opd_call *call, int64_t task)
{
    const struct filter *f = call->data;
    const opd_conv_params *p = call->params;
    return (float *)call->scratch + task * volume(p->kernel) * f->room;
}

static void write_gradient(const opd_call *call, int64_t channel_part)
{
    const struct filter *f = call->data;
    const opd_conv_params *p = call->params;
    const struct range channels = channels_of(p, f->channel_parts, channel_part);
    const int64_t taps = volume(p->kernel), count = range_size(channels), lanes = f->kernels->lanes,
                  whole = count & -lanes;
    float *restrict sums = sums_of(call, channel_part * f->row_parts);
    for (int64_t part = 1; part < f->row_parts; part++) {
        const float *restrict more = sums_of(call, channel_part * f->row_parts + part);
        for (int64_t i = 0; i < taps * f->room; i++)
            sums[i] += more[i];
    }
    for (int64_t tap = 0; whole && whole < count && tap < taps; tap++)
        memmove(sums + tap * f->room + count - lanes, sums + tap * f->room + whole,
                (size_t)lanes * sizeof(float));

    float *output = (float *)call->outputs[OPD_FILTER_GRAD] + channels.begin * taps;
    for (int64_t c = 0; p->accumulate && c < count; c++)
        for (int64_t tap = 0; tap < taps; tap++)
            sums[tap * f->room + c] += output[c * taps + tap];
    ISA_PICK(transposer, call->setup->backend->isa)
        ->run(&(struct transposition){count, taps, output, sums, taps, f->room});
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct filter *f = call->data;
    const opd_conv_params *p = call->params;
    struct task t = {call,
                     p,
                     f,
                     channels_of(p, f->channel_parts, task / f->row_parts),
                     sums_of(call, task),
                     .scratch = scratch};
    memset(t.sums, 0, (size_t)(volume(p->kernel) * f->room) * sizeof(float));
    const int64_t height = p->out[OPD_H];
    const struct range share = split_evenly(p->batch * height, f->row_parts, task % f->row_parts);
    for (int64_t row = share.begin; row < share.end; row += range_size(t.rows)) {
        t.rows = (struct range){
            row % height, min64(height, row % height + min64(f->block_rows, share.end - row))};
        for (int64_t i = 0; i < f->column_parts; i++) {
            t.columns = split_evenly(p->out[OPD_W], f->column_parts, i);
            add_block(&t, row / height);
        }
    }
    if (f->row_parts == 1)
        write_gradient(call, task);
}

opd_status filter_execute(const opd_call *call)
{
    const struct filter *f = call->data;
    call->host->parallel_for(call, f->channel_parts * f->row_parts, run_task, call);
    if (f->row_parts > 1)
        write_gradient(call, 0);
    return OPD_OK;
}
