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
    return w->layer.group_in >= 8 && !is_guarded(w->layer.format);
}

static size_t scratch_bytes(const struct winograd *w)
{
    const int64_t plane = w->patch_plane + w->sum_plane + (w->slice ? weight_plane(w) : 0);
    return (size_t)(w->tiling.planes * plane + w->block * w->staged_pitch) * sizeof(float);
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
    const int64_t panels = w->slice ? 1 : ceil_div(w->panels.count, split.shares);
    w->sum_row = row_floats(min64(w->panels.width, panels * w->panels.widest), lanes);
    w->patch_plane = odd_lines(w->block * w->patch_row);
    w->sum_plane = odd_lines(w->block * w->sum_row);
}

/* The products of all blocks, with the time to fetch and transform their weights. */
static double product_estimate(const struct winograd *w)
{
    const double *costs = w->layer.costs;
    const struct blocking *b = &w->layer.blocking;
    const struct tiling *tiling = &w->tiling;
    const double blocks = (double)w->split.blocks, used = skips_parts(w) ? w->usage.weights : 1;
    const double outputs = tiling->phases * (double)w->panels.width / b->lanes;
    const double slices =
        w->slice ? used * tiling->parts * (double)ceil_div(w->layer.group_in, w->slice) : 1;
    const double rows = (double)tiling->tiles / blocks,
                 units = (double)format_units(w->layer.format, w->depth);
    const double product =
        format_cycles(&w->layer, rows, outputs, used * units / slices) +
        costs[COST_PRODUCT_START] * outputs +
        (double)(tiling->phases * w->split.shares) * staging_cycles(&w->layer, rows, units);
    const double products = blocks * (double)tiling->planes * w->usage.tiles * slices * product;
    const double floats = (double)transformed_floats(w), plain = (double)plain_floats(w);
    const double filter = costs[COST_FILTER_LINE] * floats / LINE_FLOATS;
    if (w->slice)
        return with_weight_traffic(costs, b, products, plain * sizeof(float), blocks) +
               blocks * filter;
    const double cycles =
        with_weight_traffic(costs, b, products, used * floats * sizeof(float), blocks);
    return cycles +
           (w->is_stored ? 0 : with_weight_traffic(costs, b, 0, plain * sizeof(float), 1) + filter);
}

/* Each share transforms the input again. Patches and sums that outgrow L2 are slower to transform.
 */
static double estimate(const struct winograd *w)
{
    const double USABLE_L2 = 0.75; /* The weights pass through the rest. */

    const struct layer *l = &w->layer;
    const struct tiling *tiling = &w->tiling;
    const double planes = (double)tiling->planes;
    const double tiles = (double)tiling->tiles, lanes = l->blocking.lanes;
    const double outputs = tiling->phases * (double)w->panels.width / lanes;

    const double inputs = (tiling->axis[OPD_W].stride > 1 ? l->costs[COST_SKIPPING_PIXELS] : 1) *
                          tiling->parts * ceil((double)l->p.in_channels / lanes) *
                          (double)ceil_div(w->split.shares, l->p.groups);
    const double spilled =
        fmax(0, 1 - USABLE_L2 * (double)l->blocking.l2 / (double)scratch_bytes(w));
    const double transform = transform_cycles(tiling, l) + spilled * spill_cycles(tiling, l);
    const double addresses = (l->costs[COST_PIXEL_ADDRESSES] * planes +
                              l->costs[COST_TILE_ADDRESSES] * tiling->kind->is_flat) *
                             (tiling->parts + tiling->phases) / 2;
    return (product_estimate(w) +
            tiles * ((inputs + outputs) * transform + addresses * (double)w->split.shares)) *
           makespan(w->split, l->threads);
}

struct choice {
    struct split split;
    int64_t slice;
};

