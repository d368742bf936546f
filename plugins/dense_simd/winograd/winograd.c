/* Plans a Winograd convolution: its blocks, its shares, and where its weights are transformed. */
#include "winograd.h"

#include "../kernels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
