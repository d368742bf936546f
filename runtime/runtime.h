/* The part of a context that ops, weights and plans use and keep alive. All but the cache and the
 * idle scratch is fixed once the context has been created. */
#pragma once

#include "execute/scratch.h"
#include "tuning/winners.h"

struct plan_cache;

struct runtime {
    opd_options options;
    struct arena arena;     /* It holds the whole context. */
    atomic_long references; /* The application's, and one for each op, plan and weights handle. */
    struct registry registry;
    struct tuning tuning;
    opd_dtype precision;
    bool flush_denormals;
    struct scratch_pool scratch;
    struct plan_cache *cache;
};

/* A context starts with its runtime. */
static inline struct runtime *runtime_of(const opd_context *context)
{
    return (struct runtime *)context;
}

struct runtime *runtime_retain(struct runtime *runtime);
/* The last release stops the backends, and frees the context. */
void runtime_release(struct runtime *runtime);
