/* What the two filter passes share. Their sums run over all the pixels, in chunks. Tasks split the
 * chunks into parts and the panels into shares. Each part sums into a filter of its own, in panel
 * order, and the parts are added in a fixed order. */
#pragma once

#include "../cost/cost.h"
#include "panels.h"

struct partials {
    struct layer layer;
    struct panels panels;
    int64_t chunks;
    struct split split; /* Its blocks are the parts. */
};

/* How many parts a sum of `chunks` takes: a multiple of `parts`. A very long one gets more, up to
 * `room`, so that no float takes too many chunks; and past `room` if the contract needs that. */
int64_t partials_for_length(int64_t parts, int64_t chunks, int64_t room);
/* Chooses `split`, once the other members are set. */
void partials_split(struct partials *partials);
/* The floats in one part's filter. */
int64_t partials_floats(const struct partials *partials);

/* The call's scratch, for all the parts. */
static inline size_t partials_bytes(const struct partials *partials)
{
    return (size_t)(partials->split.blocks * partials_floats(partials)) * sizeof(float);
}

/* Some input channels of a panel, in a part's filter in the call's scratch. */
struct filter_block partials_block(const opd_call *call, const struct partials *partials,
                                   int64_t part, const struct panel *panel, struct range channels);
/* Hands a block with the whole sum to the caller. */
void partials_emit(const opd_call *call, const struct partials *partials,
                   struct filter_block block);
/* Runs the tasks, whose argument is the call. If there is just one part, they emit their own. */
void partials_run(const opd_call *call, const struct partials *partials, opd_task *task);
/* Whether the totals that a run has left are all finite. */
bool partials_are_finite(const opd_call *call, const struct partials *partials);
