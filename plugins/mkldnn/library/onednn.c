#include "onednn.h"

#include "../../common/hash.h"
#include "../../common/util.h"

#include <string.h>

struct layouts {
    layout src, weights, bias, dst;
};

static dnnl_prop_kind_t direction(const struct request *r)
{
    return r->training ? dnnl_forward_training : dnnl_forward_inference;
}

/* The SSE4.1 kernels crash on unaligned memory, and read past a residual. */
static bool is_shunned(const_dnnl_primitive_desc_t desc, const struct request *r)
{
    const char *name = implementation_of(desc);
    return strstr(name, "sse41") || (r->shunned && strstr(name, r->shunned));
}

#define WINDOW r->strides, r->gaps, r->before, r->after
#define POOL_WINDOW r->strides, r->kernel, r->gaps, r->before, r->after
#define PARAMETERS r->function.alpha, r->function.beta

#if DNNL_VERSION_MAJOR >= 3

static layout make_layout(const struct shape *s, dnnl_memory_desc_t *own)
{
    const dnnl_status_t status =
        s->tag ? dnnl_memory_desc_create_with_tag(own, s->rank, s->dims, s->type, s->tag)
               : dnnl_memory_desc_create_with_strides(own, s->rank, s->dims, s->type, s->strides);
    return status == dnnl_success ? *own : NULL;
}

static void free_layout(dnnl_memory_desc_t *own)
{
    if (*own)
        dnnl_memory_desc_destroy(*own);
}

struct placement placement_of(layout actual)
{
    struct placement b = {0};
    dnnl_memory_desc_query(actual, dnnl_query_ndims_s32, &b.rank);
    dnnl_memory_desc_query(actual, dnnl_query_inner_nblks_s32, &b.blocks);
    dnnl_memory_desc_query(actual, dnnl_query_padded_dims, &b.dims);
    dnnl_memory_desc_query(actual, dnnl_query_strides, &b.strides);
    dnnl_memory_desc_query(actual, dnnl_query_inner_blks, &b.block_sizes);
    dnnl_memory_desc_query(actual, dnnl_query_inner_idxs, &b.block_axes);
    return b;
}

static dnnl_status_t create_sum(dnnl_primitive_desc_t *desc, dnnl_engine_t engine,
                                const struct request *r, struct layouts l,
                                dnnl_primitive_attr_t attr)
{
    layout terms[OPD_MAX_SLOTS];
    for (int i = 0; i < r->count; i++)
        terms[i] = l.src;
    return dnnl_sum_primitive_desc_create(desc, engine, l.dst, (int)r->count, r->scales, terms,
                                          attr);
}

static dnnl_status_t create_first(dnnl_primitive_desc_t *desc, dnnl_engine_t engine,
                                  const struct request *r, struct layouts l,
                                  dnnl_primitive_attr_t attr)
{
    const dnnl_alg_kind_t algorithm = r->function.algorithm;
    switch (r->primitive) {
    case CONV:
        return dnnl_convolution_forward_primitive_desc_create(
            desc, engine, direction(r), algorithm, l.src, l.weights, l.bias, l.dst, WINDOW, attr);
    case DECONV:
        return dnnl_deconvolution_forward_primitive_desc_create(
            desc, engine, direction(r), algorithm, l.src, l.weights, l.bias, l.dst, WINDOW, attr);
    case CONV_DATA:
        return dnnl_convolution_backward_data_primitive_desc_create(
            desc, engine, algorithm, l.src, l.weights, l.dst, WINDOW, NULL, attr);
    case CONV_FILTER:
        return dnnl_convolution_backward_weights_primitive_desc_create(
            desc, engine, algorithm, l.src, l.weights, NULL, l.dst, WINDOW, NULL, attr);
    case POOL:
        return dnnl_pooling_forward_primitive_desc_create(desc, engine, direction(r), algorithm,
                                                          l.src, l.dst, POOL_WINDOW, attr);
    case POOL_GRAD:
        return dnnl_pooling_backward_primitive_desc_create(desc, engine, algorithm, l.src, l.dst,
                                                           POOL_WINDOW, r->forward, attr);
    case LRN:
        return dnnl_lrn_forward_primitive_desc_create(desc, engine, direction(r), algorithm, l.src,
                                                      l.dst, r->count, PARAMETERS, r->k, attr);
    default:
        return dnnl_lrn_backward_primitive_desc_create(desc, engine, algorithm, l.src, l.dst, l.src,
                                                       r->count, PARAMETERS, r->k, r->forward,
                                                       attr);
    }
}

