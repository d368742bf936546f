/* The plan of Winograd's forward pass. Its packing has the plain weights, for the outputs that the
 * guard doubts, and then their survey.
 *
 * The transformed weights are up to 16 times as large. They are stored after those if they are
 * constant, and worth the price of their memory. Otherwise each execution transforms them, into
 * scratch that stays in the cache: all at its start, or in each task a slice at a time.
 *
 * In a guarded format they are always stored, and followed by the size of each term's channel. The
 * transforms are in f32 all the same, and only their results are rounded. */
#pragma once

#include "../cost/cost.h"
#include "../direct/direct.h"
#include "../guard/tiles.h"
#include "../product/packed.h"

/* The most tiles in a block. The 36 planes of more would outgrow any L2 from 64 channels on. */
enum { MOST_BLOCK = 96 };
enum { MOST_SLICE = 64 }; /* In channels. */

struct winograd {
    struct layer layer;
    struct tiling tiling;
    struct panels panels;
    struct split split;
    int64_t block;              /* The most tiles in a block. */
    int64_t patch_row, sum_row; /* The floats for one tile in one plane. */
    int64_t patch_plane, sum_plane;
    double cycles;
    /* The terms of a plane's sum: a group's channels, for each part of the filter. */
    int64_t depth;
    int64_t column;         /* What a column takes in one plane, in the format. */
    ptrdiff_t staged_pitch; /* Of a plane's rows in a guarded format, or else 0. */
    bool is_stored;
    /* The channels of one panel that a task transforms at a time, or 0 if tasks share the whole. */
    int64_t slice;
    /* From an output to the same one in the next tile, to prefetch what is not in L2; or 0. */
    ptrdiff_t next_out;
    /* Whether to prefetch the next block's input. Its guard reads a dilation's grids, which the
     * hardware does not follow. */
    bool fetches_input;
    float least_weight; /* The survey's `least_weight`. */
    struct tile_guard guard;
    struct direct *direct;
    struct usage usage;
    /* By phase: the rims of planes that each part has no work for, and by the rims that a plane is
     * on, the terms of the parts that remain. */
    struct terms_of_phase {
        uint8_t missing[MOST_PARTS];
        struct run_list {
            const struct run *runs;
            int64_t count;
        } by_rims[RIM_SETS];
    } * terms;
};

/* From one plane of the transformed weights to the next. */
static inline int64_t weight_plane(const struct winograd *w)
{
    return odd_lines(w->slice ? w->panels.widest * w->slice : w->panels.width * w->column);
}

static inline int64_t transformed_floats(const struct winograd *w)
{
    return w->tiling.phases * w->tiling.planes * odd_lines(w->panels.width * w->column);
}

/* What is transformed at the start of an execution, for all tasks. */
static inline int64_t shared_floats(const struct winograd *w)
{
    return w->slice || w->is_stored ? 0 : transformed_floats(w);
}

static inline int64_t plain_floats(const struct winograd *w)
{
    return w->panels.width * w->layer.taps * w->layer.group_in;
}

static inline int64_t stored_at(const struct winograd *w)
{
    return plain_floats(w) + survey_floats(&w->layer, &w->panels, w->tiling.phases);
}

static inline int64_t sizes_at(const struct winograd *w)
{
    return stored_at(w) + transformed_floats(w);
}

struct survey winograd_survey(const struct winograd *w, const float *packed);
opd_status winograd_request_packing(const struct winograd *w, opd_setup *setup);

/* Up to MOST_SLICE channels of one panel. */
struct slice {
    const struct panel *panel;
    struct range channels;
};

/* Where the slice starts in the packing. Its later taps are a whole group's channels further on. */
static inline const float *slice_in(const struct winograd *w, const float *packed, struct slice s)
{
    return packed + s.panel->before * w->layer.taps * w->layer.group_in +
           s.channels.begin * s.panel->width;
}

void winograd_transform_slice(const struct winograd *w, const float *packed, struct slice slice,
                              struct piece piece, struct planes to);
/* Writes to[phase][plane][panel][part][channel][column]. */
void winograd_transform_all(const opd_call *call, const float *packed, float *to);
