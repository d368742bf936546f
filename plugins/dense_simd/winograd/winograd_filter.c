/* The filter pass through Winograd. It is the adjoint of the forward pass in the filter:
 *
 *     filter_grad = G' [sum over the tiles of (B' patch B) . (A tile A')] G
 *
 * A tile's rows are input channels, and its steps are a chunk of Winograd's tiles. G' is applied to
 * one small block at a time, so the transformed filter never exists as a whole.
 *
 *     patches[band of channels][plane][tile][channel]     grads[panel][plane][tile][column]
 *
 * Each has one more plane, of the norms that the guard needs. A block in which the guard has too
 * much to do is summed the plain way.
 */
#include "../guard/gradient.h"
#include "../kernels.h"
#include "../product/partial.h"
#include "tiling.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    FEWEST_CHUNK = 4,   /* Below this many tiles, applying G' costs more than the products. */
    BAND_TILES = 4,     /* Register tiles that share a plane of a panel while it is in L1. */
    PLAIN_PIXELS = 128, /* In one product of a plain sum. */
    MOST_BAND = 48      /* Room for a band's rows, in whole vectors. */
};

struct winograd_filter {
    struct partials sums;
    struct tiling tiling;
    int64_t chunk, band; /* The most tiles in a chunk, and input channels in a band. */
    struct span steps[MOST_CHUNK];
    ptrdiff_t channel_at[MOST_BAND];
};

/* A worker's scratch. `block` has one band by one panel in each plane, and `taps` its filter. */
struct areas {
    int64_t patch_plane, grad_plane, block_plane;
    int64_t patches, grads, block, taps, gathered, pixels, end;
};

static struct areas areas_of(const struct winograd_filter *w)
{
    const struct partials *sums = &w->sums;
    const int64_t planes = w->tiling.planes + 1;
    struct areas a = {odd_lines(w->chunk * w->band), odd_lines(w->chunk * sums->panels.widest),
                      odd_lines(w->band * sums->panels.widest), .patches = 0};
    a.grads = ceil_div(sums->layer.group_in, w->band) * planes * a.patch_plane;
    a.block = a.grads + ceil_div(sums->panels.count, sums->split.shares) * planes * a.grad_plane;
    a.taps = a.block + planes * a.block_plane;
    a.gathered = a.taps + sums->layer.taps * a.block_plane;
    a.pixels = a.gathered + PLAIN_PIXELS * sums->panels.widest;
    a.end = a.pixels + floats_in(w->chunk * (int64_t)sizeof(struct tile_pixels));
    return a;
}

static opd_status plan(struct winograd_filter *w, const opd_setup *setup)
{
    struct partials *sums = &w->sums;
    sums->layer = layer_of(setup);
    sums->panels = panels_of(&sums->layer);
    TRY(tiling_plan(&w->tiling, &sums->layer, setup));
    if (sums->layer.p.groups > 1)
        return setup->host->fail(OPD_DECLINED, "its filter pass takes no groups");
    w->band =
        round_up((int64_t)BAND_TILES * sums->layer.blocking.tile_rows, sums->layer.blocking.lanes);
    for (int64_t most = MOST_CHUNK; most >= FEWEST_CHUNK; most /= 2) {
        sums->chunks = ceil_div(w->tiling.tiles, most);
        partials_split(sums);
        sums->chunks = min64(round_up(sums->chunks, sums->split.blocks), w->tiling.tiles);
        w->chunk = ceil_div(w->tiling.tiles, sums->chunks);
        if (areas_of(w).end * (int64_t)sizeof(float) <= MOST_SCRATCH_BYTES - PARTIAL_SUMS_BYTES)
            return OPD_OK;
    }
    return setup->host->fail(OPD_DECLINED, "has too many channels for its scratch");
}

