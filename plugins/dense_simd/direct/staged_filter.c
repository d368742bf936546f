#include "staged_filter.h"

#include "../../common/loops/shorts.h"
#include "../kernels.h"

#include <inttypes.h>
#include <stdio.h>

double rounded_cycles(const struct staged_filter *d, double rows, double units)
{
    const struct layer *l = &d->sums.layer;
    const double vectors = (double)d->sums.panels.width / l->blocking.lanes;
    return format_cycles(l, rows, vectors, units) *
           (d->sums.panels.widest == l->blocking.lanes && !turns_input(l)
                ? l->costs[COST_ONE_VECTOR]
                : 1);
}

static double chunk_cycles(const struct staged_filter *d)
{
    const struct layer *l = &d->sums.layer;
    const double units = (double)d->units, taps = (double)l->taps, ins = (double)l->group_in;
    const double width = (double)d->sums.panels.width, vectors = width / l->blocking.lanes;
    const double inputs = taps * units * input_stagings(d);
    if (is_guarded(l->format)) {
        /* Its tile never pairs. Staging a vector of units takes two passes over two of floats. */
        const double unit = fmax(0.5, l->format->cycles.unit), FINISH = 14, VECTOR = 14;
        return taps * ins * vectors * (unit * units + FINISH) +
               VECTOR * (inputs * ceil(ins / l->blocking.lanes) + units * vectors);
    }
    const double TAP_PIXEL = 8; /* To list a pixel for a tap, and to start on its channels. */
    return taps * rounded_cycles(d, ins, units) + TAP_PIXEL * 2 * inputs +
           STAGING_ACROSS * ((1 + turns_input(l)) * staging_cycles(l, inputs, ins) +
                             staging_cycles(l, units, width));
}

/* With what it takes to read and write all the sums for each chunk. */
static double elapsed(const struct partials *sums, double cycles)
{
    const struct layer *l = &sums->layer;
    const double bytes = (double)partials_floats(sums) * sizeof(float);
    const double trips =
        bytes > (double)(l->blocking.l2 * sums->split.shares) ? (double)sums->chunks : 0;
    return (cycles + trips * 2 * bytes / l->costs[COST_L3_BYTES]) *
           makespan(sums->split, l->threads);
}

static void choose_flat(struct staged_filter *d)
{
    d->flat = flat_filter_plan(&d->sums.layer);
    if (d->flat.sums.chunks &&
        elapsed(&d->flat.sums, d->flat.cycles) < elapsed(&d->sums, d->cycles))
        d->cycles = d->flat.cycles;
    else
        d->flat.sums.chunks = 0;
}

static void plan(struct staged_filter *d, const opd_setup *setup)
{
    struct partials *sums = &d->sums;
    sums->layer = layer_of(setup);
    sums->panels = panels_of(&sums->layer);
    const struct format *format = sums->layer.format;
    d->pixels = sums->layer.p.batch * volume(sums->layer.p.out);
    sums->chunks = ceil_div(d->pixels, is_guarded(format) ? GUARDED_CHUNK : ROUNDED_CHUNK);
    partials_split(sums);
    sums->chunks = min64(round_up(sums->chunks, sums->split.blocks), d->pixels);
    d->units = round_up(format_units(format, ceil_div(d->pixels, sums->chunks)),
                        is_guarded(format) ? ACROSS_STEP : 1);
    d->cycles = (double)sums->chunks * chunk_cycles(d);
    d->boxes = (struct boxes){0};
    choose_boxes(d);
    choose_flat(d);
}

