/* The filter pass in bf16. Its sums run over pixels, so each two pixels of a chunk make a unit:
 *
 *     grads[panel][unit][column]      once for the chunk
 *     input[band][unit][channel]      for each tap, with zeros where it falls on padding
 *
 * A tile's rows are input channels, and its steps the units. A format that adds several units at a
 * step gets each band turned, as [channel][unit]. If a gradient that is not finite would
 * meet those zeros, the gradients are rounded again for that tap, with zeros in the same places. */
#include "../../common/finite.h"
#include "../../common/loops/transpose.h"
#include "../kernels.h"
#include "../product/partial.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_CHUNK = 192,       /* Pixels. A panel of their units takes 24 KB, and fits L1. */
    BAND = LINE_FLOATS,     /* The channels that lie together. */
    MOST_CHANNELS = 1 << 13 /* Of input or output. A chunk of both takes 6 MB. */
};

struct bf16_filter {
    struct partials sums;
    int64_t pixels, units; /* Zeros fill each chunk up to that many units. */
    ptrdiff_t *in_at;      /* By input channel. */
    struct span steps[MOST_CHUNK / 2];
};

static bool turns_input(const struct layer *l)
{
    return l->format->step > 1;
}

static void plan(struct bf16_filter *d, const opd_setup *setup)
{
    struct partials *sums = &d->sums;
    sums->layer = layer_of(setup);
    sums->panels = panels_of(&sums->layer);
    d->pixels = sums->layer.p.batch * volume(sums->layer.p.out);
    sums->chunks = ceil_div(d->pixels, MOST_CHUNK);
    partials_split(sums);
    sums->chunks = min64(round_up(sums->chunks, sums->split.blocks), d->pixels);
    d->units = format_units(sums->layer.format, ceil_div(d->pixels, sums->chunks));
}

opd_status bf16_filter_query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    if (max64(p->in_channels, p->out_channels) > MOST_CHANNELS)
        return setup->host->fail(OPD_DECLINED, "takes up to %d channels", MOST_CHANNELS);
    layer_settle_layouts(setup, false);
    struct bf16_filter d;
    plan(&d, setup);
    const struct layer *l = &d.sums.layer;
    const struct blocking *b = &l->blocking;
    bf16_weigh(setup);
    const double ACROSS = 2; /* Across rows it takes a shuffle more, and reads with a stride. */
    const double units = (double)d.units, width = (double)d.sums.panels.width;
    const double chunk =
        (double)l->taps *
            (format_cycles(l, (double)l->group_in, width / b->lanes, units) +
             ACROSS * (1 + turns_input(l)) *
                 staging_cycles(l, units * (double)d.sums.split.shares, (double)l->group_in)) +
        ACROSS * staging_cycles(l, units, width);
    const double floats = (double)partials_floats(&d.sums);
    setup->cost = nanoseconds(((double)d.sums.chunks * chunk + packing_cycles(b, floats, floats)) *
                              makespan(d.sums.split, l->threads));
    return OPD_OK;
}

opd_status bf16_filter_prepare(opd_setup *setup)
{
    struct bf16_filter *d = setup->data = setup->host->plan_allocate(setup, sizeof *d);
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
    for (int64_t i = 0; i < d->units; i++)
        d->steps[i] = (struct span){i * BAND, i};
    setup->worker_scratch_bytes =
        (size_t)(d->units * (sums->panels.width + round_up(channels, BAND))) * sizeof(float) +
        (size_t)channels * sizeof(ptrdiff_t);
    setup->scratch_bytes = (size_t)(sums->split.blocks * partials_floats(sums)) * sizeof(float);
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %" PRId64 " x %" PRId64 " tasks, chunks of %" PRId64 " pairs of pixels",
             sums->layer.format->name, sums->split.blocks, sums->split.shares, d->units);
    return OPD_OK;
}

struct task {
    const opd_call *call;
    int64_t part;
    struct range share, pixels;
    float *grads, *input;
    ptrdiff_t *out_at;
};