opd_status winograd_filter_query(opd_setup *setup)
{
    layer_settle_layouts(setup, false);
    struct winograd_filter w;
    TRY(plan(&w, setup));
    const struct layer *l = &w.sums.layer;
    const double lanes = l->blocking.lanes, planes = (double)w.tiling.planes;
    const double tiles = (double)w.tiling.tiles, chunks = (double)w.sums.chunks;
    const double channels = (double)l->group_in, outputs = (double)w.sums.panels.width / lanes;
    const double inputs = ceil(channels / lanes) * (double)w.sums.split.shares;
    const double transform = transform_cycles(&w.tiling, l);
    const double cycles = chunks * (planes * product_cycles(estimated_costs, &l->blocking, channels,
                                                            outputs, tiles / chunks) +
                                    channels * outputs * transform / 2) +
                          tiles * (inputs + outputs) * (transform + spill_cycles(&w.tiling, l)) +
                          packing_cycles(&l->blocking, (double)partials_floats(&w.sums), 0);
    const double GUARDED = 1.4; /* Measured, on a ResNet's gradients. */
    /* Behind a maximum pool the guard fails so often that the plain sums in f32 take twice as long,
     * where a rival in 16 bits would have lost a quarter at most. */
    const double risk = setup->key->precision == OPD_BF16 ? 1.4 : 1;
    setup->cost = nanoseconds(GUARDED * risk * cycles * makespan(w.sums.split, l->threads));
    return OPD_OK;
}

opd_status winograd_filter_prepare(opd_setup *setup)
{
    struct winograd_filter *w = setup->data = setup->host->plan_allocate(setup, sizeof *w);
    if (!w)
        return OPD_OUT_OF_MEMORY;
    TRY(plan(w, setup));
    struct partials *sums = &w->sums;
    TRY(tiling_prepare(&w->tiling, &sums->layer, setup));
    TRY(panels_list(&sums->panels, &sums->layer, setup));
    for (int64_t i = 0; i < w->chunk; i++)
        w->steps[i] = (struct span){i * w->band, i};
    for (int64_t i = 0; i < w->band; i++)
        w->channel_at[i] = i;
    setup->worker_scratch_bytes = (size_t)areas_of(w).end * sizeof(float);
    if (sums->chunks > 1)
        setup->scratch_bytes = partials_bytes(sums);
    const struct transforms *kind = w->tiling.kind;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, F(%dx%d, %dx%d), %" PRId64 " x %" PRId64 " tasks, chunks of %" PRId64 " tiles",
             sums->layer.tiles->name, kind->tile, kind->tile, kind->kernel, kind->kernel,
             sums->split.blocks, sums->split.shares, w->chunk);
    return OPD_OK;
}

struct task {
    const struct winograd_filter *plan;
    const opd_call *call;
    int64_t part;
    struct range share, tiles;
    bool first, last; /* Whether the chunk is its part's first, and its last. */
    float *scratch;
    struct areas areas;
    const struct gradient_kernels *guard;
    struct tile_pixels *pixels;
    /* How many of the chunk's tiles are transformed, or -1 if one of them was not finite. */
    int64_t transformed;
    /* Blocks that are still to go straight to a plain sum, and how many the next failure sends. */
    int skips, penalty;
};

static float *patches_of(const struct task *t, int64_t band)
{
    return t->scratch + t->areas.patches +
           band * (t->plan->tiling.planes + 1) * t->areas.patch_plane;
}

static float *grads_of(const struct task *t, int64_t panel)
{
    return t->scratch + t->areas.grads +
           (panel - t->share.begin) * (t->plan->tiling.planes + 1) * t->areas.grad_plane;
}

static struct range channels_of(const struct winograd_filter *w, int64_t band)
{
    return (struct range){band * w->band, min64((band + 1) * w->band, w->sums.layer.group_in)};
}

static void list_pixels(const struct task *t)
{
    const struct tiling *tiling = &t->plan->tiling;
    const struct layer *l = &t->plan->sums.layer;
    for (int64_t i = 0; i < range_size(t->tiles); i++) {
        const struct corner corner = tiling_corner(tiling, l, t->tiles.begin + i);
        tiling_patch(tiling, l, corner, 0, t->call->inputs[OPD_CONV_INPUT], t->pixels[i].patch);
        tiling_tile(tiling, l, corner, t->call->inputs[OPD_CONV_OUTPUT_GRAD], t->pixels[i].grads);
    }
}

