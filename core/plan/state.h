/* What an execution writes to: scratch, kernels' own states, and temporaries on devices. */
#ifndef CORE_PLAN_STATE_H
#define CORE_PLAN_STATE_H

#include "plan.h"

struct opd_state {
    opd_plan *plan;
    struct opd_state *next; /* While it is idle. */
    char *scratch;
    bool owns_scratch;
    int kernels_ready;
    void **device_temps;
    void *kernel_states[]; /* By instance. */
};

/* Borrowed scratch belongs to the context, not to a plan, so that successive layers reuse memory
 * that is still in cache and a thousand cached plans do not hold a thousand buffers. */
struct borrowed {
    opd_state *state; /* NULL if the plan needs none. */
    struct scratch *block;
    char *scratch;
};

opd_status borrow(opd_plan *plan, struct borrowed *borrowed);
void give_back(opd_plan *plan, const struct borrowed *borrowed);

void states_drop_idle(opd_plan *plan);
/* Frees the idle scratch that has exactly this size, or all of it for 0. */
void scratch_trim(opd_context *context, size_t bytes);

#endif