/* For each of the chunk's pixels, where that tap reads the input; or with NULL, its gradient. */
static void list_pixels(const struct layer *l, struct range pixels, const int64_t *tap,
                        ptrdiff_t *at)
{
    const opd_conv_params *p = &l->p;
    const struct strides *strides = tap ? &l->in : &l->out;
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

static void round_grads(const struct task *t, const ptrdiff_t *at)
{
    const struct bf16_filter *d = t->call->data;
    const float *grads = t->call->inputs[OPD_CONV_OUTPUT_GRAD];
    for (int64_t i = t->share.begin; i < t->share.end; i++) {
        const struct panel *panel = &d->sums.panels.at[i];
        const struct format *format = d->sums.layer.format;
        float *to = t->grads + panel->before * d->units;
        format->round_across((struct rows){2 * d->units, panel->columns, grads + panel->first, at},
                             to, panel->width);
        if (format->arrange)
            format->arrange(to, d->units, panel->width);
    }
}

static bool is_finite_on_padding(const struct task *t, const ptrdiff_t *grad_at,
                                 const ptrdiff_t *in_at)
{
    const float ROUNDS_TO_INFINITY = 0x1.ffp127F;
    const struct bf16_filter *d = t->call->data;
    const struct range columns = panels_columns(&d->sums.panels, t->share);
    const float *grads = (const float *)t->call->inputs[OPD_CONV_OUTPUT_GRAD] + columns.begin;
    for (int64_t i = 0; i < range_size(t->pixels); i++)
        if (in_at[i] == ZERO_ROW &&
            !all_below(grads + grad_at[i], range_size(columns), ROUNDS_TO_INFINITY))
            return false;
    return true;
}

static void round_input(const struct task *t, const ptrdiff_t *at)
{
    const struct bf16_filter *d = t->call->data;
    const struct layer *l = &d->sums.layer;
    const float *input = t->call->inputs[OPD_CONV_INPUT];
    _Alignas(64) float band[MOST_CHUNK / 2 * BAND];
    for (int64_t c = 0; c < l->group_in; c += BAND) {
        const struct rows rows = {2 * d->units, min64(BAND, l->group_in - c), input + c, at};
        float *to = t->input + c * d->units;
        l->format->round_across(rows, turns_input(l) ? band : to, BAND);
        if (turns_input(l))
            ISA_PICK(transposer, l->isa)
                ->run(&(struct transposition){rows.length, d->units, to, band, d->units, BAND});
    }
}

/* `at` has where the tap reads the input. */
static void add_tap(const struct task *t, int64_t tap, const ptrdiff_t *at, bool adds)
{
    const struct bf16_filter *d = t->call->data;
    const struct layer *l = &d->sums.layer;
    const struct run all = {.depth = (int32_t)d->units};
    round_input(t, at);
    struct product p = {l->group_in,
                        .in = t->input,
                        .in_at = d->in_at,
                        .out_at = t->out_at,
                        .count = turns_input(l) ? 1 : d->units,
                        .runs = turns_input(l) ? &all : NULL,
                        .steps = turns_input(l) ? NULL : d->steps,
                        .fusion.addend_weight = 1,
                        .pitch = d->units};
    for (int64_t i = t->share.begin; i < t->share.end; i++) {
        const struct panel *panel = &d->sums.panels.at[i];
        const struct filter_block sums =
            partials_block(t->call, &d->sums, t->part, panel, (struct range){0, l->group_in});
        for (int64_t c = 0; p.columns != panel->width && c < l->group_in; c++)
            t->out_at[c] = c * panel->width;
        p.columns = panel->width;
        p.weights = t->grads + panel->before * d->units;
        p.out = sums.memory + tap * sums.tap_stride;
        p.fusion.addend = adds ? p.out : NULL;
        l->format->multiply(&p);
    }
}

static void add_chunk(const struct task *t, bool adds)
{
    const struct bf16_filter *d = t->call->data;
    const struct layer *l = &d->sums.layer;
    ptrdiff_t grad_at[MOST_CHUNK] = {0}, in_at[MOST_CHUNK] = {0}, masked_at[MOST_CHUNK];
    for (int64_t i = range_size(t->pixels); i < 2 * d->units; i++)
        grad_at[i] = in_at[i] = ZERO_ROW;
    list_pixels(l, t->pixels, NULL, grad_at);
    bool has_all_grads = false;
    for (int64_t tap = 0; tap < l->taps; tap++) {
        int64_t position[OPD_AXES];
        unravel(tap, l->p.kernel, position);
        list_pixels(l, t->pixels, position, in_at);
        const bool masks = !is_finite_on_padding(t, grad_at, in_at);
        for (int64_t i = 0; masks && i < 2 * d->units; i++)
            masked_at[i] = in_at[i] == ZERO_ROW ? ZERO_ROW : grad_at[i];
        if (masks || !has_all_grads)
            round_grads(t, masks ? masked_at : grad_at);
        has_all_grads = !masks;
        add_tap(t, tap, in_at, adds);
    }
}

static void run_task(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct bf16_filter *d = call->data;
    const struct partials *sums = &d->sums;
    const struct range channels = {0, sums->layer.group_in};
    struct task t = {call, take_digit(&index, sums->split.blocks), .grads = scratch};
    t.share = split_evenly(sums->panels.count, sums->split.shares, index);
    t.input = t.grads + d->units * sums->panels.width;
    t.out_at = (ptrdiff_t *)(t.input + d->units * round_up(channels.end, BAND));
    const struct range chunks = split_evenly(sums->chunks, sums->split.blocks, t.part);
    format_enter(sums->layer.format);
    for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        t.pixels = split_evenly(d->pixels, sums->chunks, chunk);
        add_chunk(&t, chunk > chunks.begin);
    }
    format_leave(sums->layer.format);
    for (int64_t i = t.share.begin; i < t.share.end && sums->split.blocks == 1; i++)
        partials_emit(call, sums, partials_block(call, sums, 0, &sums->panels.at[i], channels));
}

opd_status bf16_filter_execute(const opd_call *call)
{
    partials_run(call, &((const struct bf16_filter *)call->data)->sums, run_task);
    return OPD_OK;
}
