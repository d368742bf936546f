/* Winograd convolution. A task takes a block of tiles through a share of the panels, while the
 * block is still in cache:
 *
 *     input -> patches[plane][tile][channel] -> sums[plane][tile][column] -> output
 *                    times weights[phase][plane][panel][channel][column]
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
     * one piece of that. */
    PACKED_CHANNELS = 4,
    MOST_PANEL_WIDTH = 64,
    PIECE_TAPS = 16
};

struct winograd {
    struct layer layer;
    int narrow_group; /* Its channels, if several fill a vector. Then `layer` is by vectors. */
    struct tiling tiling;
    struct panels panels;
    struct split split;
    int64_t block;              /* The most tiles in one. */
    int64_t patch_row, sum_row; /* The floats for one tile in one plane. */
    int64_t patch_plane, sum_plane;
    double cycles;
    int64_t depth; /* A group's channels, in each part. */
    /* From a pixel to the same one in the next tile, to prefetch a tensor that is not in L2; or 0.
     */
    ptrdiff_t next_in, next_out;
    struct usage usage;
    struct run_list {
        const struct run *runs;
        int64_t count;
    } (*runs)[RIM_SETS]; /* By phase, and by the rims that a plane is on. */
};

/* A part is worth leaving out of a plane if the runs that remain are not too short. */
static bool skips_parts(const struct winograd *w)
{
    return w->layer.group_in >= 8;
}

static int64_t weight_plane(const struct winograd *w)
{
    return odd_lines(w->panels.width * w->depth);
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
    w->patch_row = row_floats(w->layer.p.in_channels * (w->tiling.parts - 1) +
                                  round_up(w->layer.p.in_channels, lanes),
                              lanes);
    w->sum_row = row_floats(
        min64(w->panels.width, ceil_div(w->panels.count, split.shares) * w->panels.widest), lanes);
    w->patch_plane = odd_lines(w->block * w->patch_row);
    w->sum_plane = odd_lines(w->block * w->sum_row);
}

/* Each share transforms the input again, and each block reads the weights again. Patches and sums
 * that outgrow L2 are slower to transform. */
