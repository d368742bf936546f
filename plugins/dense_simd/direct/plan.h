/* The plan of a direct convolution, which direct.c makes and direct_run.c follows. */
#pragma once

#include "../cost/cost.h"
#include "../product/folded.h"
#include "../product/multiply.h"
#include "regions.h"

/* Room for the runs or steps of MOST_PIECES pieces, in 48 KB. */
enum { SPAN_ROOM = 2048 };

/* How a sum's terms reach the register tile. */
enum feed {
    RUNS,   /* Runs of a tap's channels, or of several taps that are neighbours. */
    STEPS,  /* Single channels, where runs would be short or the channels lie in planes. */
    FOLDED, /* Runs, with several terms in each vector, for a few outputs. */
    NARROW, /* Narrow groups: several of them fill one vector. */
    DOTS    /* Vectors along the input channels, for very few outputs. */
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

/* Those that a product reads. */
static inline int64_t weight_floats(const struct direct *d)
{
    return d->panels.width * d->depth;
}

static inline bool has_runs(enum feed feed)
{
    return feed == RUNS || feed == FOLDED;
}

static inline bool has_panels(enum feed feed)
{
    return feed == RUNS || feed == STEPS;
}

static inline int64_t steps_per_tap(const struct direct *d)
{
    return d->feed == NARROW
               ? 1
               : ceil_div(d->layer.group_in, d->feed == DOTS ? d->layer.blocking.lanes : 1);
}
