/* The child's side of a check, and the memory through which its parent watches it. */
#ifndef CONFORMANCE_WORKER_H
#define CONFORMANCE_WORKER_H

#include "report.h"

#include <stdatomic.h>

struct progress {
    atomic_long ticks;  /* It goes up before each step that should not take long. */
    atomic_int current; /* The kernel that is being checked; `count` after the last. */
    atomic_bool loaded, finished;
    enum { INFERRING, PLANNING, EXECUTING } phase;
    char touched[256]; /* What a crash was near, if that is known. */
    struct check_report report;
};

/* Checks the kernels from progress->current on. */
void work(const struct check_request *request, struct progress *shared);

#endif
