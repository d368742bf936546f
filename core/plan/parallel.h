/* The process's locks, which survive fork(), and the sharing out of a kernel's tasks. */
#ifndef CORE_PLAN_PARALLEL_H
#define CORE_PLAN_PARALLEL_H

#include "pool.h"

enum lock {
    LOCK_LIBRARIES, /* Around libltdl and iniparser, which are not thread-safe. */
    LOCK_TABLES,    /* Around the plan cache, packings and idle states: a few pointer moves. */
    LOCK_COUNT
};

void lock(enum lock which);
void unlock(enum lock which);

/* An opd_call, with what parallel_for needs behind it. */
struct call {
    opd_call public;
    const opd_context *context;
    char *worker_scratch;
    size_t worker_bytes;
};

void parallel_for(const opd_call *call, int64_t count, opd_task *task, const void *arg);

#endif
