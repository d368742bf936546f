/* A priority order: which backends are asked for a kernel, and in what sequence. */
#pragma once

#include "registry.h"

#include <strings.h>

/* One place in an order: a backend, or one kernel of it. */
struct preference {
    const struct backend *backend;
    const char *kernel; /* NULL: any. */
    bool named;         /* By the operator's own priority line or by the caller. */
};

static inline bool preference_covers(const struct preference *preference,
                                     const struct kernel *kernel)
{
    return preference->backend == kernel->backend &&
           (!preference->kernel || strcasecmp(preference->kernel, kernel->public.name) == 0);
}

/* Whether it starts with a named preference, and so comes before a saved winner. */
bool order_is_named(const struct list *order);

/* These add to `order`, a list of struct preference, what it does not cover yet. */
opd_status order_add(struct list *order, struct arena *arena, struct preference preference);
/* BACKEND or BACKEND:KERNEL. */
opd_status order_add_named(const struct registry *registry, struct arena *arena, const char *name,
                           struct list *order);
/* The caller's "A,B:KERNEL". */
opd_status order_parse(const struct registry *registry, struct arena *arena, const char *backends,
                       struct list *order);
