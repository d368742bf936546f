/* Plans a direct convolution, and packs its filter. */
#include "direct.h"

#include "../kernels.h"
#include "plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    STEM_CHANNELS = 4,   /* Up to RGBA. */
    SHORTEST_RUN = 8,    /* Two turns of the tile's unrolled loop. */
    FEWEST_DOT_STEPS = 4 /* To pay for the sum across the lanes. */
};

static bool is_stem(const opd_conv_params *p)
{
    return p->in_channels <= STEM_CHANNELS && p->in_channels * volume(p->kernel) <= LONGEST_SUM;
}

static struct folding folding_of(const struct layer *l)
{
    const struct folding folding = folding_for(l->group_out, l->group_in, l->blocking.lanes);
    return l->taps * l->group_in <= (int64_t)folding.fold * LONGEST_SUM ? folding
                                                                        : (struct folding){0};
}

static enum feed feed_of(const struct layer *l, bool is_fallback)
{
    const int64_t group = l->group_in, lanes = l->blocking.lanes;
    if (is_rounded(l->format) || is_guarded(l->format))
        return RUNS;
    if (l->in.channel != 1)
        return STEPS;
    if (!is_fallback && layer_is_narrow(l) && l->taps <= LONGEST_SUM)
        return NARROW;
    const int64_t dot_steps = l->taps * ceil_div(group, lanes);

    if (!is_fallback && l->group_out <= min64(MOST_DOTS, lanes / 2) && group >= 2 * l->group_out &&
        group >= lanes / 2 && dot_steps <= LONGEST_SUM && dot_steps >= FEWEST_DOT_STEPS)
        return DOTS;
    if (!is_fallback && folding_of(l).fold)
        return FOLDED;

    return group < SHORTEST_RUN && group * l->taps <= LONGEST_SUM ? STEPS : RUNS;
}

static struct direct plan(struct layer layer, const opd_setup *setup, bool is_fallback)
{
    struct direct d = {.layer = layer};
    const struct layer *l = &d.layer;
    d.feed = feed_of(l, is_fallback);
    d.panels = panels_of(l);
    if (d.feed == NARROW || d.feed == DOTS)
        d.panels =
            (struct panels){d.feed == DOTS ? l->p.groups : l->p.out_channels / l->blocking.lanes,
                            .width = l->p.out_channels};
    if (d.feed == FOLDED) {
        d.folding = folding_of(l);
        d.panels = (struct panels){l->p.groups, .width = l->p.groups * folded_width(d.folding)};
    }
    d.pixels = l->p.batch * volume(l->p.out);
    d.depth = d.feed == DOTS ? l->taps * round_up(l->group_in, l->blocking.lanes)
                             : column_floats(l->format, layer_units(l));
    d.activates_late =
        l->p.out_channels <= l->blocking.lanes / 2 && setup->outputs[0]->layout == OPD_NHWC;
    d.most_spans = l->taps * (has_runs(d.feed) ? runs_in(l->group_in) : steps_per_tap(&d));
    const int64_t reach = l->transposed ? 1 : min64(l->taps, volume(l->p.stride));
    d.split = split_rows(
        &l->blocking,
        &(struct workload){d.pixels, l->format->terms > 1 ? d.depth : l->p.in_channels * reach,
                           l->p.out_channels, weight_floats(&d), d.panels.count, l->threads},
        &d.block);
    const bool reads_in_order = !l->transposed || (l->taps == 1 && volume(l->p.stride) == 1);
    d.fetches_input = reads_in_order && l->in.channel == 1 && d.split.blocks > 2L * l->threads &&
                      weight_floats(&d) < floats_in(l->blocking.weights);
    return d;
}

/* What goes round the tiles. Padding makes eight more regions. */
static double listing_cycles(const struct direct *d, double inside)
{
    const double *costs = d->layer.costs;
    const double regions = inside < 1 ? (double)d->split.blocks + 8 : (double)d->split.blocks;
    return (double)d->panels.count *
               (costs[COST_PIXEL] * (double)d->pixels + costs[COST_REGION] * regions) +
           (d->layer.in.channel != 1 ? costs[COST_PLANAR_PIXEL] * (double)d->pixels : 0);
}