static dnnl_status_t create(dnnl_primitive_desc_t *desc, dnnl_engine_t engine,
                            const struct request *r, struct layouts l, dnnl_primitive_attr_t attr)
{
    dnnl_status_t status = create_first(desc, engine, r, l, attr);
    while (status == dnnl_success && is_shunned(*desc, r))
        if ((status = dnnl_primitive_desc_next_impl(*desc)) != dnnl_success)
            dnnl_primitive_desc_destroy(*desc);
    return status;
}

#else

static layout make_layout(const struct shape *s, dnnl_memory_desc_t *own)
{
    const dnnl_status_t status =
        s->tag ? dnnl_memory_desc_init_by_tag(own, s->rank, s->dims, s->type, s->tag)
               : dnnl_memory_desc_init_by_strides(own, s->rank, s->dims, s->type, s->strides);
    return status == dnnl_success ? own : NULL;
}

static void free_layout(dnnl_memory_desc_t *own)
{
    (void)own;
}

struct placement placement_of(layout actual)
{
    const dnnl_blocking_desc_t *b = &actual->format_desc.blocking;
    return (struct placement){actual->ndims, b->inner_nblks, actual->padded_dims,
                              b->strides,    b->inner_blks,  b->inner_idxs};
}

static dnnl_status_t create_sum(dnnl_primitive_desc_t *desc, dnnl_engine_t engine,
                                const struct request *r, struct layouts l,
                                dnnl_primitive_attr_t attr)
{
    dnnl_memory_desc_t terms[OPD_MAX_SLOTS];
    for (int i = 0; i < r->count; i++)
        terms[i] = *l.src;
    return dnnl_sum_primitive_desc_create(desc, l.dst, (int)r->count, r->scales, terms, attr,
                                          engine);
}

union operation {
    dnnl_convolution_desc_t conv;
    dnnl_pooling_v2_desc_t pool;
    dnnl_lrn_desc_t lrn;
};

static dnnl_status_t describe_operation(union operation *op, const struct request *r,
                                        struct layouts l)
{
    const struct function f = r->function;
    switch (r->primitive) {
    case CONV:
        return dnnl_dilated_convolution_forward_desc_init(&op->conv, direction(r), f.algorithm,
                                                          l.src, l.weights, l.bias, l.dst, WINDOW);
    case DECONV:
        return dnnl_dilated_deconvolution_forward_desc_init(
            &op->conv, direction(r), f.algorithm, l.src, l.weights, l.bias, l.dst, WINDOW);
    case CONV_DATA:
        return dnnl_dilated_convolution_backward_data_desc_init(&op->conv, f.algorithm, l.src,
                                                                l.weights, l.dst, WINDOW);
    case CONV_FILTER:
        return dnnl_dilated_convolution_backward_weights_desc_init(&op->conv, f.algorithm, l.src,
                                                                   l.weights, NULL, l.dst, WINDOW);
    case POOL:
        return dnnl_pooling_v2_forward_desc_init(&op->pool, direction(r), f.algorithm, l.src, l.dst,
                                                 POOL_WINDOW);
    case POOL_GRAD:
        return dnnl_pooling_v2_backward_desc_init(&op->pool, f.algorithm, l.src, l.dst,
                                                  POOL_WINDOW);
    case LRN:
        return dnnl_lrn_forward_desc_init(&op->lrn, direction(r), f.algorithm, l.src, r->count,
                                          PARAMETERS, r->k);
    default:
        return dnnl_lrn_backward_desc_init(&op->lrn, f.algorithm, l.dst, l.src, r->count,
                                           PARAMETERS, r->k);
    }
}

