/* Calling oneDNN on the context's terms: its thread budget, its denormals, and after a fork. */
#ifndef MKLDNN_RUNTIME_H
#define MKLDNN_RUNTIME_H

#include "onednn.h"

#include <opdock/plugin.h>

enum { EXACT_INT8 }; /* The options. */

static inline dnnl_engine_t engine_of(const opd_setup *setup)
{
    return setup->backend->state;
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
    bool needs_whole_team; /* It counts on getting every thread that it was made for. */
};
opd_status execute_primitive(const opd_setup *setup, const struct execution *execution);

/* OPD_OK for dnnl_success. */
opd_status checked(const opd_setup *setup, dnnl_status_t status, const char *doing);

#endif
