/* Winograd convolution. A task takes a block of tiles through a share of the panels, while the
 * block is still in cache:
 *
 *     input -> patches[plane][tile][channel] -> sums[plane][tile][column] -> output
 *                           times weights[plane][panel][channel][column]
 */
#include "cost.h"
#include "kernels.h"
#include "panels.h"
#include "tiling.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_BLOCK = 96, /* Tiles. The 36 planes of more would outgrow any L2 from 64 channels on. */
    /* A packer's buffers, 80 KB of stack: some channels of AVX-512's panel of an 8x8 filter, and of
     * one phase of that. */
    PACKED_CHANNELS = 4,
    MOST_PANEL_WIDTH = 64,
    MOST_TAPS = 64,
    PHASE_TAPS = 16
};

struct winograd {
    struct layer layer;
    struct tiling tiling;
    struct panels panels;
    struct split split;
    int64_t block;              /* The most tiles in one. */
    int64_t patch_row, sum_row; /* The floats for one tile in one plane. */
    int64_t patch_plane, sum_plane;
    double cycles;
    ptrdiff_t patch_at[MOST_BLOCK], sum_at[MOST_BLOCK];
    int64_t depth; /* A group's channels, in each phase. */
    /* For the planes that are in the last row or not, and then in the last column or not. */
    struct run *runs[2][2];
    int64_t run_count[2][2];
};

/* The odd phase of an odd filter is a tap short. That tap alone is the value at infinity, which is
 * the last row or column of the planes, so there the phase has nothing to add. It is worth leaving
 * out if the runs that remain are not too short. */
static bool skips_phases(const struct winograd *w)
{
    return w->tiling.phases > 1 && w->layer.p.kernel[OPD_H] % 2 && w->layer.group_in >= 8;
}

static int64_t weight_plane(const struct winograd *w)
{
    return plane_stride(w->panels.width * w->depth);
}

static size_t scratch_bytes(const struct winograd *w)
{
    return (size_t)(w->tiling.planes * (w->patch_plane + w->sum_plane)) * sizeof(float);
}

/* Rows a multiple of 512 bytes apart would share too few sets of the cache. */
static int64_t row_floats(int64_t channels, int64_t lanes)
{
    const int64_t floats = round_up(channels, lanes);
    return floats % 128 ? floats : floats + LINE_FLOATS;
}

static void set_split(struct winograd *w, struct split split)
{
    const int64_t lanes = w->layer.blocking.lanes;
    w->split = split;
    w->block = ceil_div(w->tiling.tiles, split.blocks);
    w->patch_row = row_floats(w->layer.p.in_channels * (w->tiling.phases - 1) +
                                  round_up(w->layer.p.in_channels, lanes),
                              lanes);
    w->sum_row = row_floats(
        min64(w->panels.width, ceil_div(w->panels.count, split.shares) * w->panels.widest), lanes);
    w->patch_plane = plane_stride(w->block * w->patch_row);
    w->sum_plane = plane_stride(w->block * w->sum_row);
}

/* Each share transforms the input again, and each block reads the weights again. Patches and sums
 * that outgrow L2 are slower to transform. */
static double estimate(const struct winograd *w)
{
    const double USABLE_L2 = 0.75; /* The weights pass through the rest. */
    /* Estimates, in cycles: to start a product, for each vector of its width (a call, and loading
     * the shape and bias); and to find one pixel of a patch and one of a tile. */
    const double PRODUCT_START = 20, PIXEL_ADDRESSES = 4;
    const struct layer *l = &w->layer;
    const double planes = (double)w->tiling.planes, blocks = (double)w->split.blocks;
    const double tiles = (double)w->tiling.tiles, lanes = l->blocking.lanes;
    const double outputs = (double)w->panels.width / lanes;
    const double used = skips_phases(w) ? pow(1 - 0.5 / w->tiling.kind->side, 2) : 1;
    const double SKIPPING_PIXELS =
        1.6; /* A phase reads every second one, which is this much slower. */
    const double inputs = (w->tiling.phases > 1 ? SKIPPING_PIXELS * w->tiling.phases : 1) *
                          ceil((double)l->p.in_channels / lanes) *
                          (double)ceil_div(w->split.shares, l->p.groups);
    const double spilled =
        fmax(0, 1 - USABLE_L2 * (double)l->blocking.l2 / (double)scratch_bytes(w));
    const double transform = transform_cycles(&w->tiling) + spilled * spill_cycles(&w->tiling, l);
    const double products =
        blocks * planes *
        (product_cycles(&l->blocking, tiles / blocks, outputs, used * (double)w->depth) +
         PRODUCT_START * outputs);
    const double weight_bytes = used * planes * (double)weight_plane(w) * sizeof(float);
    return (with_weight_traffic(&l->blocking, products, weight_bytes, blocks) +
            tiles *
                ((inputs + outputs) * transform +
                 PIXEL_ADDRESSES * planes * (w->tiling.phases + 1) / 2 * (double)w->split.shares)) *
           makespan(w->split, l->threads);
}

