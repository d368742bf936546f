/* The operators and kernels of a context, and the order in which each operator asks backends. */
#ifndef CORE_REGISTRY_H
#define CORE_REGISTRY_H

#include "config/backends.h"
#include "op_type.h"

struct kernel {
    opd_kernel public;
    struct backend *backend;
    opd_kernel_info info;
};

/* One place in an order: a backend, or one kernel of it. */
struct preference {
    const struct backend *backend;
    const char *kernel; /* NULL: any. */
    bool named;         /* By the operator's own priority line or by the caller. */
};

opd_status registry_add_op(opd_context *context, const opd_schema *schema,
                           const struct op_rules *rules);
opd_status registry_add_kernel(struct backend *backend, const opd_kernel *kernel);
/* Once all backends have started: gives each operator its kernels and its order. */
opd_status registry_finish(opd_context *context);

/* NULL comes with a message. */
const struct op_type *registry_find(const opd_context *context, const char *name);

#endif