static double estimate(const struct winograd *w)
{
    const double USABLE_L2 = 0.75; /* The weights pass through the rest. */
    /* Estimates, in cycles: to start a product, for each vector of its width (a call, and loading
     * the shape and bias); and to find one pixel of a patch and one of a tile,
     * and where they have few, to find the two themselves. */
    const double PRODUCT_START = 20, PIXEL_ADDRESSES = 4, TILE_ADDRESSES = 80;
    const struct layer *l = &w->layer;
    const struct tiling *tiling = &w->tiling;
    const double planes = (double)tiling->planes, blocks = (double)w->split.blocks;
    const double tiles = (double)tiling->tiles, lanes = l->blocking.lanes;
    const double outputs = tiling->phases * (double)w->panels.width / lanes;
    const double SKIPPING_PIXELS = 1.6; /* Reading every second one is this much slower. */
    const double inputs = (tiling->axis[OPD_W].stride > 1 ? SKIPPING_PIXELS : 1) * tiling->parts *
                          ceil((double)l->p.in_channels / lanes) *
                          (double)ceil_div(w->split.shares, l->p.groups);
    const double spilled =
        fmax(0, 1 - USABLE_L2 * (double)l->blocking.l2 / (double)scratch_bytes(w));
    const double transform = transform_cycles(tiling) + spilled * spill_cycles(tiling, l);
    const double used = skips_parts(w) ? w->usage.weights : 1;
    /* A narrow product has no tile to start, but a swap of lanes for each FMA. */
    const double product =
        w->narrow_group
            ? outputs * (tiles / blocks + 1) * (0.5 * w->narrow_group + 1)
            : product_cycles(&l->blocking, tiles / blocks, outputs, used * (double)w->depth) +
                  PRODUCT_START * outputs;
    const double products = blocks * planes * w->usage.tiles * product;
    const double weight_bytes =
        used * tiling->phases * planes * (double)weight_plane(w) * sizeof(float);
    const double addresses = (PIXEL_ADDRESSES * planes + TILE_ADDRESSES * tiling->kind->is_flat) *
                             (tiling->parts + tiling->phases) / 2;
    return (with_weight_traffic(&l->blocking, products, weight_bytes, blocks) +
            tiles * ((inputs + outputs) * transform + addresses * (double)w->split.shares)) *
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

static bool leaves_lanes_idle(const struct layer *l)
{
    return l->p.groups > 1 && layer_lane_use(l) <= 0.5;
}

static opd_status plan(struct winograd *w, const opd_setup *setup)
{
    w->layer = layer_of(setup);
    TRY(tiling_plan(&w->tiling, &w->layer, setup));
    w->depth = w->tiling.parts * w->layer.group_in;
    w->narrow_group = layer_is_narrow(&w->layer) ? (int)w->depth : 0;
    if (w->narrow_group)
        w->layer = layer_by_vectors(&w->layer);
    w->panels = panels_of(&w->layer);
    w->usage = tiling_usage(&w->tiling, &w->layer);
    const int threads = w->layer.threads;
    struct split best = {0};
    w->cycles = INFINITY;
    const int rows = w->layer.blocking.tile_rows;
    /* A layer that it is reluctant to take is not worth a search. */
    const int64_t most = leaves_lanes_idle(&w->layer) ? rows : MOST_BLOCK;
    for (int64_t block = rows; block <= most; block += rows)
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
    if (leaves_lanes_idle(l))
        setup->reluctance = "narrow groups would leave lanes of each vector idle";
    const double floats = (double)weight_plane(&w);
    if (!setup->constant[OPD_CONV_FILTER])
        w.cycles += packing_cycles(&l->blocking, floats * (double)l->taps / w.tiling.parts,
                                   floats * (double)(w.tiling.planes * w.tiling.phases)) /
                    l->threads;
    setup->cost = nanoseconds(w.cycles);
    return OPD_OK;
}

static struct planes take_piece(const struct winograd *w, struct planes taps, struct piece piece,
                                float *to)
{
    const struct tiling *tiling = &w->tiling;
    if (tiling->parts * tiling->phases == 1)
        return w->layer.transposed
                   ? (struct planes){taps.first + (w->layer.taps - 1) * taps.stride, -taps.stride}
                   : taps;
    const int width = tiling->axis[OPD_W].taps;
    const size_t bytes = (size_t)taps.stride * sizeof(float);
    for (int i = 0; i < tiling->axis[OPD_H].taps * width; i++) {
        const int64_t tap = tiling_tap(tiling, &w->layer, piece, i / width, i % width);
        if (tap >= 0)
            memcpy(to + i * taps.stride, taps.first + tap * taps.stride, bytes);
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
    struct layer layer = w->layer, *l = &layer;
    l->group_in = w->depth / w->tiling.parts;
    const struct tiling *tiling = &w->tiling;
    const struct panel *panel = &w->panels.at[index];
    _Alignas(64) float whole[MOST_FILTER_TAPS * PACKED_CHANNELS * MOST_PANEL_WIDTH];
    _Alignas(64) float some[PIECE_TAPS * PACKED_CHANNELS * MOST_PANEL_WIDTH];
    const struct planes taps = {whole, PACKED_CHANNELS * panel->width};
    for (int64_t c = 0; c < l->group_in; c += PACKED_CHANNELS) {
        const struct range channels = {c, min64(c + PACKED_CHANNELS, l->group_in)};
        const struct filter_block block = {panel, channels, whole, taps.stride};
        if (w->narrow_group)
            narrow_block_read(l, args->desc, args->source, block, true);
        else
            filter_block_read(l, args->desc, args->source, block);
        for (int i = 0; i < tiling->parts * tiling->phases; i++) {
            const struct piece piece = {i % tiling->parts, i / tiling->parts};
            float *to = args->packed + piece.phase * tiling->planes * weight_plane(w) +
                        panel->before * w->depth + (piece.part * l->group_in + c) * panel->width;
            tiling->kind->filter(take_piece(w, taps, piece, some),
                                 (struct planes){to, weight_plane(w)},
                                 range_size(channels) * panel->width);
        }
    }
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct winograd *w = call->data;
    call->host->parallel_for(call, w->panels.count, pack_panel,
                             &(struct packing){w, desc, source, packed});
    return OPD_OK;
}

/* Neighbouring parts make one run. Returns the end of the list. */
static struct run *list_runs(const struct winograd *w, const int *missing, int rims,
                             struct run *runs)
{
    const int64_t channels = w->layer.group_in;
    int64_t terms = 0;
    for (int64_t part = 0, first = 0; part <= w->tiling.parts; part++) {
        if (part < w->tiling.parts && !(missing[part] & rims))
            continue;
        runs = runs_add(runs, (struct span){first * channels, first * channels},
                        (part - first) * channels, &terms);
        first = part + 1;
    }
    return runs;
}

static opd_status list_all_runs(struct winograd *w, opd_setup *setup)
{
    const struct tiling *tiling = &w->tiling;
    const int64_t most = runs_in(w->layer.group_in) * tiling->parts * tiling->phases * RIM_SETS;
    struct run *runs = setup->host->plan_allocate(setup, (size_t)most * sizeof *runs);
    w->runs = setup->host->plan_allocate(setup, (size_t)tiling->phases * sizeof *w->runs);
    if (!runs || !w->runs)
        return OPD_OUT_OF_MEMORY;
    for (int phase = 0; phase < tiling->phases; phase++) {
        int missing[MOST_PARTS] = {0};
        for (int part = 0; part < tiling->parts && skips_parts(w); part++)
            missing[part] = rims_missing_from_piece(tiling, &w->layer, (struct piece){part, phase});
        for (int rims = 0; rims < RIM_SETS; rims++) {
            struct run *end = list_runs(w, missing, rims, runs);
            w->runs[phase][rims] = (struct run_list){runs, end - runs};
            runs = end;
        }
    }
    return OPD_OK;
}

opd_status winograd_prepare(opd_setup *setup)
{
    struct winograd *w = setup->data = setup->host->plan_allocate(setup, sizeof *w);
    if (!w)
        return OPD_OUT_OF_MEMORY;
    TRY(plan(w, setup));
    const struct layer *l = &w->layer;
    const struct tiled_axis *y = &w->tiling.axis[OPD_H], *x = &w->tiling.axis[OPD_W];
    TRY(tiling_prepare(&w->tiling, l, setup));
    TRY(panels_list(&w->panels, l, setup));
    TRY(list_all_runs(w, setup));
    setup->worker_scratch_bytes = scratch_bytes(w);
    const int64_t room = floats_in(l->blocking.l2) * l->threads;
    if (opd_element_count(setup->inputs[l->in_slot]) > room)
        w->next_in = l->in.axis[OPD_W] * x->tile * x->stride;
    if (opd_element_count(setup->outputs[0]) > room)
        w->next_out = l->out.axis[OPD_W] * x->tile * x->phases;

    snprintf(setup->detail, sizeof setup->detail,
             "%s, F(%dx%d, %dx%d), %" PRId64 " x %" PRId64 " tasks of %" PRId64 " tiles",
             l->tiles->name, y->tile, x->tile, y->taps, x->taps, w->split.blocks, w->split.shares,
             w->block);
    char order[64];
    snprintf(order, sizeof order, "%splanes of F(%d, %d) at stride %d",
             w->narrow_group ? "narrow " : "", w->tiling.kind->tile, w->tiling.kind->kernel,
             (int)max64(l->p.stride[OPD_H], l->p.stride[OPD_W]));
    return panels_request_packing(l, setup, OPD_CONV_FILTER, order,
                                  w->tiling.phases * w->tiling.planes * weight_plane(w), pack);
}

struct task {
    const struct winograd *plan;
    const opd_call *call;
    struct range tiles, share, columns;
    float *patches, *sums;
    struct corner corners[MOST_BLOCK];
};

/* A transform reads a line from each of many pixels in turn, which no hardware prefetcher follows.
 */
static void prefetch(const float *base, ptrdiff_t offset, int64_t floats)
{
    for (int64_t c = offset; c < offset + floats; c += LINE_FLOATS)
        __builtin_prefetch(base + c, 0, 2);
}

static void transform_input(const struct task *t)
{
    const struct winograd *w = t->plan;
    const struct layer *l = &w->layer;
    const int64_t first = w->panels.at[t->share.begin].group * l->group_in;
    const struct range channels = {first / l->blocking.lanes * l->blocking.lanes,
                                   (w->panels.at[t->share.end - 1].group + 1) * l->group_in};
    for (int64_t i = 0; i < range_size(t->tiles); i++) {
        float *to = t->patches + i * w->patch_row + channels.begin;
        for (int part = 0; part < w->tiling.parts; part++, to += l->group_in) {
            const float *pixels[MOST_PLANES];
            tiling_patch(&w->tiling, l, t->corners[i], part, t->call->inputs[l->in_slot], pixels);
            for (int j = 0; w->next_in && j < w->tiling.planes; j++)
                prefetch(pixels[j], w->next_in + channels.begin, range_size(channels));
            w->tiling.kind->input(pixels, channels, (struct planes){to, w->patch_plane});
        }
    }
}

/* The tiles that a plane has work for. The others' sums stay as they were, and reach no output. */
struct tile_list {
    int rims;
    int64_t count;
    ptrdiff_t patch_at[MOST_BLOCK], sum_at[MOST_BLOCK];
};

static void list_tiles(const struct task *t, const int *missing, int rims, struct tile_list *list)
{
    list->rims = rims;
    list->count = 0;
    for (int64_t i = 0; i < range_size(t->tiles); i++) {
        list->patch_at[list->count] = i * t->plan->patch_row;
        list->sum_at[list->count] = i * t->plan->sum_row;
        list->count += !(missing[i] & rims);
    }
}

struct plane {
    const float *patches, *weights, *next_weights;
    float *sums;
};

/* Without masks a panel stores whole vectors. What it writes past its columns, the next one writes
 * over. */
static void multiply_plane(const struct task *t, struct plane plane, struct product *p)
{
    const struct winograd *w = t->plan;
    const struct panel *first = &w->panels.at[t->share.begin], *end = &w->panels.at[t->share.end];
    for (const struct panel *panel = first; panel < end; panel++) {
        p->out = plane.sums + panel->first - t->columns.begin;
        p->weights = plane.weights + panel->before * w->depth;
        if (w->narrow_group) {
            p->columns = range_size(t->columns);
            p->in = plane.patches + panel->first;
            ISA_PICK(narrow_kernels, w->layer.isa)->mix_groups(p, w->narrow_group);
            return;
        }
        p->columns = w->layer.tiles->has_masks ? panel->columns : panel->width;
        p->in = plane.patches + panel->group * w->depth;
        p->ahead = panel + 1 < end ? plane.weights + panel[1].before * w->depth
                                   : plane.next_weights + first->before * w->depth;
        w->layer.tiles->multiply(p);
    }
}

static void multiply_planes(const struct task *t, int phase)
{
    const struct winograd *w = t->plan;
    const int64_t planes = w->tiling.planes, stride = weight_plane(w);
    const float *const start = t->call->inputs[OPD_CONV_FILTER];
    const float *weights = start + phase * planes * stride;
    int missing[MOST_BLOCK], any_missing = 0;
    for (int64_t i = 0; i < range_size(t->tiles); i++)
        any_missing |= missing[i] =
            rims_missing_from_tile(&w->tiling, &w->layer, t->corners[i], phase);
    struct tile_list all, some;
    list_tiles(t, missing, 0, &all);
    some.rims = 0;
    struct product p = {0};
    for (int64_t plane = 0; plane < planes; plane++, weights += stride) {
        const bool is_last = plane == planes - 1 && phase == w->tiling.phases - 1;
        const float *next_plane = is_last ? start : weights + stride;
        const int rims = rims_of_plane(&w->tiling, plane);
        if (rims & any_missing && (rims & any_missing) != some.rims)
            list_tiles(t, missing, rims & any_missing, &some);
        const struct tile_list *tiles = rims & any_missing ? &some : &all;
        p.rows = tiles->count;
        p.in_at = tiles->patch_at;
        p.out_at = tiles->sum_at;
        p.runs = w->runs[phase][rims].runs;
        p.count = w->runs[phase][rims].count;
        if (p.rows)
            multiply_plane(t,
                           (struct plane){t->patches + plane * w->patch_plane, weights, next_plane,
                                          t->sums + plane * w->sum_plane},
                           &p);
    }
}

static void transform_output(const struct task *t, int phase)
{
    const struct winograd *w = t->plan;
    const struct layer *l = &w->layer;
    const int pixels = w->tiling.axis[OPD_H].tile * w->tiling.axis[OPD_W].tile;
    ptrdiff_t at[MOST_PLANES];
    struct product p = {.columns = range_size(t->columns),
                        .out = (float *)t->call->outputs[0] + t->columns.begin,
                        .out_at = at,
                        .fusion = fusion_at(layer_fusion(l, t->call), t->columns.begin)};
    for (int64_t i = 0; i < range_size(t->tiles); i++) {
        tiling_offsets(&w->tiling, l, t->corners[i], phase, at);
        for (int j = 0; w->next_out && j < pixels; j++)
            if (at[j] != OUTSIDE)
                prefetch(p.out, at[j] + w->next_out, p.columns);
        w->tiling.kind->output((struct planes){t->sums + i * w->sum_row, w->sum_plane}, p.columns,
                               p.out, at, &p.fusion);
        p.rows = 0;
        for (int j = 0; p.fusion.activation && j < pixels; j++)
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
    for (int64_t i = 0; i < range_size(t.tiles); i++)
        t.corners[i] = tiling_corner(&w->tiling, &w->layer, t.tiles.begin + i);
    transform_input(&t);
    for (int phase = 0; phase < w->tiling.phases; phase++) {
        multiply_planes(&t, phase);
        transform_output(&t, phase);
    }
}

opd_status winograd_execute(const opd_call *call)
{
    const struct winograd *w = call->data;
    call->host->parallel_for(call, w->split.blocks * w->split.shares, run_task, call);
    return OPD_OK;
}
