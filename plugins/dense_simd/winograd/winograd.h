/* The plan of Winograd's forward pass, and the layout of its packing: the transformed weights, then
 * the plain ones for the outputs that the guard doubts, and then their survey. */
#pragma once

#include "../direct/direct.h"
#include "../guard/tiles.h"
#include "../product/cost.h"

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
    /* From an output to the same one in the next tile, to prefetch what is not in L2; or 0. */
    ptrdiff_t next_out;
    /* Whether to prefetch the next block's input. Its guard reads a dilation's grids, which the
     * hardware does not follow. */
    bool fetches_input;
    float least_weight; /* The survey's `least_weight`. */
    struct tile_guard guard;
    struct direct *direct;
    struct usage usage;
    struct run_list {
        const struct run *runs;
        int64_t count;
    } (*runs)[RIM_SETS]; /* By phase, and by the rims that a plane is on. */
};

static inline int64_t weight_plane(const struct winograd *w)
{
    return odd_lines(w->panels.width * w->depth);
}

static inline int64_t transformed_floats(const struct winograd *w)
{
    return w->tiling.phases * w->tiling.planes * weight_plane(w);
}

static inline int64_t plain_floats(const struct winograd *w)
{
    return w->panels.width * w->layer.taps * w->layer.group_in;
}

struct survey winograd_survey(const struct winograd *w, const float *packed);
opd_status winograd_request_packing(const struct winograd *w, opd_setup *setup);
