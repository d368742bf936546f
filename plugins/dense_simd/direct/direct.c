/* Direct convolution: a tile's rows are output pixels, and its spans are the taps. A task takes a
 * block of pixels through a share of the panels. */
#include "direct.h"

#include "../../common/epilogue/epilogue.h"
#include "../cost/cost.h"
#include "../kernels.h"
#include "../product/folded.h"
#include "../product/multiply.h"
#include "regions.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* How a sum's terms reach the register tile. */
enum feed {
    RUNS,   /* Runs of a tap's channels, or of several taps that are neighbours. */
    STEPS,  /* Single channels, where runs would be short or the channels lie in planes. */
    FOLDED, /* Runs, with several terms in each vector, for a few outputs. */
    NARROW, /* Narrow groups: several of them fill one vector. */
    DOTS    /* Vectors along the input channels, for very few outputs. */
};

enum {
    STEM_CHANNELS = 4,    /* Up to RGBA. */
    SHORTEST_RUN = 8,     /* Two turns of the tile's unrolled loop. */
    FEWEST_DOT_STEPS = 4, /* To pay for the sum across the lanes. */
    SPAN_ROOM = 2048      /* Room for MOST_PIECES pieces' runs or steps, in 48 KB. */
};

struct direct {
    struct layer layer;
    struct panels panels; /* Listed for RUNS and STEPS. Else each is a vector, or a group. */
    struct regions regions;
    enum feed feed;
    struct folding folding;
    int64_t pixels, depth;
    struct room room;
    int64_t block; /* The most pixels in a block. */
    struct split split;
    int64_t most_spans; /* The most runs or steps in one region. */
    /* Whether to prefetch the next block's input, as the weights stay in L2. */
    bool fetches_input;
    /* Whether the activation is a pass of its own, as one pixel would leave most lanes idle. */
    bool activates_late;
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

/* Those that a product reads. */
static int64_t weight_floats(const struct direct *d)
{
    return d->panels.width * d->depth;
}

static bool has_runs(enum feed feed)
{
    return feed == RUNS || feed == FOLDED;
}

static bool has_panels(enum feed feed)
{
    return feed == RUNS || feed == STEPS;
}

static int64_t steps_per_tap(const struct direct *d)
{
    return d->feed == NARROW
               ? 1
               : ceil_div(d->layer.group_in, d->feed == DOTS ? d->layer.blocking.lanes : 1);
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

/* A worker's lists, for the part of a block that it is working on. */
struct lists {

    ptrdiff_t *in_at, *out_at;
    struct span *taps;
    void *spans, *spans_end;
};

static struct lists lists_in(const struct direct *d, void *scratch)
{
    struct lists lists = {.in_at = (ptrdiff_t *)((float *)scratch + d->room.end)};
    lists.out_at = lists.in_at + d->block;
    lists.taps = (struct span *)(lists.out_at + d->block);
    lists.spans = lists.taps + d->layer.taps;
    lists.spans_end = (struct run *)lists.spans + SPAN_ROOM;
    return lists;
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

static void list_runs(const struct layer *l, int64_t taps, struct lists *lists, struct product *p)
{
    const int64_t pitch = layer_tap_terms(l);
    struct run *end = lists->spans;
    const struct span *tap = lists->taps;
    p->runs = end;
    for (int64_t i = 0, joined = 0, terms = 0; i < taps; i += joined) {
        for (joined = 1; i + joined < taps && pitch == l->group_in &&
                         tap[i + joined].weight == tap[i].weight + joined &&
                         tap[i + joined].in == tap[i].in + joined * pitch;)
            joined++;
        end = runs_add(end, (struct span){tap[i].in, tap[i].weight * pitch}, joined * l->group_in,
                       &terms);
    }
    p->count = end - p->runs;
    lists->spans = end;
}

static void list_steps(const struct direct *d, int64_t taps, struct lists *lists, struct product *p)
{
    const int64_t count = steps_per_tap(d);
    const ptrdiff_t stride = d->feed == DOTS ? d->layer.blocking.lanes : d->layer.in.channel;
    struct span *end = lists->spans;
    p->steps = end;
    for (const struct span *tap = lists->taps; tap < lists->taps + taps; tap++)
        for (int64_t c = 0; c < count; c++)
            *end++ = (struct span){tap->in + c * stride, tap->weight * count + c};
    p->count = end - p->steps;
    lists->spans = end;
}

struct direct_args {
    const struct direct *plan;
    const float *in, *weights;
    float *out;
    struct fusion fusion;
    const uint8_t *is_wanted; /* By output pixel, or NULL for all. */
};

/* Leaves in the lists only those of the pixels that are wanted, and returns how many. */
static int64_t keep_wanted(const struct direct_args *args, const struct region *region,
                           struct range pixels, struct lists *lists)
{
    const struct layer numbered = layer_numbering_outputs(&args->plan->layer);
    ptrdiff_t numbers[MOST_BLOCK_ROWS];
    int64_t kept = 0;
    region_list_pixels(region, &numbered, pixels, lists->in_at, numbers);
    for (int64_t i = 0; i < range_size(pixels); i++) {
        lists->in_at[kept] = lists->in_at[i];
        lists->out_at[kept] = lists->out_at[i];
        kept += args->is_wanted[numbers[i]];
    }
    return kept;
}

/* Describes the pixels at the start of `*pixels` that share a region, and takes them off. Returns
 * whether any of them is wanted. */
static bool take_piece(const struct direct_args *args, struct range *pixels, struct lists *lists,
                       struct product *piece)
{
    const struct direct *d = args->plan;
    const float *in = args->in;
    const struct region region = region_of(&d->regions, &d->layer, pixels->begin);
    const struct range taken = {pixels->begin, min64(pixels->end, region.pixels.end)};
    *piece = (struct product){range_size(taken), .in = in, .in_at = lists->in_at,
                              .out_at = lists->out_at};
    region_list_pixels(&region, &d->layer, taken, lists->in_at, lists->out_at);
    pixels->begin = taken.end;
    if (args->is_wanted)
        piece->rows = keep_wanted(args, &region, taken, lists);
    if (!piece->rows)
        return false;
    lists->in_at += piece->rows;
    lists->out_at += piece->rows;
    const int64_t taps = region_list_taps(&region, &d->layer, lists->taps);

    if (d->fetches_input && taps) {
        const struct layer *l = &d->layer;
        const double step = (double)l->p.stride[OPD_H] * (double)l->p.stride[OPD_W] *
                            (double)l->in.axis[OPD_W] / (1 + l->in_is_short);
        piece->ahead = element_at(in, piece->in_at[piece->rows - 1] + lists->taps[taps - 1].in,
                                  l->in_is_short);
        piece->ahead_share =
            (float)fmin(MOST_BLOCK_ROWS, (double)piece->rows * step / (double)weight_floats(d));
    }
    if (has_runs(d->feed))
        list_runs(&d->layer, taps, lists, piece);
    else
        list_steps(d, taps, lists, piece);
    return true;
}

static void aim(struct product *piece, const struct direct_args *args, const struct panel *panel,
                int64_t first_input)
{
    piece->columns = panel->columns;
    piece->in = args->in + first_input * args->plan->layer.in.channel;
    piece->weights = args->weights + panel->before * args->plan->depth;
    piece->out = element_at(args->out, panel->first, args->fusion.out_is_short);
    piece->fusion = fusion_at(args->fusion, panel->first);
}

static void run_narrow(const struct direct_args *args, struct product *pieces, int count,
                       struct range share)
{
    const struct layer *l = &args->plan->layer;
    const int64_t lanes = l->blocking.lanes;
    /* So many vectors that their weights stay in L1 while the pixels pass. */
    const int64_t most = max64(1, floats_in(l->blocking.strip) / (lanes * args->plan->depth));
    for (int64_t vector = share.begin; vector < share.end; vector += most) {
        const int64_t first = vector * lanes;
        const struct panel some = {first, min64(most, share.end - vector) * lanes, .before = first};
        for (struct product *piece = pieces; piece < pieces + count; piece++) {
            aim(piece, args, &some, first);
            ISA_PICK(lanewise_kernels, l->isa)->multiply_groups(piece, (int)l->group_in, l->taps);
            l->tiles->activate(piece);
        }
    }
}

static void run_dots(const struct direct_args *args, struct product *pieces, int count,
                     struct range share)
{
    const struct layer *l = &args->plan->layer;
    for (int64_t group = share.begin; group < share.end; group++)
        for (struct product *piece = pieces; piece < pieces + count; piece++) {
            const int64_t first = group * l->group_out;
            aim(piece, args, &(struct panel){first, l->group_out, .before = first},
                group * l->group_in);
            ISA_PICK(lanewise_kernels, l->isa)->multiply_dots(piece, l->group_in);
            l->tiles->activate(piece);
        }
}

static void run_folded(const struct direct_args *args, struct product *pieces, int count,
                       struct range share)
{
    const struct direct *d = args->plan;
    const struct layer *l = &d->layer;
    for (int64_t group = share.begin; group < share.end; group++)
        for (struct product *piece = pieces; piece < pieces + count; piece++) {
            aim(piece, args,
                &(struct panel){group * l->group_out, l->group_out,
                                .before = group * folded_width(d->folding)},
                group * l->group_in);
            ISA_PICK(folded_kernels, l->isa)->multiply(piece, d->folding);
            l->tiles->activate(piece);
        }
}

/* A strided transposed layer's pixels are numbered phase by phase. The phases read the same input
 * and write the same lines, so their blocks take turns. */
static int64_t block_in_turn(const struct direct *d, int64_t turn)
{
    const int64_t phases = d->layer.transposed ? volume(d->layer.p.stride) : 1;
    if (phases == 1 || phases > d->split.blocks)
        return turn;
    const int64_t whole = d->split.blocks / phases * phases;
    const struct range own = split_evenly(d->split.blocks, phases, turn % phases);
    return turn < whole ? own.begin + turn / phases : own.end - 1;
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const struct direct_args *args = arg;
    const struct direct *d = args->plan;
    const int64_t block = block_in_turn(d, take_digit(&task, d->split.blocks));
    const struct range share = split_evenly(d->panels.count, d->split.shares, task);
    struct range pixels = {block * d->block, min64((block + 1) * d->block, d->pixels)};
    while (range_size(pixels) > 0) {
        struct lists lists = lists_in(d, scratch);
        struct product pieces[MOST_PIECES];
        int count = 0;
        while (range_size(pixels) > 0 && count < MOST_PIECES && lists.spans < lists.spans_end)
            count += take_piece(args, &pixels, &lists, &pieces[count]);
        if (!count)
            return;
        if (!has_panels(d->feed))
            (d->feed == NARROW ? run_narrow
             : d->feed == DOTS ? run_dots
                               : run_folded)(args, pieces, count, share);
        else
            multiply_block(&(struct block){&d->layer, &d->panels, &d->room, args->weights,
                                           args->out, args->fusion, d->split.blocks == 1,
                                           d->fetches_input, pieces, count, share, scratch});
    }
}

static void activate_share(const void *arg, int64_t share, void *scratch)
{
    (void)scratch;
    const struct direct_args *args = arg;
    const struct layer *l = &args->plan->layer;
    const struct range some =
        split_evenly(args->plan->pixels * l->p.out_channels, l->threads, share);
    epilogue_for(OPD_F32, l->isa)
        ->run(&(struct epilogue_block){1, range_size(some), args->out + some.begin,
                                       args->out + some.begin, .activation = l->p.activation});
}

void direct_run(const struct direct *d, const opd_call *call, const float *weights,
                const uint8_t *is_wanted)
{
    struct direct_args args = {d,
                               call->inputs[d->layer.in_slot],
                               weights,
                               call->outputs[0],
                               layer_fusion(&d->layer, call),
                               is_wanted};
    const bool activates_late =
        d->activates_late && args.fusion.activation && !args.fusion.finish && !is_wanted;
    if (activates_late)
        args.fusion.activation = NULL;
    call->host->parallel_for(call, d->split.blocks * d->split.shares, run_task, &args);
    if (activates_late)
        call->host->parallel_for(call, d->layer.threads, activate_share, &args);
}

opd_status direct_execute(const opd_call *call)
{
    direct_run(call->data, call, call->inputs[OPD_CONV_FILTER], NULL);
    return OPD_OK;
}