opd_status direct_query(opd_setup *setup)
{
    const bool forward = !(setup->features & OPD_FEATURE_ANY_PASS);
    const enum number_type type = method_of(setup)->type;
    layer_settle_layouts(setup, forward && is_stem(setup->params) && type == IN_F32);
    const enum feed feed = feed_of((const struct layer[]){layer_of(setup)}, false);
    settle_types(setup, forward ? OPD_CONV_INPUT : OPD_CONV_OUTPUT_GRAD, type != IN_F32,
                 has_runs(feed) || feed == STEPS);
    const struct direct d = plan(layer_of(setup), setup, false);
    const struct layer *l = &d.layer;
    TRY(format_accepts(setup, l));

    if (is_guarded(l->format) && l->transposed && l->taps > 1 && volume(l->p.stride) > 1)
        setup->reluctance = "it would multiply the zeros between the input's pixels";
    layer_weigh_lanes(l, setup);

    const double floats = (double)weight_floats(&d);
    const double inside = layer_products(l) * layer_taps_inside(l) /
                          (double)(d.pixels * l->p.out_channels * l->group_in * l->taps);
    const double units = (double)layer_units(l) * (is_guarded(l->format) ? 1 : inside);
    /* Each of the eight regions that touch the padding has a tile that is partly idle. */
    const bool idles = inside < 1 && l->format->takes_whole_tiles && is_rounded(l->format);
    double cycles =
        format_cycles(l, (double)(d.pixels + (idles ? 6L * l->format->tile_rows : 0)),
                      (double)d.panels.width / l->blocking.lanes, units) +
        block_staging_cycles(l, (double)(d.pixels * max64(d.split.shares, l->p.groups)), inside);

    if (has_panels(d.feed) && d.panels.widest == l->blocking.lanes)
        cycles *= l->costs[COST_ONE_VECTOR];
    if (d.feed == FOLDED)
        cycles *= l->costs[COST_FOLDED];
    if (d.feed == NARROW && l->blocking.lanes == LINE_FLOATS)
        cycles *= l->costs[COST_NARROW_LINES];
    cycles += listing_cycles(&d, inside);
    cycles = with_weight_traffic(l->costs, &l->blocking, cycles, floats * sizeof(float),
                                 (double)d.split.blocks) *
             makespan(d.split, l->threads);
    if (!setup->constant[OPD_CONV_FILTER])
        cycles += format_packing_cycles(l, &d.panels) / l->threads;
    layer_declare(l, setup, d.split.blocks * d.split.shares, 1);
    setup->cost = nanoseconds(cycles) + parts_price(setup, l, &d.panels);
    return OPD_OK;
}

static void pack_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct direct *d = args->plan;
    const struct panel *panel = &d->panels.at[index];
    panel_pack(&d->layer, args->desc, args->source, panel, args->packed + panel->before * d->depth);
}

static void pack_narrow(const void *arg, int64_t vector, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct direct *d = args->plan;
    const struct layer *l = &d->layer;
    const int64_t lanes = l->blocking.lanes;
    narrow_block_read(l, args->desc, args->source,
                      (struct filter_block){&(struct panel){vector * lanes, .width = lanes},
                                            {0, l->group_in},
                                            args->packed + vector * lanes * d->depth,
                                            l->group_in * lanes});
}

/* A weight in the caller's filter, by its channels within a group. */
static float weight_at(const struct packing *args, int64_t group, int64_t in, int64_t out,
                       const int64_t *position)
{
    const struct layer *l = &((const struct direct *)args->plan)->layer;
    return args->source[l->transposed
                            ? image_offset(args->desc, group * l->group_in + in, out, position)
                            : image_offset(args->desc, group * l->group_out + out, in, position)];
}

static void pack_folded(const void *arg, int64_t group, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct direct *d = args->plan;
    const struct layer *l = &d->layer;
    const int64_t floats = d->depth * folded_width(d->folding);
    float *to = memset(args->packed + group * floats, 0, (size_t)floats * sizeof(float));
    int64_t columns[MOST_FOLDED_VECTORS * LINE_FLOATS], position[OPD_AXES];
    for (int64_t out = 0; out < l->group_out; out++)
        columns[out] = folded_offset(d->folding, 0, out);
    for (int64_t term = 0; term < d->depth; term++) {
        float *row = to + folded_offset(d->folding, term, 0);
        unravel(term / l->group_in, l->p.kernel, position);
        for (int64_t out = 0, in = term % l->group_in; out < l->group_out; out++)
            row[columns[out]] = weight_at(args, group, in, out, position);
    }
}