/* Returns false, and leaves off, at a value that is not finite. */
static bool transform_tile(const struct task *t, int64_t i)
{
    const struct winograd_filter *w = t->plan;
    const struct layer *l = &w->sums.layer;
    const int planes = (int)w->tiling.planes;
    const float **patch = t->pixels[i].patch, **grads = t->pixels[i].grads;
    for (int64_t band = 0; band * w->band < l->group_in; band++) {
        const struct planes to = {patches_of(t, band) + i * w->band, t->areas.patch_plane};
        w->tiling.kind->input(patch, channels_of(w, band), to);
        if (!t->guard->measure(w->tiling.kind, true, patch, channels_of(w, band),
                               to.first + planes * to.stride))
            return false;
    }
    for (int64_t j = t->share.begin; j < t->share.end; j++) {
        const struct panel *panel = &w->sums.panels.at[j];
        const struct range columns = {panel->first, panel->first + panel->columns};
        const struct planes to = {grads_of(t, j) + i * panel->width, t->areas.grad_plane};
        w->tiling.kind->output_grad(grads, columns, to);
        if (!t->guard->measure(w->tiling.kind, false, grads, columns,
                               to.first + planes * to.stride))
            return false;
    }
    return true;
}

/* Starts a product whose rows are a block's channels. The caller adds the weights and steps. */
static struct product product_for(const struct task *t, struct filter_block sums, ptrdiff_t *out_at)
{
    for (int64_t i = 0; i < range_size(sums.channels); i++)
        out_at[i] = i * sums.panel->width;
    return (struct product){range_size(sums.channels), sums.panel->width,
                            .in_at = t->plan->channel_at, .out_at = out_at};
}

/* Sums a block by Winograd's algorithm, into the worker's `taps`. False if the guard gives up. */
static bool sum_by_planes(const struct task *t, int64_t band, int64_t index,
                          struct filter_block sums)
{
    const struct winograd_filter *w = t->plan;
    const struct planes block = {t->scratch + t->areas.block, t->areas.block_plane};
    ptrdiff_t out_at[MOST_BAND];
    struct product p = product_for(t, sums, out_at);
    const int64_t tiles = range_size(t->tiles), runs = ceil_div(tiles, RUN_TILES);
    for (int64_t plane = 0; plane <= w->tiling.planes; plane++) {
        p.in = patches_of(t, band) + plane * t->areas.patch_plane;
        p.weights = grads_of(t, index) + plane * t->areas.grad_plane;
        p.out = block.first + plane * block.stride;
        for (int64_t run = 0, first = 0; run < runs; run++, first += p.count) {
            p.steps = w->steps + first;
            p.count = min64(RUN_TILES, tiles - first);
            p.fusion = (struct fusion){.addend = run ? p.out : NULL, .addend_weight = 1};
            w->sums.layer.tiles->multiply(&p);
        }
    }
    const struct planes taps = {t->scratch + t->areas.taps, block.stride};
    w->tiling.kind->filter_grad(block, taps, p.rows * p.columns);
    return t->guard->mend(&(struct gradient_block){
        w->tiling.kind, tiles, ceil_div(w->sums.chunks, w->sums.split.blocks), t->pixels, p.in,
        p.weights, w->band, block, taps, sums, !t->first});
}

/* The pixels of output_grad in some tiles, and where each one's window starts. */
struct windows {
    int count;
    ptrdiff_t grad_at[PLAIN_PIXELS];
    const float *const *first[PLAIN_PIXELS];
};

static void list_windows(const struct task *t, struct range tiles, struct windows *list)
{
    const struct transforms *kind = t->plan->tiling.kind;
    const float *grads = t->call->inputs[OPD_CONV_OUTPUT_GRAD];
    list->count = 0;
    for (const struct tile_pixels *at = t->pixels + tiles.begin; at < t->pixels + tiles.end; at++)
        for (int y = 0, i = 0; y < kind->tile; y++)
            for (int x = 0; x < kind->tile; x++, i++)
                if (at->grads[i] != t->plan->tiling.zeros) {
                    list->grad_at[list->count] = at->grads[i] - grads;
                    list->first[list->count++] = at->patch + (y * kind->side + x);
                }
}

/* Sums a block the plain way, into the worker's `taps`. Each tap is a product whose steps leave out
 * the padding. direct_filter.c cannot do this, as it walks rows of the image and not tiles. */
