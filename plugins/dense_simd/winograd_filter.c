/* The filter pass through Winograd. It is the adjoint of the forward pass in the filter:
 *
 *     filter_grad = G' [sum over the tiles of (B' patch B) . (A tile A')] G
 *
 * A tile's rows are input channels, and its steps are a chunk of Winograd's tiles. G' is applied to
 * one small block at a time, so the transformed filter never exists as a whole.
 *
 *     patches[band of channels][plane][tile][channel]     grads[panel][plane][tile][column]
 */
#include "kernels.h"
#include "partial.h"
#include "tiling.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MOST_CHUNK = 128, /* Tiles. One plane of a panel of them is at most 32 KB, and fits L1. */
    FEWEST_CHUNK = 4, /* Below this, applying G' costs more than the products. */
    BAND_TILES = 4,   /* Register tiles that share such a plane while it is there. */
    MOST_BAND = 48    /* Room for their rows, in whole vectors. */
};

struct winograd_filter {
    struct partials sums;
    struct tiling tiling;
    int64_t chunk, band; /* The most tiles and input channels in one. */
    struct span steps[MOST_CHUNK];
    ptrdiff_t channel_at[MOST_BAND];
};

/* A worker's scratch. `block` has one band by one panel in each plane, and `taps` its filter. */
struct areas {
    int64_t patch_plane, grad_plane, block_plane;
    int64_t patches, grads, block, taps, end;
};

static struct areas areas_of(const struct winograd_filter *w)
{
    const struct partials *sums = &w->sums;
    const int64_t planes = w->tiling.planes;
    struct areas a = {odd_lines(w->chunk * w->band), odd_lines(w->chunk * sums->panels.widest),
                      odd_lines(w->band * sums->panels.widest), .patches = 0};
    a.grads = ceil_div(sums->layer.group_in, w->band) * planes * a.patch_plane;
    a.block = a.grads + ceil_div(sums->panels.count, sums->split.shares) * planes * a.grad_plane;
    a.taps = a.block + planes * a.block_plane;
    a.end = a.taps + sums->layer.taps * a.block_plane;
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
    const double transform = transform_cycles(&w.tiling);
    const double cycles =
        chunks * (planes * product_cycles(&l->blocking, channels, outputs, tiles / chunks) +
                  channels * outputs * transform / 2) +
        tiles * (inputs + outputs) * (transform + spill_cycles(&w.tiling, l)) +
        packing_cycles(&l->blocking, (double)partials_floats(&w.sums), 0);
    setup->cost = nanoseconds(cycles * makespan(w.sums.split, l->threads));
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
        setup->scratch_bytes = (size_t)(sums->split.blocks * partials_floats(sums)) * sizeof(float);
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
    bool first, last; /* Of the part's chunks. */
    float *scratch;
    struct areas areas;
};

static float *patches_of(const struct task *t, int64_t band)
{
    return t->scratch + t->areas.patches + band * t->plan->tiling.planes * t->areas.patch_plane;
}

static float *grads_of(const struct task *t, int64_t panel)
{
    return t->scratch + t->areas.grads +
           (panel - t->share.begin) * t->plan->tiling.planes * t->areas.grad_plane;
}

static struct range channels_of(const struct winograd_filter *w, int64_t band)
{
    return (struct range){band * w->band, min64((band + 1) * w->band, w->sums.layer.group_in)};
}

static void transform_tile(const struct task *t, int64_t i)
{
    const struct winograd_filter *w = t->plan;
    const struct layer *l = &w->sums.layer;
    const struct corner corner = tiling_corner(&w->tiling, l, t->tiles.begin + i);
    const float *pixels[MOST_PLANES];
    tiling_patch(&w->tiling, l, corner, 0, t->call->inputs[OPD_CONV_INPUT], pixels);
    for (int64_t band = 0; band * w->band < l->group_in; band++)
        w->tiling.kind->input(
            pixels, channels_of(w, band),
            (struct planes){patches_of(t, band) + i * w->band, t->areas.patch_plane});
    tiling_tile(&w->tiling, l, corner, t->call->inputs[OPD_CONV_OUTPUT_GRAD], pixels);
    for (int64_t j = t->share.begin; j < t->share.end; j++) {
        const struct panel *panel = &w->sums.panels.at[j];
        w->tiling.kind->output_grad(
            pixels, (struct range){panel->first, panel->first + panel->columns},
            (struct planes){grads_of(t, j) + i * panel->width, t->areas.grad_plane});
    }
}

static void sum_block(const struct task *t, int64_t band, int64_t index)
{
    const struct winograd_filter *w = t->plan;
    const struct panel *panel = &w->sums.panels.at[index];
    const struct range channels = channels_of(w, band);
    const struct planes block = {t->scratch + t->areas.block, t->areas.block_plane};
    ptrdiff_t out_at[MOST_BAND];
    for (int64_t i = 0; i < range_size(channels); i++)
        out_at[i] = i * panel->width;
    struct product p = {range_size(channels), panel->width,      .in_at = w->channel_at,
                        .out_at = out_at,     .steps = w->steps, .count = range_size(t->tiles)};
    for (int64_t plane = 0; plane < w->tiling.planes; plane++) {
        p.in = patches_of(t, band) + plane * t->areas.patch_plane;
        p.weights = grads_of(t, index) + plane * t->areas.grad_plane;
        p.out = block.first + plane * block.stride;
        w->sums.layer.tiles->multiply(&p);
    }

    const struct filter_block taps =
        w->sums.chunks > 1
            ? partials_block(t->call, &w->sums, t->part, panel, channels)
            : (struct filter_block){panel, channels, t->scratch + t->areas.taps, block.stride};
    w->tiling.kind->filter_grad(block, (struct planes){taps.memory, taps.tap_stride},
                                range_size(channels) * panel->width, !t->first);
    if (t->last && w->sums.split.blocks == 1)
        partials_emit(t->call, &w->sums, taps);
}

static void run_task(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct winograd_filter *w = call->data;
    const struct partials *sums = &w->sums;
    struct task t = {w, call, take_digit(&index, sums->split.blocks), .scratch = scratch,
                     .areas = areas_of(w)};
    t.share = split_evenly(sums->panels.count, sums->split.shares, index);
    const struct range chunks = split_evenly(sums->chunks, sums->split.blocks, t.part);
    for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        t.tiles = split_evenly(w->tiling.tiles, sums->chunks, chunk);
        t.first = chunk == chunks.begin;
        t.last = chunk == chunks.end - 1;
        for (int64_t i = 0; i < range_size(t.tiles); i++)
            transform_tile(&t, i);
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
