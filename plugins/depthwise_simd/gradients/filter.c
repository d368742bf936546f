/* The filter pass. Each thread gets a share of the rows, or of the channels where there are many,
 * and adds into partial sums of its own, laid out [tap][channel]. Those of the same channels are
 * then added in order, and transposed into the output. */
#include "../../common/finite.h"
#include "../../common/loops/shorts.h"
#include "../../common/loops/transpose.h"
#include "../passes.h"
#include "../sweep/grid.h"
#include "../sweep/stage.h"
#include "taps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /* The kernels pass over a block once for each vector, so its lines have to stay in the
     * first-level cache. Larger filters do more for each line, and gain more from long rows. */
    BLOCK_PIXELS = 60,
    SMALL_FILTER_COLUMNS = 32,
    MOST_COLUMNS = 64,
    /* From this many channels a thread, merging partial sums costs more than sharing pixels. */
    OWN_CHANNELS = 192,
};

/* Some neighbouring columns of the filter. */
struct tap_group {
    struct range taps;
    int fresh, tallest;
    tap_kernel *kernels[MOST_TAP_ROWS][2]; /* By rows less one, and whether it is careful. */
};

struct filter {
    struct axis across;
    int64_t group_count;
    struct tap_group *groups;
    const struct tap_kernels *kernels;
    const struct stager *stager;
    bool stages_input, stages_gradient, is_distant;
    int64_t channel_parts, row_parts;
    int64_t room; /* For one tap's partial sums. */
    int64_t block_rows, column_parts;
    size_t staged_input_bytes;
    /* A long task goes in stretches of this many rows, and sets the sums of each aside in doubles.
     * For a short one it is 0. */
    int64_t stretch;
    size_t totals_at; /* Where a worker's scratch has those doubles. */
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

static void choose_kernels(struct filter *f)
{
    for (int64_t i = 0; i < f->group_count; i++) {
        struct tap_group *g = &f->groups[i];
        g->taps = split_evenly(f->across.taps, f->group_count, i);
        const int columns = (int)range_size(g->taps);
        g->fresh = f->across.stride <= 2 ? (int)min64(f->across.stride, columns) : columns;
        for (int rows = 1; rows <= MOST_TAP_ROWS; rows++) {
            for (int careful = 0; careful < 2; careful++)
                g->kernels[rows - 1][careful] =
                    f->kernels->pick((struct tap_shape){rows, columns, g->fresh, careful});
            g->tallest = g->kernels[rows - 1][0] ? rows : g->tallest;
        }
    }
}

static void cut_up(struct filter *f, const opd_conv_params *p, const opd_backend *backend)
{
    const struct blocking b = blocking_of(backend);
    const double products =
        (double)(p->batch * p->out_channels * volume(p->out)) * (double)volume(p->kernel);
    const int64_t busy = useful_threads(products, backend->threads),
                  rows = p->batch * p->out[OPD_H];
    const bool by_channels = p->out_channels >= busy * (rows < busy ? LINE_FLOATS : OWN_CHANNELS);
    f->channel_parts = by_channels ? busy : 1;
    f->row_parts = by_channels ? 1 : min64(busy, rows);
    /* An odd number of lines keeps the taps' sums from crowding into a few of the cache's sets. */
    f->room =
        (ceil_div(p->out_channels / LINE_FLOATS, f->channel_parts) + 1) * LINE_FLOATS | LINE_FLOATS;

    const int64_t floats = p->batch * p->in_channels * volume(p->in);
    f->is_distant = is_distant(&b, floats);
    /* For large tensors, shorter blocks keep the prefetches nearer to the order of memory. They
     * also suit a large filter whose lines crowd each other out. */
    const bool shorter =
        floats > floats_in(b.l3) / 4 || (is_crowded(p, &f->across, false) && p->kernel[OPD_W] > 3);
    /* Where a vector is a whole line, no line is read twice, and a block need only stay in L2. */
    const bool has_lines = b.lanes == LINE_FLOATS && !f->stages_input && p->kernel[OPD_W] <= 3;
    const int64_t widest = p->kernel[OPD_W] > 3 || has_lines         ? MOST_COLUMNS
                           : f->stages_input || p->stride[OPD_W] > 1 ? SMALL_FILTER_COLUMNS / 2
                                                                     : SMALL_FILTER_COLUMNS;
    const int64_t pixels = BLOCK_PIXELS * f->across.phases *
                           (has_lines && p->out[OPD_W] > 16 ? 4 : 1) / (shorter ? 2 : 1);
    f->column_parts = ceil_div(p->out[OPD_W], widest);
    f->block_rows = clamp64(pixels / ceil_div(p->out[OPD_W], f->column_parts), 1,
                            min64(p->out[OPD_H], BLOCK_PIXELS));
}

/* A long sum is cut into stretches, which bounds the rounding error that a float gathers. */
static void plan_stretches(struct filter *f, opd_setup *setup)
{
    enum { PIXELS_WORTH_A_STRETCH = 2048, FEWEST_STRETCHES = 4 };
    const opd_conv_params *p = setup->params;
    const int64_t rows = ceil_div(p->batch * p->out[OPD_H], f->row_parts) * f->column_parts;
    const int64_t most = MOST_ADDITIONS / 4 / min64(f->across.phases, MOST_COLUMNS);
    const int64_t least = PIXELS_WORTH_A_STRETCH * f->column_parts / p->out[OPD_W];
    const int64_t stretch = min64(max64(ceil_div(rows, FEWEST_STRETCHES), least), most);
    f->stretch = rows > stretch ? stretch : 0;
    f->totals_at = setup->worker_scratch_bytes;
    setup->worker_scratch_bytes += (size_t)(volume(p->kernel) * f->room) * sizeof(double);
}

opd_status filter_prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    struct filter *f = setup->data = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    f->kernels = ISA_PICK(tap_kernels, setup->backend->isa);
    f->across = axis_of(p, OPD_W);
    f->group_count = ceil_div(f->across.taps, MOST_TAP_COLUMNS);
    f->groups = setup->host->plan_allocate(setup, (size_t)f->group_count * sizeof *f->groups);
    if (!f->groups)
        return OPD_OUT_OF_MEMORY;
    choose_kernels(f);
    f->stager = ISA_PICK(stager, setup->backend->isa);
    const bool has_few = p->out_channels < f->kernels->lanes;
    f->stages_gradient = has_few || is_bf16(setup->inputs[OPD_CONV_OUTPUT_GRAD]);
    f->stages_input = has_few || is_bf16(setup->inputs[OPD_CONV_INPUT]) ||
                      p->out_channels > p->in_channels || p->relu_before;