static void sum_plainly(const struct task *t, struct filter_block sums)
{
    const struct tiling *tiling = &t->plan->tiling;
    const struct layer *l = &t->plan->sums.layer;
    const float *input = t->call->inputs[OPD_CONV_INPUT];
    const float *grads = (const float *)t->call->inputs[OPD_CONV_OUTPUT_GRAD] + sums.panel->first;
    const int64_t tiles = range_size(t->tiles), most = PLAIN_PIXELS / tiling_pixels(tiling);
    ptrdiff_t out_at[MOST_BAND];
    struct span steps[PLAIN_PIXELS];
    struct windows list;
    struct product p = product_for(t, sums, out_at);
    p.in = input + sums.channels.begin;
    p.weights = t->scratch + t->areas.gathered;
    p.steps = steps;
    for (int64_t first = 0; first < tiles; first += most) {
        list_windows(t, (struct range){first, min64(first + most, tiles)}, &list);
        l->tiles->gather(t->scratch + t->areas.gathered, grads, list.grad_at, list.count,
                         sums.panel->columns);
        for (int tap = 0, width = tiling->kind->kernel; tap < l->taps; tap++) {
            const int in_patch = tap / width * tiling->kind->side + tap % width;
            p.count = 0;
            for (int i = 0; i < list.count; i++)
                if (list.first[i][in_patch] != tiling->zeros)
                    steps[p.count++] = (struct span){list.first[i][in_patch] - input, i};
            p.out = t->scratch + t->areas.taps + tap * t->areas.block_plane;
            p.fusion = (struct fusion){.addend = first ? p.out : NULL, .addend_weight = 1};
            l->tiles->multiply(&p);
        }
    }
}

static void add_to_sums(const struct task *t, struct filter_block sums)
{
    const int64_t floats = range_size(sums.channels) * sums.panel->width;
    for (int64_t tap = 0; tap < t->plan->sums.layer.taps; tap++) {
        const float *restrict from = t->scratch + t->areas.taps + tap * t->areas.block_plane;
        float *restrict to = sums.memory + tap * sums.tap_stride;
        if (t->first)
            memcpy(to, from, (size_t)floats * sizeof(float));
        else
            for (int64_t i = 0; i < floats; i++)
                to[i] += from[i];
    }
}

/* Hard blocks come in runs, so a failure sends the next few to a plain sum untried. */
static void sum_block(struct task *t, int64_t band, int64_t index)
{
    enum { LEAST_PENALTY = 2, MOST_PENALTY = 32 };
    const struct winograd_filter *w = t->plan;
    const struct panel *panel = &w->sums.panels.at[index];
    const struct range channels = channels_of(w, band);
    const struct filter_block sums =
        w->sums.chunks > 1 ? partials_block(t->call, &w->sums, t->part, panel, channels)
                           : (struct filter_block){panel, channels, t->scratch + t->areas.taps,
                                                   t->areas.block_plane};
    while (!t->skips && t->transformed >= 0 && t->transformed < range_size(t->tiles))
        t->transformed = transform_tile(t, t->transformed) ? t->transformed + 1 : -1;
    if (t->skips) {
        t->skips--;
        sum_plainly(t, sums);
    } else if (t->transformed > 0 && sum_by_planes(t, band, index, sums)) {
        t->penalty /= 2;
    } else {
        t->skips = t->penalty = (int)clamp64(2L * t->penalty, LEAST_PENALTY, MOST_PENALTY);
        sum_plainly(t, sums);
    }
    if (w->sums.chunks > 1)
        add_to_sums(t, sums);
    if (t->last && w->sums.split.blocks == 1)
        partials_emit(t->call, &w->sums, sums);
}

static void run_task(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct winograd_filter *w = call->data;
    const struct partials *sums = &w->sums;
    struct task t = {w,
                     call,
                     take_digit(&index, sums->split.blocks),
                     .scratch = scratch,
                     .areas = areas_of(w),
                     .guard = ISA_PICK(gradient_kernels, sums->layer.isa)};
    t.pixels = (struct tile_pixels *)(t.scratch + t.areas.pixels);
    t.share = split_evenly(sums->panels.count, sums->split.shares, index);
    const struct range chunks = split_evenly(sums->chunks, sums->split.blocks, t.part);
    for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        t.tiles = split_evenly(w->tiling.tiles, sums->chunks, chunk);
        t.first = chunk == chunks.begin;
        t.last = chunk == chunks.end - 1;
        t.transformed = 0;
        list_pixels(&t);
        for (int64_t panel = t.share.begin; panel < t.share.end; panel++)
            for (int64_t band = 0; band * w->band < sums->layer.group_in; band++)
                sum_block(&t, band, panel);
    }
}

opd_status winograd_filter_execute(const opd_call *call)
{
    partials_run(call, &((const struct winograd_filter *)call->data)->sums, run_task);
    return OPD_OK;
}