static void consider(struct winograd *w, struct split split, struct choice *best)
{
    split.blocks = min64(split.blocks, w->tiling.tiles);
    split.shares = min64(split.shares, w->panels.count);
    const int64_t channels = w->layer.group_in;
    for (int is_sliced = 0; is_sliced <= !w->is_stored; is_sliced++) {
        w->slice = is_sliced ? ceil_div(channels, ceil_div(channels, MOST_SLICE)) : 0;
        set_split(w, split);
        const double cycles = estimate(w);
        if (scratch_bytes(w) + (size_t)shared_floats(w) * sizeof(float) <= MOST_SCRATCH_BYTES &&
            cycles < w->cycles) {
            w->cycles = cycles;
            *best = (struct choice){split, w->slice};
        }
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

/* This follows from the filter alone, so that one packing serves every size. */
static bool stores_weights(const struct winograd *w, const opd_setup *setup)
{
    /* What a Zen 5 loses by transforming them in each execution, in nanoseconds for a byte. A large
     * filter wins most of that back, as only its plain weights come from memory. */
    const double PLAIN = 0.024, TRANSFORMED = 0.001, IN_L2 = 0.06;
    const double bytes = (double)transformed_floats(w) * sizeof(float);
    const double loss = fmax(PLAIN * (double)plain_floats(w) * sizeof(float) + TRANSFORMED * bytes,
                             IN_L2 * fmin(bytes, 1 << 20));
    return setup->constant[OPD_CONV_FILTER] &&
           (setup->key->memory_price * bytes <= loss || is_guarded(w->layer.format));
}

static opd_status plan(struct winograd *w, const opd_setup *setup)
{
    w->layer = layer_of(setup);
    TRY(tiling_plan(&w->tiling, &w->layer, setup));
    w->depth = w->tiling.parts * w->layer.group_in;
    const struct format *format = w->layer.format;
    const int64_t units = format_units(format, w->depth);
    w->column = column_floats(format, units);
    w->staged_pitch = is_guarded(format) ? odd_lines(format->copies * units) : 0;
    if (is_guarded(format) && !setup->constant[OPD_CONV_FILTER])
        return setup->host->fail(OPD_DECLINED, "takes only a constant filter");

    w->panels = panels_of(&w->layer);
    w->usage = tiling_usage(&w->tiling, &w->layer);
    w->is_stored = stores_weights(w, setup);
    const int threads = w->layer.threads;
    struct choice best = {0};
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
    if (!best.split.blocks)
        return setup->host->fail(OPD_DECLINED, "has too many channels for its scratch");
    w->slice = best.slice;
    set_split(w, best.split);
    return OPD_OK;
}

opd_status winograd_query(opd_setup *setup)
{
    layer_settle_layouts(setup, false);
    struct winograd w;
    TRY(plan(&w, setup));
    const struct layer *l = &w.layer;
    TRY(tiling_accepts_activation(&w.tiling, l, setup));
    setup->reluctance = reluctance_of(l);
    TRY(format_accepts(setup, l));
    w.cycles += (double)w.tiling.tiles * tile_guard_cycles(l, &w.tiling) / l->threads;
    const double plain = (double)plain_floats(&w);
    if (!setup->constant[OPD_CONV_FILTER])
        w.cycles +=
            (packing_cycles(&l->blocking, plain, plain) + survey_cycles(&l->blocking, plain)) /
            l->threads;
    layer_declare(l, setup, w.split.blocks * w.split.shares,
                  w.is_stored ? w.tiling.axis[OPD_H].tile * l->p.dilation[OPD_H] : 0);
    setup->cost = nanoseconds(w.cycles);
    return OPD_OK;
}

/* Neighbouring parts make one run. Returns the end of the list. */
static struct run *list_runs(const struct winograd *w, const uint8_t *missing, int rims,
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
    w->terms = setup->host->plan_allocate(setup, (size_t)tiling->phases * sizeof *w->terms);
    if (!runs || !w->terms)
        return OPD_OUT_OF_MEMORY;
    for (int phase = 0; phase < tiling->phases; phase++) {
        uint8_t *missing = w->terms[phase].missing;
        for (int part = 0; part < tiling->parts && skips_parts(w); part++)
            missing[part] =
                (uint8_t)rims_missing_from_piece(tiling, &w->layer, (struct piece){part, phase});
        for (int rims = 0; rims < RIM_SETS; rims++) {
            struct run *end = list_runs(w, missing, rims, runs);
            w->terms[phase].by_rims[rims] = (struct run_list){runs, end - runs};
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
        w->terms = like->terms;
    } else {
        TRY(panels_list(&w->panels, l, setup));
        TRY(list_all_runs(w, setup));
    }
    TRY(tiling_prepare(&w->tiling, l, setup));
    TRY(direct_prepare_fallback(setup, like ? like->direct : NULL, &w->direct));
    w->least_weight = is_guarded(l->format) ? 0x1p13F * LEAST_SCALED_NORM
                                            : least_transformed_weight(setup->backend);
    tile_guard_plan(&w->guard, l, &w->tiling, w->block);
    setup->worker_scratch_bytes =
        max_size(max_size(setup->worker_scratch_bytes, scratch_bytes(w)),
                 (size_t)tile_guard_scratch_floats(&w->guard) * sizeof(float));
    setup->scratch_bytes = (size_t)shared_floats(w) * sizeof(float) +
                           (size_t)(w->tiling.tiles * w->tiling.phases) * sizeof(doubts) +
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
             "%s, F(%dx%d, %dx%d), %" PRId64 " x %" PRId64 " tasks of %" PRId64 " tiles%s",
             w->layer.format->name, y->tile, x->tile, y->taps, x->taps, w->split.blocks,
             w->split.shares, w->block, w->slice ? ", in slices" : "");
    return winograd_request_packing(w, setup);
}

struct task {
    const struct winograd *plan;
    const opd_call *call;
    struct range share, columns;
    float *patches, *sums, *staged;
    float *weights; /* The transformed ones: a slice, or those that all tasks share. */
    int64_t next;   /* The first tile of the next block. */
    int64_t tiles;  /* How many of the block's tiles the guard has not given up. */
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
    bool is_listed;
    int64_t count;
    ptrdiff_t patch_at[MOST_BLOCK], sum_at[MOST_BLOCK];
};

/* Those lists by a plane's rims, for one phase. Each is made when it is first needed. */
struct tile_lists {
    int missing[MOST_BLOCK], any_missing;
    struct tile_list by_rims[RIM_SETS];
};

static void start_lists(const struct task *t, int phase, struct tile_lists *lists)
{
    lists->any_missing = 0;
    for (int64_t i = 0; i < t->tiles; i++)
        lists->any_missing |= lists->missing[i] =
            rims_missing_from_tile(&t->plan->tiling, &t->plan->layer, t->corners[i], phase);
    for (int rims = 0; rims < RIM_SETS; rims++)
        lists->by_rims[rims].is_listed = false;
}

/* Gives the product the rows of a plane on those rims, and returns whether it has any. */
static bool take_tiles(const struct task *t, struct tile_lists *lists, int rims, struct product *p)
{
    struct tile_list *list = &lists->by_rims[rims & lists->any_missing];
    if (!list->is_listed) {
        list->is_listed = true;
        list->count = 0;
        for (int64_t i = 0; i < t->tiles; i++) {
            list->patch_at[list->count] = i * t->plan->patch_row;
            list->sum_at[list->count] = i * t->plan->sum_row;
            list->count += !(lists->missing[i] & rims);
        }
    }
    p->in_at = list->patch_at;
    p->out_at = list->sum_at;
    return (p->rows = list->count) > 0;
}

/* Without masks a panel stores whole vectors. What it writes past its columns, the next one writes
 * over. */
static void aim(struct product *p, const struct task *t, int64_t plane, const struct panel *panel)
{
    const struct winograd *w = t->plan;
    p->in =
        w->staged_pitch ? t->staged : t->patches + plane * w->patch_plane + panel->group * w->depth;
    p->out = t->sums + plane * w->sum_plane + panel->first - t->columns.begin;
    p->columns = w->layer.tiles->has_masks ? panel->columns : panel->width;
}

/* A plane's rows in a guarded format. */
struct staged_plane {
    ptrdiff_t at[MOST_BLOCK];
    struct row_note notes[MOST_BLOCK + 3];
};

static void stage_plane(const struct task *t, int64_t plane, struct staged_plane *staged,
                        struct product *p)
{
    const struct winograd *w = t->plan;
    w->layer.format->stage(
        &(struct row_staging){{p->rows, w->depth, t->patches + plane * w->patch_plane, p->in_at},
                              (const float *)t->call->inputs[OPD_CONV_FILTER] + sizes_at(w),
                              t->staged,
                              w->staged_pitch,
                              .notes = staged->notes});
    for (int64_t i = 0; i < p->rows; i++)
        staged->at[i] = i * w->staged_pitch;
    p->in_at = staged->at;
    p->notes = staged->notes;
    p->count = w->depth;
}

/* Takes each plane through all the task's panels, on the weights that tasks share. */
static void multiply_planes(const struct task *t, int phase, struct tile_lists *lists)
{
    const struct winograd *w = t->plan;
    const struct panel *first = &w->panels.at[t->share.begin], *end = &w->panels.at[t->share.end];
    const int64_t planes = w->tiling.planes, stride = weight_plane(w);
    const float *weights = t->weights + phase * planes * stride;
    struct product p = {.streams = w->is_stored && w->split.blocks == 1};
    for (int64_t plane = 0; plane < planes; plane++, weights += stride) {
        const bool is_last = plane == planes - 1 && phase == w->tiling.phases - 1;
        const float *next_plane = is_last ? t->weights : weights + stride;
        const int rims = rims_of_plane(&w->tiling, plane);
        if (!take_tiles(t, lists, rims, &p))
            continue;
        p.runs = w->terms[phase].by_rims[rims].runs;
        p.count = w->terms[phase].by_rims[rims].count;
        struct staged_plane staged;
        if (w->staged_pitch)
            stage_plane(t, plane, &staged, &p);
        for (const struct panel *panel = first; panel < end; panel++) {
            aim(&p, t, plane, panel);
            p.weights = weights + panel->before * w->column;
            p.ahead = panel + 1 < end ? weights + panel[1].before * w->column
                                      : next_plane + first->before * w->column;
            w->layer.format->multiply(&p);
        }
    }
}

/* The slice after this one in the packing. */
static struct slice next_slice(const struct winograd *w, struct slice s)
{
    if (s.channels.end == w->layer.group_in) {
        s.panel = s.panel + 1 < w->panels.at + w->panels.count ? s.panel + 1 : w->panels.at;
        s.channels.end = 0;
    }
    s.channels =
        (struct range){s.channels.end, min64(s.channels.end + w->slice, w->layer.group_in)};
    return s;
}

/* Adds one slice of one piece to the sums. The products take turns to prefetch the next slice's
 * taps. */
static void multiply_slice(const struct task *t, struct slice slice, struct piece piece,
                           struct tile_lists *lists)
{
    const struct winograd *w = t->plan;
    const struct layer *l = &w->layer;
    const float *packed = t->call->inputs[OPD_CONV_FILTER];
    const struct slice next = next_slice(w, slice);
    const int64_t planes = w->tiling.planes, depth = range_size(slice.channels);
    const int64_t turns = max64(1, planes * w->tiling.parts / l->taps);
    const int64_t floats = ceil_div(range_size(next.channels) * next.panel->width, turns);
    const uint8_t *missing = w->terms[piece.phase].missing;
    struct run run = {{piece.part * l->group_in + slice.channels.begin, 0}, (int32_t)depth, false};
    struct product p = {.runs = &run,
                        .count = 1,
                        .fusion.addend_weight = 1,
                        .streams = turns < 2,
                        .ahead_share = (float)floats / (float)(depth * slice.panel->width)};
    winograd_transform_slice(w, packed, slice, piece, (struct planes){t->weights, weight_plane(w)});
    for (int64_t plane = 0; plane < planes; plane++) {
        const int rims = rims_of_plane(&w->tiling, plane);
        const bool is_first = !slice.channels.begin && !piece.part;
        p.count = !(missing[piece.part] & rims);
        if (!(p.count || is_first) || !take_tiles(t, lists, rims, &p))
            continue;
        const int64_t turn = piece.part * planes + plane;
        aim(&p, t, plane, slice.panel);
        p.weights = t->weights + plane * weight_plane(w);
        p.fusion.addend = is_first ? NULL : p.out;
        p.ahead = turn < turns * l->taps
                      ? slice_in(w, packed, next) + turn / turns * l->group_in * next.panel->width +
                            turn % turns * floats
                      : NULL;
        l->tiles->multiply(&p);
    }
}

/* Takes the task's one panel through all the planes, on weights that it transforms itself. */
static void multiply_slices(const struct task *t, int phase, struct tile_lists *lists)
{
    const struct winograd *w = t->plan;
    struct slice slice = {&w->panels.at[t->share.begin], {0, w->slice}};
    do {
        for (int part = 0; part < w->tiling.parts; part++)
            multiply_slice(t, slice, (struct piece){part, phase}, lists);
        slice = next_slice(w, slice);
    } while (slice.channels.begin);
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
    float *shared;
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
    t.staged = t.sums + w->tiling.planes * w->sum_plane; /* It shares that with a slice. */
    t.weights = w->slice ? t.staged : args->shared;
    const int64_t block = take_digit(&index, w->split.blocks);
    const struct range tiles = split_evenly(w->tiling.tiles, w->split.blocks, block);
    t.next = tiles.end;
    const struct range share = t.share = split_evenly(w->panels.count, w->split.shares, index);
    if (w->split.shares == 1)
        guard_block(args, block, scratch);
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        t.doubts[t.tiles] = args->guard.doubts + tile * w->tiling.phases;
        t.corners[t.tiles] = tiling_corner(&w->tiling, &w->layer, tile);
        t.tiles += *t.doubts[t.tiles] != ALL_DOUBTED;
    }
    transform_input(&t);
    format_enter(w->layer.format);
    for (int phase = 0; t.tiles && phase < w->tiling.phases; phase++) {
        struct tile_lists lists;
        start_lists(&t, phase, &lists);
        for (int64_t panel = share.begin; panel < share.end; panel = t.share.end) {
            t.share = (struct range){panel, w->slice ? panel + 1 : share.end};
            t.columns = panels_columns(&w->panels, t.share);
            (w->slice ? multiply_slices : multiply_planes)(&t, phase, &lists);
            transform_output(&t, phase);
        }
    }
    format_leave(w->layer.format);
}

opd_status winograd_execute(const opd_call *call)
{
    const struct winograd *w = call->data;
    const float *packed = call->inputs[OPD_CONV_FILTER];
    const size_t pixels = (size_t)(w->layer.p.batch * volume(w->layer.p.out));
    struct winograd_args args = {call,
                                 w->is_stored ? (float *)packed + stored_at(w) : call->scratch,
                                 {&w->guard, winograd_survey(w, packed),
                                  .in = call->inputs[w->layer.in_slot],
                                  .bias = layer_fusion(&w->layer, call).bias,
                                  .doubts = (doubts *)((float *)call->scratch + shared_floats(w))}};
    struct guard_call *guard = &args.guard;
    if (isinf(guard->survey.worst[0])) {
        direct_run(w->direct, call, guard->survey.weights, NULL);
        return OPD_OK;
    }
    guard->reach = w->guard.margin.reach * guard->survey.worst[w->tiling.phases];
    guard->is_doubted = memset(guard->doubts + w->tiling.tiles * w->tiling.phases, 0, pixels);
    if (shared_floats(w))
        winograd_transform_all(call, packed, args.shared);
    if (w->split.shares > 1)
        call->host->parallel_for(call, w->split.blocks, guard_block, &args);
    call->host->parallel_for(call, w->split.blocks * w->split.shares, run_task, &args);
    if (memchr(guard->is_doubted, 1, pixels))
        direct_run(w->direct, call, guard->survey.weights, guard->is_doubted);
    return OPD_OK;
}
