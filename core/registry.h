/* The registry: a context's backends, and the operators, kernels and devices that they have added.
 */
#pragma once

#include "op_type.h"
#include "suggestion.h"

struct registry {
    const opd_options *options;
    struct arena *arena;
    const opd_host *host;
    struct list backends; /* struct backend: the enabled ones, then others that were found. */
    struct list ops;      /* struct op_type */
    struct list kernels;  /* struct kernel */
    struct list places;   /* opd_place */
};

struct backend {
    opd_backend public; /* First, so that the host's functions get from one to the other. */
    struct registry *registry;
    const opd_cpu *cpu;
    opd_plugin plugin;
    opd_backend_info info;
    const char *origin; /* FILE:LINE of the line that enabled it. */
    bool is_configured; /* The ini file enabled it, and not the caller's own list. */
    bool starting;
};

struct kernel {
    opd_kernel public;
    struct backend *backend;
    opd_kernel_info info;
    bool is_reference; /* It came with its operator's schema. */
};

/* The backend of that name, added as not enabled if it is new. NULL if memory runs out. */
struct backend *registry_add_backend(struct registry *registry, const char *name);
/* `owner` is NULL for a standard operator. */
opd_status registry_add_op(struct registry *registry, const opd_schema *schema,
                           struct backend *owner);
opd_status registry_add_kernel(struct backend *backend, const opd_kernel *kernel);
/* Once all backends have started: settles the operators' names, and gives each its kernels. */
opd_status registry_link_kernels(struct registry *registry);
/* Stops the backends, in reverse order. */
void registry_stop(struct registry *registry);

/* The operator that a caller means by `name`: the first plugin's of that name, or else the standard
 * one. OWNER:NAME picks one. NULL comes with a message. */
const struct op_type *registry_find_op(const struct registry *registry, const char *name);
/* The same for a backend's kernels and schemas, which were written for its own operator of that
 * name, or else for the standard one. `asker` is NULL for the library's own steps. */
const struct op_type *registry_resolve_op(const struct registry *registry, const char *name,
                                          const struct backend *asker);
/* NULL for a standard operator. */
const struct backend *op_owner(const struct op_type *type);
/* That backend's name, or "opdock". */
const char *op_owner_name(const struct op_type *type);
/* `name` may be in any case, and end in ".so" or ":KERNEL". NULL if there is none. */
struct backend *registry_find_backend(const struct registry *registry, const char *name);
/* "; the nearest is 'NAME'", among the backends and the names that `suggestion` has seen. */
struct label registry_suggest_backend(const struct registry *registry,
                                      struct suggestion suggestion);
/* Fails if the descriptor is in a place that no backend here has added. */
opd_status registry_check_place(const struct registry *registry, const opd_desc *desc);
