/* One interface to oneDNN 2.6 and 3.x. Only onednn.c knows which of them it is built on. */
#pragma once

#include <dnnl.h>
#include <stdbool.h>

/* oneDNN's own descriptor of memory, which belongs to some primitive. */
#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t layout;
#else
typedef const dnnl_memory_desc_t *layout;
#endif

/* A tensor, by `known` if that is set, else by `tag` if that is, else by `strides`. A rank of 0
 * means none. */
struct shape {
    layout known;
    int rank;
    dnnl_data_type_t type;
    dnnl_format_tag_t tag;
    dnnl_dims_t dims, strides;
};

struct function {
    dnnl_alg_kind_t algorithm;
    float alpha, beta;
};

enum primitive {
    CONV,
    DECONV,
    CONV_DATA,
    CONV_FILTER,
    POOL,
    POOL_GRAD,
    LRN,
    LRN_GRAD,
    SUM,
    REORDER
};

/* A gradient's tensors have the shapes of the forward ones. */
struct request {
    enum primitive primitive;
    struct function function;
    bool training;
    struct shape src, weights, bias, dst;
    dnnl_dims_t strides, gaps, kernel, before, after;
    dnnl_dim_t count;                    /* LRN's window, or a sum's inputs. */
    float k;                             /* LRN's. */
    const float *scales;                 /* A sum's. */
    const_dnnl_primitive_desc_t forward; /* For a gradient other than a convolution's. */

    const char *shunned; /* Implementations with this in their name are passed over; or NULL. */
};

/* For the caller to destroy; NULL if oneDNN has nothing for it. It needs a scratchpad argument,
 * since with oneDNN's own, a primitive crashes on any thread but the one that made it. */
dnnl_primitive_desc_t onednn_describe(dnnl_engine_t engine, const struct request *request);

/* How a layout places its elements. It points into the layout. */
struct placement {
    int rank, blocks;
    const dnnl_dim_t *dims, *strides, *block_sizes, *block_axes;
};

struct placement placement_of(layout actual);
/* An element's offset is the sum of these over its axes. */
int64_t offset_along(const struct placement *p, int axis, int64_t index);

bool layout_equals(layout actual, const struct shape *shape);
/* Of everything that says where an element is. */
uint64_t layout_hash(layout actual);

static inline layout layout_of(const_dnnl_primitive_desc_t desc, int argument)
{
    return dnnl_primitive_desc_query_md(desc, dnnl_query_exec_arg_md, argument);
}

const char *implementation_of(const_dnnl_primitive_desc_t desc);
