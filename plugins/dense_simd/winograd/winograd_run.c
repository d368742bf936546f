/* Winograd convolution. A task takes a block of tiles through a share of the panels, while the
 * block is still in cache:
 *
 *     input -> patches[plane][tile][channel] -> sums[plane][tile][column] -> output
 *                    times weights[phase][plane][panel][channel][column]
 *
 * First the guard looks at the block. The outputs that it doubts are left out, and direct
 * convolution computes them at the end.
 */
#include "../kernels.h"
#include "winograd.h"

#include <string.h>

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