    cut_up(f, p, setup->backend);
    const int64_t columns = ceil_div(p->out[OPD_W], f->column_parts);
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
    plan_stretches(f, setup);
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
    bool is_careful;            /* A value was not finite, so the careful kernels do the rest. */
};

static struct view view_of(const struct task *t, int slot, int64_t image)
{
    const opd_desc *desc = t->call->setup->inputs[slot];
    const ptrdiff_t across = desc->dims[1], down = desc->dims[3] * across;
    const int64_t bytes = image * desc->dims[2] * down * opd_element_bytes(desc->dtype);
    return (struct view){(const float *)((const char *)t->call->inputs[slot] + bytes), down,
                         across};
}

static struct view stage(const struct task *t, struct view view, struct range rows,
                         struct range columns, bool is_input)
{
    const opd_desc *desc = t->call->setup->inputs[is_input ? OPD_CONV_INPUT : OPD_CONV_OUTPUT_GRAD];
    const int64_t first = rows.begin * view.down + columns.begin * view.across;
    const struct staging staging = {
        .from = (const char *)view.origin + first * opd_element_bytes(desc->dtype),
        .is_short = is_bf16(desc),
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

/* The inputs along axis `a` that these outputs read, leaving out the padding. */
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

/* Adds the channels from `first` on. Those that do not fill a vector get one that overlaps its
 * neighbour, with sums of its own. Returns where the kernel stopped early, or -1 if it finished. */
static int64_t run_kernel(const struct task *t, tap_kernel *kernel, struct tap_block b,
                          int64_t first)
{
    const int64_t lanes = t->f->kernels->lanes, channels = max64(range_size(t->channels), lanes);
    const int64_t whole = channels & -lanes;
    b.channels = (struct range){first, whole};
    const int64_t stop = kernel(&b);
    if (stop < whole || whole == channels)
        return stop < whole ? stop : -1;
    b.input += channels - lanes;
    b.gradient += channels - lanes;
    b.sums += whole;
    b.channels = (struct range){0, lanes};
    return kernel(&b) < lanes ? whole : -1;
}

/* The filter's columns that have a term at step `j`, given the fresh ones that are real there. */
static unsigned terms_at(int64_t j, unsigned real, int fresh, int64_t window, int64_t outputs)
{
    unsigned terms = 0;
    for (int64_t age = max64(0, j - outputs + 1); age <= min64(j, window - 1); age++)
        terms |= real << age * fresh;
    return terms & (HAS_OUTPUT - 1);
}

/* Fills `real` with a byte for each step of a row, as tap_block describes, and points the block at
 * it. `left` is the first step's first column. */
static void mark_steps(struct tap_block *b, const struct task *t, const struct tap_group *g,
                       int64_t left, int64_t outputs, uint8_t *real)
{
    const struct axis *axis = &t->f->across;
    const int64_t step = axis->stride * axis->in_step, width = t->p->in[OPD_W];
    const int64_t window =
        tap_window((struct tap_shape){.columns = (int)range_size(g->taps), .fresh = g->fresh});
    const int64_t steps = range_inside(left, step, outputs + window - 1, width).end;
    struct range inner =
        range_inside(left, step, min64(outputs, steps), width - (g->fresh - 1) * axis->in_step);
    if (t->is_careful)
        inner.begin = min64(max64(inner.begin, window - 1), inner.end);
    inner.end -= range_size(inner) % window;
    b->real = real;
    b->inner_begin = real + inner.begin;
    b->inner_end = real + inner.end;
    b->end = real + steps;
    /* Columns past the last output's reach may not have been staged. */
    const int64_t limit = min64(
        width,
        left + (axis_reach(axis, outputs) - axis->taps + range_size(g->taps) - 1) * axis->in_step +
            1);
    for (int64_t j = inner.begin ? 0 : inner.end; j < steps;
         j = j + 1 == inner.begin ? inner.end : j + 1) {
        const struct range inside = range_inside(left + j * step, axis->in_step, g->fresh, limit);
        const unsigned fresh = (1U << inside.end) - (1U << inside.begin);
        real[j] =
            (uint8_t)((t->is_careful ? terms_at(j, fresh, g->fresh, window, outputs) : fresh) |
                      (j < outputs ? HAS_OUTPUT : 0));
    }
}

/* The sums of a group of taps over one phase of the block's columns, from column `first`. Rows
 * whose taps are alike go together. */
static void add_phase(struct task *t, const struct tap_group *g, int64_t first)
{
    const opd_conv_params *p = t->p;
    const struct filter *f = t->f;
    const int64_t left =
        first * p->stride[OPD_W] + g->taps.begin * p->dilation[OPD_W] - p->pad_before[OPD_W];
    uint8_t real[MOST_COLUMNS + MOST_TAP_COLUMNS];
    struct tap_block b = {.tap_down = p->dilation[OPD_H] * t->input.down,
                          .tap_across = f->across.in_step * t->input.across,
                          .in_down = p->stride[OPD_H] * t->input.down,
                          .in_across = f->across.stride * f->across.in_step * t->input.across,
                          .gradient_down = t->gradient.down,
                          .gradient_across = f->across.out_step * t->gradient.across,
                          .sums_down = p->kernel[OPD_W] * f->room,
                          .sums_across = f->room,
                          .is_distant = f->is_distant};
    b.next_input = f->block_rows * b.in_down;
    b.next_gradient = f->block_rows * b.gradient_down;
    const int64_t outputs = ceil_div(t->columns.end - first, f->across.out_step);
    mark_steps(&b, t, g, left, outputs, real);

    const struct range whole = range_inside(-p->pad_before[OPD_H], p->stride[OPD_H], t->rows.end,
                                            p->in[OPD_H] - reach(p, OPD_H, 1) + 1);
    for (int64_t y = t->rows.begin; y < t->rows.end; y += b.rows) {
        const struct range rows = real_taps(p, OPD_H, y);
        const float *top = t->input.origin +
                           (y * p->stride[OPD_H] - p->pad_before[OPD_H]) * t->input.down +
                           left * t->input.across;
        b.rows = y >= whole.begin && y < whole.end ? whole.end - y : 1;
        b.gradient = t->gradient.origin + y * t->gradient.down + first * t->gradient.across;
        for (int64_t row = rows.begin; row < rows.end; row += g->tallest) {
            b.input = top + row * b.tap_down;
            b.sums = t->sums + row * b.sums_down + g->taps.begin * b.sums_across;
            tap_kernel *const *kernels = g->kernels[min64(g->tallest, rows.end - row) - 1];
            for (int64_t c = 0; (c = run_kernel(t, kernels[t->is_careful], b, c)) >= 0;) {
                t->is_careful = true;
                mark_steps(&b, t, g, left, outputs, real);
            }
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
    for (int64_t phase = 0; phase < min64(t->f->across.phases, range_size(t->columns)); phase++)
        for (int64_t i = 0; i < t->f->group_count; i++)
            add_phase(t, &t->f->groups[i], t->columns.begin + phase);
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

/* Sums a stretch of rows. They count through the task's `share` once for each part of the
 * columns. */
static void sum_stretch(struct task *t, struct range share, struct range stretch)
{
    const struct filter *f = t->f;
    const int64_t height = t->p->out[OPD_H];
    memset(t->sums, 0, (size_t)(volume(t->p->kernel) * f->room) * sizeof *t->sums);
    for (int64_t at = stretch.begin; at < stretch.end; at += range_size(t->rows)) {
        const int64_t row = share.begin + at % range_size(share);
        const int64_t most = min64(f->block_rows, min64(share.end - row, stretch.end - at));
        t->columns = split_evenly(t->p->out[OPD_W], f->column_parts, at / range_size(share));
        t->rows = (struct range){row % height, min64(height, row % height + most)};
        add_block(t, row / height);
    }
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
    const struct range share =
        split_evenly(p->batch * p->out[OPD_H], f->row_parts, task % f->row_parts);
    const int64_t rows = range_size(share) * f->column_parts, step = f->stretch ? f->stretch : rows;
    const int64_t count = volume(p->kernel) * f->room;
    double *totals = f->stretch ? (double *)(t.scratch + f->totals_at) : NULL;
    for (int64_t first = 0; first < rows; first += step) {
        sum_stretch(&t, share, (struct range){first, min64(rows, first + step)});
        for (int64_t i = 0; totals && i < count; i++)
            totals[i] = first ? totals[i] + t.sums[i] : t.sums[i];
    }
    for (int64_t i = 0; totals && i < count; i++)
        t.sums[i] = (float)totals[i];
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