opd_status staged_filter_query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    layer_settle_layouts(setup, false);
    keep_bf16(setup,
              method_of(setup)->type == IN_BF16 ? 1 << OPD_CONV_INPUT | 1 << OPD_CONV_OUTPUT_GRAD
                                                : 0,
              false);
    struct staged_filter d;
    plan(&d, setup);
    const struct layer *l = &d.sums.layer;
    const int most = is_guarded(l->format) ? 1 << 12 : 1 << 13; /* A chunk of both fits in 8 MB. */
    if (max64(p->in_channels, p->out_channels) > most)
        return setup->host->fail(OPD_DECLINED, "takes up to %d channels", most);
    format_weigh(setup, l->format);
    layer_weigh_lanes(l, setup);
    const double floats = (double)partials_floats(&d.sums);
    const double cycles = d.cycles + packing_cycles(&l->blocking, floats, floats);
    setup->cost = nanoseconds(
        cycles * makespan((d.flat.sums.chunks ? &d.flat.sums : &d.sums)->split, l->threads));
    return OPD_OK;
}

/* Returns the bytes of a worker's scratch. With NULL, it only counts them. */
static size_t lay_out(const struct staged_filter *d, struct chunk *chunk, float *scratch)
{
    const struct layer *l = &d->sums.layer;
    const bool has_boxes = d->boxes.chunks;
    const int64_t depth =
        has_boxes ? MOST_UNITS : d->units + (is_guarded(l->format) ? ACROSS_HEAD : 0);
    const int64_t input = depth * round_up(d->sums.panels.width, BAND);
    const int64_t plain = input + max64(depth * round_up(l->group_in, BAND),
                                        has_boxes ? (LARGEST_PATCH + 1) * BAND : 0);
    const int64_t rows = max64(l->group_in, boxed_rows(d));
    const int64_t lists =
        plain + (is_guarded(l->format) ? 2 * d->units * d->sums.panels.widest : 0);
    if (scratch) {
        chunk->grads = scratch;
        chunk->input = scratch + input;
        chunk->plain_grads = scratch + plain;
        chunk->out_at = (ptrdiff_t *)(scratch + lists);
        chunk->channels = chunk->out_at + rows;
    }
    return (size_t)lists * sizeof(float) + 2 * (size_t)rows * sizeof(ptrdiff_t);
}

opd_status staged_filter_prepare(opd_setup *setup)
{
    struct staged_filter *d = setup->data = setup->host->plan_allocate(setup, sizeof *d);
    if (!d)
        return OPD_OUT_OF_MEMORY;
    plan(d, setup);
    struct partials *sums = &d->sums;
    const int64_t channels = sums->layer.group_in;
    TRY(panels_list(&sums->panels, &sums->layer, setup));
    d->in_at = setup->host->plan_allocate(setup, (size_t)channels * sizeof *d->in_at);
    if (!d->in_at)
        return OPD_OUT_OF_MEMORY;
    for (int64_t c = 0; c < channels; c++)
        d->in_at[c] =
            turns_input(&sums->layer) ? c * d->units : c / BAND * BAND * d->units + c % BAND;
    for (int64_t i = 0; i < MOST_UNITS; i++)
        d->steps[i] = (struct span){i * BAND, i};
    setup->worker_scratch_bytes = lay_out(d, NULL, NULL);
    setup->scratch_bytes = partials_bytes(sums);
    if (d->flat.sums.chunks) {
        sums = &d->flat.sums;
        TRY(panels_list(&sums->panels, &sums->layer, setup));
        setup->scratch_bytes = max_size(setup->scratch_bytes, partials_bytes(sums));
        setup->worker_scratch_bytes =
            max_size(setup->worker_scratch_bytes, flat_filter_worker_bytes(&d->flat));
    }
    const int64_t *box = d->boxes.sides;
    const int length = snprintf(setup->detail, sizeof setup->detail,
                                "%s, %" PRId64 " x %" PRId64 " tasks, chunks of ",
                                sums->layer.format->name, sums->split.blocks, sums->split.shares);
    char *rest = setup->detail + length;
    const size_t room = sizeof setup->detail - (size_t)length;
    if (d->boxes.chunks)
        snprintf(rest, room, "two boxes of %" PRId64 "x%" PRId64 " pixels", box[OPD_H], box[OPD_W]);
    else if (d->flat.sums.chunks)
        snprintf(rest, room, "%" PRId64 " pairs along a line", d->flat.units);
    else
        snprintf(rest, room, "%" PRId64 " pairs of pixels", d->units);
    return d->boxes.chunks ? prepare_boxes(d, setup) : OPD_OK;
}