static void pack_dots(const void *arg, int64_t group, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct direct *d = args->plan;
    const struct layer *l = &d->layer;
    const int64_t lanes = l->blocking.lanes, floats = d->depth * l->group_out;
    for (int64_t i = 0; i < floats; i++) {
        int64_t tap = i, position[OPD_AXES];
        const int64_t lane = take_digit(&tap, lanes), out = take_digit(&tap, l->group_out);
        const int64_t in = take_digit(&tap, steps_per_tap(d)) * lanes + lane;
        unravel(tap, l->p.kernel, position);
        args->packed[group * floats + i] =
            in < l->group_in ? weight_at(args, group, in, out, position) : 0;
    }
}

static const struct {
    opd_task *pack;
    const char *format, *words;
} feeds[] = {[RUNS] = {pack_panel, "taps", "runs of channels"},
             [STEPS] = {pack_panel, "taps", "channel by channel"},
             [FOLDED] = {pack_folded, "folds", "several terms to a vector"},
             [NARROW] = {pack_narrow, "vectors", "several groups to a vector"},
             [DOTS] = {pack_dots, "columns", "dot products"}};

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct direct *d = call->data;
    const struct packing filter = {d, desc, source, packed};
    if (is_guarded(d->layer.format))
        pack_guarded(call, &d->layer, &d->panels, filter);
    else
        call->host->parallel_for(call, d->panels.count, feeds[d->feed].pack, &filter);
    return OPD_OK;
}

/* `like` is NULL, or a plan of the same filter whose list of panels is to be shared. */
static opd_status make_plan(opd_setup *setup, bool is_fallback, const struct direct *like,
                            struct direct **made)
{
    struct direct *d = *made = setup->host->plan_allocate(setup, sizeof *d);
    if (!d)
        return OPD_OUT_OF_MEMORY;
    *d = plan(is_fallback ? layer_in_f32(setup) : layer_of(setup), setup, is_fallback);
    const struct layer *l = &d->layer;
    if (like)
        d->panels.at = like->panels.at;
    else if (has_panels(d->feed))
        TRY(panels_list(&d->panels, l, setup));
    TRY(regions_plan(&d->regions, l, setup));
    d->room = room_for(l, d->block, min64(MOST_PIECES * d->most_spans, SPAN_ROOM + d->most_spans));
    setup->worker_scratch_bytes = (size_t)d->room.end * sizeof(float) +
                                  (size_t)d->block * 2 * sizeof(ptrdiff_t) +
                                  (size_t)l->taps * sizeof(struct span) +
                                  (size_t)(SPAN_ROOM + d->most_spans) * sizeof(struct run);
    return OPD_OK;
}

opd_status direct_prepare_fallback(opd_setup *setup, const struct direct *like,
                                   struct direct **plan)
{
    return make_plan(setup, true, like, plan);
}

/* A stem's feed follows its input's layout, which may be another. */
opd_status direct_reshape(opd_setup *setup, const opd_setup *prepared)
{
    const struct direct *like = prepared->data;
    struct direct *d = NULL;
    TRY(make_plan(setup, false, like, &d));
    setup->data = d;
    return d->feed == like->feed ? OPD_OK : OPD_DECLINED;
}

opd_status direct_prepare(opd_setup *setup)
{
    struct direct *d = NULL;
    TRY(make_plan(setup, false, NULL, &d));
    const struct layer *l = &d->layer;
    setup->data = d;
    snprintf(setup->detail, sizeof setup->detail,
             "%s, %s, %" PRId64 " x %" PRId64 " tasks of %" PRId64 " pixels", l->format->name,
             feeds[d->feed].words, d->split.blocks, d->split.shares, min64(d->block, d->pixels));
    return panels_request_packing(
        l, setup, OPD_CONV_FILTER, feeds[d->feed].format,
        is_guarded(l->format) ? packed_floats(l, &d->panels) : weight_floats(d), pack);
}