static dnnl_status_t create(dnnl_primitive_desc_t *desc, dnnl_engine_t engine,
                            const struct request *r, struct layouts l, dnnl_primitive_attr_t attr)
{
    union operation op;
    dnnl_primitive_desc_iterator_t all = NULL;
    dnnl_status_t status = describe_operation(&op, r, l);
    if (status == dnnl_success)
        status = dnnl_primitive_desc_iterator_create(&all, &op, attr, engine, r->forward);
    while (status == dnnl_success && (*desc = dnnl_primitive_desc_iterator_fetch(all)) &&
           is_shunned(*desc, r)) {
        dnnl_primitive_desc_destroy(*desc);
        status = dnnl_primitive_desc_iterator_next(all);
    }
    dnnl_primitive_desc_iterator_destroy(all);
    return status;
}

#endif

/* `own` starts zeroed, and is for free_layout. NULL for no tensor, or one that oneDNN refuses. */
static layout open_layout(const struct shape *s, dnnl_memory_desc_t *own)
{
    return s->known || !s->rank ? s->known : make_layout(s, own);
}

/* The arithmetic is strict whatever ONEDNN_DEFAULT_FPMATH_MODE says. */
static bool set_attributes(dnnl_primitive_attr_t attr)
{
    return !dnnl_primitive_attr_set_scratchpad_mode(attr, dnnl_scratchpad_mode_user) &&
           !dnnl_primitive_attr_set_fpmath_mode(attr, dnnl_fpmath_mode_strict);
}

dnnl_primitive_desc_t onednn_describe(dnnl_engine_t engine, const struct request *r)
{
    dnnl_memory_desc_t own[4] = {0};
    const struct layouts l = {open_layout(&r->src, &own[0]), open_layout(&r->weights, &own[1]),
                              open_layout(&r->bias, &own[2]), open_layout(&r->dst, &own[3])};
    dnnl_primitive_attr_t attr = NULL;
    dnnl_primitive_desc_t desc = NULL;
    dnnl_status_t status = dnnl_invalid_arguments;
    if (l.src && l.dst && dnnl_primitive_attr_create(&attr) == dnnl_success && set_attributes(attr))
        status = r->primitive == REORDER
                     ? dnnl_reorder_primitive_desc_create(&desc, l.src, engine, l.dst, engine, attr)
                     : (r->primitive == SUM ? create_sum : create)(&desc, engine, r, l, attr);
    dnnl_primitive_attr_destroy(attr);
    for (int i = 0; i < 4; i++)
        free_layout(&own[i]);
    return status == dnnl_success ? desc : NULL;
}

int64_t offset_along(const struct placement *p, int axis, int64_t index)
{
    int64_t offset = 0, step = 1;
    for (int i = p->blocks - 1; i >= 0; step *= p->block_sizes[i--])
        if (p->block_axes[i] == axis)
            offset += step * take_digit(&index, p->block_sizes[i]);
    return offset + index * p->strides[axis];
}

bool layout_equals(layout actual, const struct shape *shape)
{
    dnnl_memory_desc_t own = {0};
    layout other = open_layout(shape, &own);
    const bool equal = other && dnnl_memory_desc_equal(actual, other);
    free_layout(&own);
    return equal;
}

uint64_t layout_hash(layout actual)
{
    const struct placement b = placement_of(actual);
    const size_t axes = (size_t)b.rank * sizeof(dnnl_dim_t),
                 blocks = (size_t)b.blocks * sizeof(dnnl_dim_t);
    const uint64_t outer = hash_bytes(hash_bytes(dnnl_memory_desc_get_size(actual), b.dims, axes),
                                      b.strides, b.strides ? axes : 0);
    return hash_bytes(hash_bytes(outer, b.block_sizes, blocks), b.block_axes, blocks);
}

const char *implementation_of(const_dnnl_primitive_desc_t desc)
{
    const char *name = "";
    dnnl_primitive_desc_query(desc, dnnl_query_impl_info_str, 0, (void *)&name);
    return name;
}