static void consider(struct winograd *w, struct split split, struct split *best)
{
    split.blocks = min64(split.blocks, w->tiling.tiles);
    split.shares = min64(split.shares, w->panels.count);
    set_split(w, split);
    const double cycles = estimate(w);
    if (scratch_bytes(w) <= MOST_SCRATCH_BYTES && cycles < w->cycles) {
        w->cycles = cycles;
        *best = split;
    }
}

static opd_status plan(struct winograd *w, const opd_setup *setup)
{
    w->layer = layer_of(setup);
    w->panels = panels_of(&w->layer);
    TRY(tiling_plan(&w->tiling, &w->layer, setup));
    w->depth = w->tiling.phases * w->layer.group_in;
    const int threads = w->layer.threads;
    struct split best = {0};
    w->cycles = INFINITY;
    const int rows = w->layer.blocking.tile_rows;
    for (int64_t block = rows; block <= MOST_BLOCK; block += rows)
        for (int64_t shares = 1; shares < (int64_t)2 * threads; shares *= 2) {
            const struct split split = {ceil_div(w->tiling.tiles, block), min64(shares, threads)};
            consider(w, split, &best);
            consider(w,
                     (struct split){round_up(split.blocks, threads / split.shares), split.shares},
                     &best);
        }
    if (!best.blocks)
        return setup->host->fail(OPD_DECLINED, "has too many channels for its scratch");
    set_split(w, best);
    return OPD_OK;
}

/* Errors scale with the sums, and these activations may leave results that are far smaller. */
static bool squashes(opd_activation kind)
{
    return kind == OPD_CLIP || kind == OPD_SIGMOID || kind == OPD_TANH || kind == OPD_HARD_SIGMOID;
}

opd_status winograd_query(opd_setup *setup)
{
    layer_settle_layouts(setup, false);
    struct winograd w;
    TRY(plan(&w, setup));
    const struct layer *l = &w.layer;
    if (w.tiling.kind->side > 6 && squashes(l->p.activation->kind))
        return setup->host->fail(OPD_DECLINED, "is not exact enough for a saturating activation");
    if (l->p.groups > 1 && layer_lane_use(l) <= 0.5)
        setup->reluctance = "narrow groups would leave lanes of each vector idle";
    const double floats = (double)weight_plane(&w);
    if (!setup->constant[OPD_CONV_FILTER])
        w.cycles += packing_cycles(&l->blocking, floats * (double)l->taps,
                                   floats * (double)w.tiling.planes) /
                    l->threads;
    setup->cost = nanoseconds(w.cycles);
    return OPD_OK;
}

/* Every second tap along both axes, and zeros where they run out. */
static struct planes take_phase(const struct winograd *w, struct planes taps, int phase, float *to)
{
    const int64_t side = w->layer.p.kernel[OPD_W], half = w->tiling.kind->kernel;
    const size_t bytes = (size_t)taps.stride * sizeof(float);
    for (int64_t i = 0; i < half * half; i++) {
        const int64_t y = i / half * 2 + phase / 2, x = i % half * 2 + phase % 2;
        if (y < side && x < side)
            memcpy(to + i * taps.stride, taps.first + (y * side + x) * taps.stride, bytes);
        else
            memset(to + i * taps.stride, 0, bytes);
    }
    return (struct planes){to, taps.stride};
}

