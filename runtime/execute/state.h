/* What an execution writes to: scratch, kernels' own states, and temporaries on devices. */
#pragma once

#include "../../util/list.h"

struct state_needs {
    const opd_options *heap;
    const struct list *instances;    /* struct instance */
    const struct list *device_temps; /* opd_desc */
};

struct opd_state {
    struct state_needs needs;
    opd_plan *plan;         /* A reference, if the application holds the state. */
    struct opd_state *next; /* While it is idle. */
    char *scratch;
    bool owns_scratch;
    int kernels_ready;
    void **device_temps;
    void *kernel_states[]; /* By instance. */
};

/* The caller gives the new state its scratch. */
opd_status state_create(struct state_needs needs, opd_state **state);
void state_free(opd_state *state);
