/* The registry: a context's backends, and the operators, kernels and devices that they have added.
 */
#ifndef REGISTRY_H
#define REGISTRY_H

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
    const char *origin; /* Of the line that enabled it. */
    bool is_configured; /* The ini file enabled it, and not the caller's own list. */
    bool starting;
};

struct kernel {
    opd_kernel public;
    struct backend *backend;
    opd_kernel_info info;
    bool is_of_first_release; /* By the headers that it was built with. */
};

/* The backend of that name, added as not enabled if it is new. NULL if memory runs out. */
struct backend *registry_add_backend(struct registry *registry, const char *name);
/* `rules` is NULL for none. */
opd_status registry_add_op(struct registry *registry, const opd_schema *schema,
                           const struct op_rules *rules);
opd_status registry_add_kernel(struct backend *backend, const opd_kernel *kernel);
/* Once all backends have started: gives each operator its kernels. */
opd_status registry_link_kernels(struct registry *registry);
/* Stops the backends, in reverse order. */
void registry_stop(struct registry *registry);

/* NULL comes with a message. */
const struct op_type *registry_find_op(const struct registry *registry, const char *name);
/* `name` may be in any case, and end in ".so" or ":KERNEL". NULL if there is none. */
struct backend *registry_find_backend(const struct registry *registry, const char *name);
/* "; the nearest is 'NAME'", among the backends and the names that `suggestion` has seen. */
struct label registry_suggest_backend(const struct registry *registry,
                                      struct suggestion suggestion);
/* Fails if the descriptor is in a place that no backend here has added. */
opd_status registry_check_place(const struct registry *registry, const opd_desc *desc);

#endif