void list_pixels(const struct chunk *chunk, const int64_t *tap, ptrdiff_t *at)
{
    const struct staged_filter *d = chunk->call->data;
    const struct layer *l = &d->sums.layer;
    const struct range pixels = chunk->pixels;
    const opd_conv_params *p = &l->p;
    const struct strides *strides = tap ? &l->in : &l->out;
    for (int64_t i = range_size(pixels); i < 2 * d->units; i++)
        at[i] = ZERO_ROW;
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
        int64_t position[OPD_AXES];
        unravel(pixel, p->out, position);
        const int64_t count = min64(pixels.end - pixel, p->out[OPD_W] - position[OPD_W]);
        const int64_t *size = tap ? p->in : p->out, step = tap ? p->stride[OPD_W] : 1;
        ptrdiff_t row = pixel / volume(p->out) * strides->image;
        for (int a = 0; a < OPD_AXES; a++) {
            if (tap)
                position[a] =
                    position[a] * p->stride[a] + tap[a] * p->dilation[a] - p->pad_before[a];
            if (a < OPD_W && row != ZERO_ROW)
                row = position[a] >= 0 && position[a] < size[a]
                          ? row + position[a] * strides->axis[a]
                          : ZERO_ROW;
        }
        for (int64_t i = 0, x = position[OPD_W]; i < count; i++, x += step)
            *at++ = row != ZERO_ROW && x >= 0 && x < size[OPD_W] ? row + x * strides->axis[OPD_W]
                                                                 : ZERO_ROW;
        pixel += count;
    }
}

static void add_by_taps(struct chunk *chunk)
{
    /* Once a guard has refused much of a chunk, so many go straight to f32. */
    enum { RESTING_CHUNKS = 7 };
    const double MUCH = 0.3;
    const struct staged_filter *d = chunk->call->data;
    const struct partials *sums = &d->sums;
    const struct range chunks = split_evenly(sums->chunks, sums->split.blocks, chunk->part);
    for (int64_t i = chunks.begin, next_try = i; i < chunks.end; i++) {
        chunk->pixels = split_evenly(d->pixels, sums->chunks, i);
        chunk->adds = i > chunks.begin;
        if (!is_guarded(sums->layer.format))
            add_rounded_chunk(chunk);
        else if (add_guarded_chunk(chunk, i >= next_try) > MUCH && i >= next_try)
            next_try = i + 1 + RESTING_CHUNKS;
    }
}

static void run_task(const opd_call *call, int64_t index, void *scratch,
                     void add_chunks(struct chunk *))
{
    const struct staged_filter *d = call->data;
    const struct partials *sums = &d->sums;
    struct chunk chunk = {call, .part = take_digit(&index, sums->split.blocks)};
    chunk.share = split_evenly(sums->panels.count, sums->split.shares, index);
    lay_out(d, &chunk, scratch);
    format_enter(sums->layer.format);
    add_chunks(&chunk);
    format_leave(sums->layer.format);
    const struct range channels = {0, sums->layer.group_in};
    for (int64_t i = chunk.share.begin; i < chunk.share.end && sums->split.blocks == 1; i++)
        partials_emit(call, sums, partials_block(call, sums, 0, &sums->panels.at[i], channels));
}

static void run_in_boxes(const void *call, int64_t index, void *scratch)
{
    run_task(call, index, scratch, add_boxes);
}

static void run_by_taps(const void *call, int64_t index, void *scratch)
{
    run_task(call, index, scratch, add_by_taps);
}

/* Finite totals show that the boxes have met only finite operands. */
opd_status staged_filter_execute(const opd_call *call)
{
    const struct staged_filter *d = call->data;
    if (d->flat.sums.chunks && flat_filter_run(call))
        return OPD_OK;
    if (d->boxes.chunks)
        partials_run(call, &d->sums, run_in_boxes);
    if (!d->boxes.chunks || !partials_are_finite(call, &d->sums))
        partials_run(call, &d->sums, run_by_taps);
    return OPD_OK;
}
