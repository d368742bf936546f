/* Direct convolution: a tile's rows are output pixels, and its spans are the taps. A task takes a
 * block of pixels through a share of the panels. */
#include "../../common/epilogue/epilogue.h"
#include "../kernels.h"
#include "direct.h"
#include "plan.h"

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
