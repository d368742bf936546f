/* Calling oneDNN within the context's thread budget. */
#pragma once

#include "onednn.h"

#include <opdock/plugin.h>
#include <sched.h>
#include <stdatomic.h>

/* The backend's state. */
struct runtime {
    dnnl_engine_t engine;
    atomic_int threads; /* That primitives are made for; 0 before the first. */
    cpu_set_t
        processors; /* The process's, which the core gives the thread that starts a backend. */
};

static inline dnnl_engine_t engine_of(const opd_setup *setup)
{
    return ((const struct runtime *)setup->backend->state)->engine;
}

/* As onednn_describe. */
dnnl_primitive_desc_t describe(const opd_setup *setup, const struct request *request);
opd_status make_primitive(const opd_setup *setup, const_dnnl_primitive_desc_t desc,
                          dnnl_primitive_t *primitive);

struct execution {
    const_dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    int count;
    const dnnl_exec_arg_t *arguments;
};
opd_status execute_primitive(const opd_setup *setup, const struct execution *execution);

/* OPD_OK for dnnl_success. */
opd_status checked(const opd_setup *setup, dnnl_status_t status, const char *doing);
