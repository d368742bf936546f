/* Shares a kernel's tasks out among the workers. */
#pragma once

#include "pool.h"

/* An opd_call, with what parallel_for needs behind it. */
struct call {
    opd_call public;
    const opd_options *options;
    char *worker_scratch;
    size_t worker_bytes;
};

void parallel_for(const opd_call *call, int64_t count, opd_task *task, const void *arg);
/* As opd_context_parallel. */
void parallel_calls(const opd_options *options, int threads, int count,
                    void (*call)(void *arg, int index), void *arg);