static void pack_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct winograd *w = args->plan;
    const struct layer *l = &w->layer;
    const struct panel *panel = &w->panels.at[index];
    _Alignas(64) float taps[MOST_TAPS * PACKED_CHANNELS * MOST_PANEL_WIDTH];
    _Alignas(64) float phase_taps[PHASE_TAPS * PACKED_CHANNELS * MOST_PANEL_WIDTH];
    const ptrdiff_t stride = PACKED_CHANNELS * panel->width;
    const struct planes turned = {taps + (l->taps - 1) * stride, -stride};
    for (int64_t c = 0; c < l->group_in; c += PACKED_CHANNELS) {
        const struct range channels = {c, min64(c + PACKED_CHANNELS, l->group_in)};
        float *to = args->packed + panel->before * w->depth + c * panel->width;
        filter_block_read(l, args->desc, args->source,
                          (struct filter_block){panel, channels, taps, stride});
        const struct planes whole = l->transposed ? turned : (struct planes){taps, stride};
        for (int phase = 0; phase < w->tiling.phases; phase++, to += l->group_in * panel->width)
            w->tiling.kind->filter(
                w->tiling.phases > 1 ? take_phase(w, whole, phase, phase_taps) : whole,
                (struct planes){to, weight_plane(w)}, range_size(channels) * panel->width);
    }
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct winograd *w = call->data;
    call->host->parallel_for(call, w->panels.count, pack_panel,
                             &(struct packing){w, desc, source, packed});
    return OPD_OK;
}

static opd_status list_runs(struct winograd *w, opd_setup *setup, int last_row, int last_column)
{
    const int64_t channels = w->layer.group_in;
    const int phases = w->tiling.phases;
    struct run *runs = setup->host->plan_allocate(setup, (size_t)(phases * runs_in(channels)) *
                                                             sizeof *runs),
               *end = runs;
    if (!runs)
        return OPD_OUT_OF_MEMORY;
    const bool skips = skips_phases(w);
    const int used = skips && last_row ? 2 : phases, length = skips && last_column ? 1 : used;
    for (int64_t phase = 0, terms = 0; phase < used; phase += max64(2, length))
        end = runs_add(end, (struct span){phase * channels, phase * channels}, length * channels,
                       &terms);
    w->runs[last_row][last_column] = runs;
    w->run_count[last_row][last_column] = end - runs;
    return OPD_OK;
}

opd_status winograd_prepare(opd_setup *setup)
{
    struct winograd *w = setup->data = setup->host->plan_allocate(setup, sizeof *w);
    if (!w)
        return OPD_OUT_OF_MEMORY;
    TRY(plan(w, setup));
    const struct layer *l = &w->layer;
    const struct transforms *kind = w->tiling.kind;
    TRY(tiling_prepare(&w->tiling, l, setup));
    TRY(panels_list(&w->panels, l, setup));
    for (int i = 0; i < 4; i++)
        TRY(list_runs(w, setup, i / 2, i % 2));
    for (int64_t i = 0; i < w->block; i++) {
        w->patch_at[i] = i * w->patch_row;
        w->sum_at[i] = i * w->sum_row;
    }
    setup->worker_scratch_bytes = scratch_bytes(w);

    snprintf(setup->detail, sizeof setup->detail,
             "%s, F(%dx%d, %dx%d), %" PRId64 " x %" PRId64 " tasks of %" PRId64 " tiles",
             l->tiles->name, kind->tile, kind->tile, kind->kernel, kind->kernel, w->split.blocks,
             w->split.shares, w->block);
    char order[64];
    snprintf(order, sizeof order, "planes of F(%d, %d)%s", kind->tile, kind->kernel,
             w->tiling.phases > 1 ? " in phases" : "");
    return panels_request_packing(l, setup, OPD_CONV_FILTER, order,
                                  w->tiling.planes * weight_plane(w), pack);
}

struct task {
    const struct winograd *plan;
    const opd_call *call;
    struct range tiles, share, columns;
    float *patches, *sums;
};

