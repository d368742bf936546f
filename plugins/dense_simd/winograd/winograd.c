/* Winograd convolution. A task takes a block of tiles through a share of the panels, while the
 * block is still in cache:
 *
 *     input -> patches[plane][tile][channel] -> sums[plane][tile][column] -> output
 *                    times weights[phase][plane][panel][channel][column]
 *
 * First the guard looks at the block. The outputs that it doubts are left out, and direct
 * convolution computes them at the end.
 */
#include "winograd.h"

#include "../kernels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The most tiles in a block. The 36 planes of more would outgrow any L2 from 64 channels on. */
enum { MOST_BLOCK = 96 };

/* A part is worth leaving out of a plane if the runs that remain are not too short. */
static bool skips_parts(const struct winograd *w)
{
    return w->layer.group_in >= 8;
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
    /* Estimates, in cycles: to start a product, for each vector of its width; to find the addresses
     * of one pixel of a patch and one of a tile; and for a flat tile, which has few pixels, to find
     * the patch and the tile themselves. */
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
    const double product =
        product_cycles(&l->blocking, tiles / blocks, outputs, used * (double)w->depth) +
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

/* Why direct convolution is the better way, or NULL. */
static const char *reluctance_of(const struct layer *l)
{
    /* After a ReLU, nearly every pixel has some smaller group with too few terms for the guard. */
    enum { SMALLEST_GROUP = 16 };
    if (l->p.groups > 1 && l->group_in < SMALLEST_GROUP)
        return "in such small groups, most results would need a plain sum";
    if (l->p.groups > 1 ? layer_lane_use(l) <= 0.5 : l->group_out <= MOST_DOTS)
        return "so few outputs would leave lanes of each vector idle";
    return NULL;
}

static opd_status plan(struct winograd *w, const opd_setup *setup)
{
    w->layer = layer_of(setup);
    TRY(tiling_plan(&w->tiling, &w->layer, setup));
    w->depth = w->tiling.parts * w->layer.group_in;
    w->panels = panels_of(&w->layer);
    w->usage = tiling_usage(&w->tiling, &w->layer);
    const int threads = w->layer.threads;
    struct split best = {0};
    w->cycles = INFINITY;
    const int rows = w->layer.blocking.tile_rows;
    /* A layer that it is reluctant to take is not worth a search. */
    const int64_t most = reluctance_of(&w->layer) ? rows : MOST_BLOCK;
    for (int64_t block = rows, before = 0; block <= most; block += rows) {
        const int64_t blocks = ceil_div(w->tiling.tiles, block);
        for (int64_t step = 1; blocks != before && step < (int64_t)2 * threads; step *= 2) {
            const int64_t shares = min64(step, threads), even = round_up(blocks, threads / shares);
            consider(w, (struct split){blocks, shares}, &best);
            if (even != blocks)
                consider(w, (struct split){even, shares}, &best);
        }
        before = blocks;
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
    setup->reluctance = reluctance_of(l);
    w.cycles += (double)w.tiling.tiles * tile_guard_cycles(l, &w.tiling) / l->threads;
    const double floats = (double)weight_plane(&w), plain = (double)plain_floats(&w);
    if (!setup->constant[OPD_CONV_FILTER])
        w.cycles += (packing_cycles(&l->blocking, plain,
                                    plain + floats * (double)(w.tiling.planes * w.tiling.phases)) +
                     survey_cycles(&l->blocking, plain)) /
                    l->threads;
    setup->cost = nanoseconds(w.cycles);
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

/* Sets the setup's data and scratch. `like` is NULL, or a plan of the same filter. */
static opd_status new_plan(opd_setup *setup, const struct winograd *like)
{
    struct winograd *w = setup->data = setup->host->plan_allocate(setup, sizeof *w);
    if (!w)
        return OPD_OUT_OF_MEMORY;
    TRY(plan(w, setup));
    const struct layer *l = &w->layer;
    const struct tiled_axis *x = &w->tiling.axis[OPD_W];
    if (like) {
        w->panels = like->panels;
        w->runs = like->runs;
    } else {
        TRY(panels_list(&w->panels, l, setup));
        TRY(list_all_runs(w, setup));
    }
    TRY(tiling_prepare(&w->tiling, l, setup));
    TRY(direct_prepare_fallback(setup, like ? like->direct : NULL, &w->direct));
    /* The transform takes weights down by up to 2^-13, where they must keep their bits. */
    w->least_weight = setup->backend->flush_denormals ? 0x1p-90F : 0x1p-113F;
    tile_guard_plan(&w->guard, l, &w->tiling, w->block);
    setup->worker_scratch_bytes =
        max_size(max_size(setup->worker_scratch_bytes, scratch_bytes(w)),
                 (size_t)tile_guard_scratch_floats(&w->guard) * sizeof(float));
    setup->scratch_bytes = (size_t)(w->tiling.tiles * w->tiling.phases) * sizeof(doubts) +
                           (size_t)(l->p.batch * volume(l->p.out));
    const int64_t room = floats_in(l->blocking.l2) * l->threads;
    w->fetches_input = l->p.dilation[OPD_W] > 1 && w->split.shares == 1 &&
                       opd_element_count(setup->inputs[l->in_slot]) > room;
    if (opd_element_count(setup->outputs[0]) > room)
        w->next_out = l->out.axis[OPD_W] * x->tile * x->phases;
    return OPD_OK;
}

opd_status winograd_reshape(opd_setup *setup, const opd_setup *prepared)
{
    return new_plan(setup, prepared->data);
}

opd_status winograd_prepare(opd_setup *setup)
{
    TRY(new_plan(setup, NULL));
    const struct winograd *w = setup->data;
    const struct tiled_axis *y = &w->tiling.axis[OPD_H], *x = &w->tiling.axis[OPD_W];
    snprintf(setup->detail, sizeof setup->detail,
             "%s, F(%dx%d, %dx%d), %" PRId64 " x %" PRId64 " tasks of %" PRId64 " tiles",
             w->layer.tiles->name, y->tile, x->tile, y->taps, x->taps, w->split.blocks,
             w->split.shares, w->block);
    return winograd_request_packing(w, setup);
}

struct task {
    const struct winograd *plan;
    const opd_call *call;
    struct range share, columns;
    float *patches, *sums;
    int64_t next;  /* The first tile of the next block. */
    int64_t tiles; /* How many of the block's tiles the guard has not given up. */
    const doubts *doubts[MOST_BLOCK];
    struct corner corners[MOST_BLOCK];
};

/* A transform writes one line of many pixels in turn, which no hardware prefetcher follows. */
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
    for (int64_t i = 0; i < t->tiles; i++) {
        float *to = t->patches + i * w->patch_row + channels.begin;
        if (w->fetches_input && t->next + i < w->tiling.tiles)
            tiling_prefetch(&w->tiling, l, tiling_corner(&w->tiling, l, t->next + i),
                            t->call->inputs[l->in_slot]);
        for (int part = 0; part < w->tiling.parts; part++, to += l->group_in) {
            const float *pixels[MOST_PLANES];
            tiling_patch(&w->tiling, l, t->corners[i], part, t->call->inputs[l->in_slot], pixels);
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
    for (int64_t i = 0; i < t->tiles; i++) {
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
    for (int64_t i = 0; i < t->tiles; i++)
        any_missing |= missing[i] =
            rims_missing_from_tile(&w->tiling, &w->layer, t->corners[i], phase);
    struct tile_list all, some;
    list_tiles(t, missing, 0, &all);
    some.rims = 0;
    struct product p = {.streams = w->split.blocks == 1};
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
    const int pixels = tiling_pixels(&w->tiling);
    ptrdiff_t at[MOST_PLANES];
    struct product p = {.columns = range_size(t->columns),
                        .out = (float *)t->call->outputs[0] + t->columns.begin,
                        .out_at = at,
                        .fusion = fusion_at(layer_fusion(l, t->call), t->columns.begin)};
    for (int64_t i = 0; i < t->tiles; i++) {
        tiling_offsets(&w->tiling, l, t->corners[i], phase, at);
        const doubts doubted = t->doubts[i][phase];
        const struct outlet outlet = {
            p.out, at, !doubted && at[0] != OUTSIDE && at[pixels - 1] != OUTSIDE, &p.fusion};
        for (int j = 0; doubted && j < pixels; j++)
            at[j] = doubted >> j & 1 ? OUTSIDE : at[j];
        for (int j = 0; w->next_out && j < pixels; j++)
            if (at[j] != OUTSIDE)
                prefetch(p.out, at[j] + w->next_out, p.columns);
        w->tiling.kind->output((struct planes){t->sums + i * w->sum_row, w->sum_plane}, p.columns,
                               &outlet);
        p.rows = 0;
        for (int j = 0; p.fusion.activation && j < pixels; j++)
            if (at[j] != OUTSIDE)
                at[p.rows++] = at[j];
        l->tiles->activate(&p);
    }
}

struct winograd_args {
    const opd_call *call;
    struct guard_call guard;
};

static void guard_block(const void *arg, int64_t block, void *scratch)
{
    const struct winograd_args *args = arg;
    const struct winograd *w = args->call->data;
    tile_guard_run(&args->guard, split_evenly(w->tiling.tiles, w->split.blocks, block), scratch);
}

/* A task that has a block to itself guards it too, which brings its input into the cache. */
static void run_task(const void *arg, int64_t index, void *scratch)
{
    const struct winograd_args *args = arg;
    const struct winograd *w = args->call->data;
    struct task t = {w, args->call, .patches = scratch,
                     .sums = (float *)scratch + w->tiling.planes * w->patch_plane};
    const int64_t block = take_digit(&index, w->split.blocks);
    const struct range tiles = split_evenly(w->tiling.tiles, w->split.blocks, block);
    t.next = tiles.end;
    t.share = split_evenly(w->panels.count, w->split.shares, index);
    t.columns = panels_columns(&w->panels, t.share);
    if (w->split.shares == 1)
        guard_block(args, block, scratch);
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        t.doubts[t.tiles] = args->guard.doubts + tile * w->tiling.phases;
        t.corners[t.tiles] = tiling_corner(&w->tiling, &w->layer, tile);
        t.tiles += *t.doubts[t.tiles] != ALL_DOUBTED;
    }
    transform_input(&t);
    for (int phase = 0; t.tiles && phase < w->tiling.phases; phase++) {
        multiply_planes(&t, phase);
        transform_output(&t, phase);
    }
}

opd_status winograd_execute(const opd_call *call)
{
    const struct winograd *w = call->data;
    const size_t pixels = (size_t)(w->layer.p.batch * volume(w->layer.p.out));
    struct winograd_args args = {call,
                                 {&w->guard, winograd_survey(w, call->inputs[OPD_CONV_FILTER]),
                                  .in = call->inputs[w->layer.in_slot],
                                  .bias = layer_fusion(&w->layer, call).bias,
                                  .doubts = call->scratch}};
    struct guard_call *guard = &args.guard;
    if (isinf(guard->survey.worst[0])) {
        direct_run(w->direct, call, guard->survey.weights, NULL);
        return OPD_OK;
    }
    guard->reach = w->guard.margin.reach * guard->survey.worst[w->tiling.phases];
    guard->is_doubted = memset(guard->doubts + w->tiling.tiles * w->tiling.phases, 0, pixels);
    if (w->split.shares > 1)
        call->host->parallel_for(call, w->split.blocks, guard_block, &args);
    call->host->parallel_for(call, w->split.blocks * w->split.shares, run_task, &args);
    if (memchr(guard->is_doubted, 1, pixels))
        direct_run(w->direct, call, guard->survey.weights, guard->is_doubted);
    return OPD_OK;
}
