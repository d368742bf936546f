/* A context. All but the cache and the idle scratch is fixed once it has been created. */
#ifndef CORE_CONTEXT_H
#define CORE_CONTEXT_H

#include "config/config.h"
#include "plan/cache.h"
#include "tuning/winners.h"

#include <stdatomic.h>

struct opd_context {
    opd_options options;
    struct arena arena;
    atomic_long references; /* The application's, and one for each op, plan and weights handle. */
    struct config config;

    struct list backends; /* struct backend: the enabled ones, then others that were found. */
    struct list ops;      /* struct op_type */
    struct list kernels;  /* struct kernel */
    struct list places;   /* opd_place */
    struct tuning tuning;
    opd_context_info info;

    struct cache cache;
    struct scratch *idle_scratch;
};

opd_context *context_retain(opd_context *context);
void context_release(opd_context *context);

#endif