static void transform_input(const struct task *t)
{
    const struct winograd *w = t->plan;
    const struct layer *l = &w->layer;
    const int64_t first = w->panels.at[t->share.begin].group * l->group_in;
    const struct range channels = {first / l->blocking.lanes * l->blocking.lanes,
                                   (w->panels.at[t->share.end - 1].group + 1) * l->group_in};
    for (int64_t i = 0; i < range_size(t->tiles); i++) {
        const struct corner corner = tiling_corner(&w->tiling, l, t->tiles.begin + i);
        float *to = t->patches + w->patch_at[i] + channels.begin;
        for (int phase = 0; phase < w->tiling.phases; phase++, to += l->group_in) {
            const float *pixels[MOST_PLANES];
            tiling_patch(&w->tiling, l, corner, phase, t->call->inputs[l->in_slot], pixels);
            w->tiling.kind->input(pixels, channels, (struct planes){to, w->patch_plane});
        }
    }
}

/* A panel stores whole vectors. What it writes past its columns, the next one writes over. */
static void multiply_planes(const struct task *t)
{
    const struct winograd *w = t->plan;
    const int64_t depth = w->depth, side = w->tiling.kind->side, stride = weight_plane(w);
    const struct panel *first = &w->panels.at[t->share.begin], *end = &w->panels.at[t->share.end];
    const float *weights = t->call->inputs[OPD_CONV_FILTER];
    struct product p = {.rows = range_size(t->tiles), .in_at = w->patch_at, .out_at = w->sum_at};
    for (int64_t plane = 0; plane < w->tiling.planes; plane++, weights += stride) {
        const float *next_plane =
            plane + 1 < w->tiling.planes ? weights + stride : weights - plane * stride;
        const bool last_row = plane / side == side - 1, last_column = plane % side == side - 1;
        p.runs = w->runs[last_row][last_column];
        p.count = w->run_count[last_row][last_column];
        for (const struct panel *panel = first; panel < end; panel++) {
            p.columns = panel->width;
            p.in = t->patches + plane * w->patch_plane + panel->group * depth;
            p.out = t->sums + plane * w->sum_plane + panel->first - t->columns.begin;
            p.weights = weights + panel->before * depth;
            p.ahead = panel + 1 < end ? weights + panel[1].before * depth
                                      : next_plane + first->before * depth;
            w->layer.tiles->multiply(&p);
        }
    }
}

static void transform_output(const struct task *t)
{
    const struct winograd *w = t->plan;
    const struct layer *l = &w->layer;
    const int tile = w->tiling.kind->tile;
    ptrdiff_t at[MOST_PLANES];
    struct product p = {.columns = range_size(t->columns),
                        .out = (float *)t->call->outputs[0] + t->columns.begin,
                        .out_at = at,
                        .fusion = fusion_at(layer_fusion(l, t->call), t->columns.begin)};
    for (int64_t i = 0; i < range_size(t->tiles); i++) {
        tiling_offsets(&w->tiling, l, tiling_corner(&w->tiling, l, t->tiles.begin + i), at);
        w->tiling.kind->output((struct planes){t->sums + w->sum_at[i], w->sum_plane}, p.columns,
                               p.out, at, &p.fusion);
        p.rows = 0;
        for (int j = 0; p.fusion.activation && j < tile * tile; j++)
            if (at[j] != OUTSIDE)
                at[p.rows++] = at[j];
        l->tiles->activate(&p);
    }
}

static void run_task(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct winograd *w = call->data;
    struct task t = {w, call, .patches = scratch,
                     .sums = (float *)scratch + w->tiling.planes * w->patch_plane};
    t.tiles = split_evenly(w->tiling.tiles, w->split.blocks, take_digit(&index, w->split.blocks));
    t.share = split_evenly(w->panels.count, w->split.shares, index);
    t.columns = panels_columns(&w->panels, t.share);
    transform_input(&t);
    multiply_planes(&t);
    transform_output(&t);
}

opd_status winograd_execute(const opd_call *call)
{
    const struct winograd *w = call->data;
    call->host->parallel_for(call, w->split.blocks * w->split.shares, run_task, call);
    return OPD_OK;
}
