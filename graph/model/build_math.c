#include "build.h"

#include <math.h>
#include <string.h>

void need_type(const struct value *x, opd_dtype dtype)
{
    if (x->desc.dtype != dtype)
        refuse("an input is %s, but must be %s", opd_dtype_name(x->desc.dtype),
               opd_dtype_name(dtype));
}

/* The inputs get the result's rank, so that passes and kernels can compare them axis by axis. */
struct value *binary_with_bias(struct graph *g, const char *function, struct value *a,
                               struct value *b, struct value *bias)
{
    struct node *node = node_of(g, "binary", a, b);
    opd_desc result = broadcast(&a->desc, &b->desc);
    node->inputs[2] = bias;
    if (bias)
        result = broadcast(&result, &bias->desc);
    for (struct value **input = node->inputs; *input; input++) {
        need_type(*input, result.dtype);
        *input = align_at(g, *input, result.rank, result.rank - (*input)->desc.rank);
    }
    set_text(g, node, "function", function);
    return node_emit(g, node, &result);
}

struct value *binary(struct graph *g, const char *function, struct value *a, struct value *b)
{
    return binary_with_bias(g, function, a, b, NULL);
}

struct value *with_scalar(struct graph *g, const char *function, struct value *a, double b)
{
    return binary(g, function, a, constant_scalar(g, a->desc.dtype, b));
}

struct value *unary(struct graph *g, const char *function, struct value *x)
{
    struct node *node = node_of(g, "unary", x, NULL);
    set_text(g, node, "function", function);
    return node_emit(g, node, &x->desc);
}

bool is_float(opd_dtype dtype)
{
    return dtype == OPD_F32 || dtype == OPD_F64;
}

struct value *cast(struct graph *g, struct value *x, opd_dtype dtype)
{
    if (x->desc.dtype == dtype)
        return x;
    if (is_float(x->desc.dtype) && !is_float(dtype))
        x = unary(g, "trunc", x);
    opd_desc result = x->desc;
    result.dtype = dtype;
    return node_emit(g, node_of(g, "reorder", x, NULL), &result);
}

static struct value *pool_globally(struct graph *g, const char *mode, struct value *x)
{
    struct node *node = node_of(g, x->desc.rank == 4 ? "pool2d" : "pool3d", x, NULL);
    opd_desc result = x->desc;
    for (int i = 2; i < result.rank; i++)
        result.dims[i] = 1;
    set_text(g, node, "mode", mode);
    set_text(g, node, "global", "true");
    return node_emit(g, node, &result);
}

/* Any axes but an image's own become the width of one, whose channels are the others. */
struct value *reduce(struct graph *g, const char *mode, struct value *x, unsigned axes)
{
    const int rank = x->desc.rank;
    opd_desc result = x->desc;
    int order[OPD_MAX_RANK], kept = 0;
    for (int i = 0, next = rank - __builtin_popcount(axes); i < rank; i++) {
        order[axes >> i & 1 ? next++ : kept++] = i;
        result.dims[i] = axes >> i & 1 ? 1 : result.dims[i];
    }
    if (opd_element_count(&x->desc) == 0)
        return expand(g, constant_scalar(g, result.dtype, strcmp(mode, "avg") ? -INFINITY : NAN),
                      &result);
    if ((rank == 4 || rank == 5) && axes == (1U << rank) - 4)
        return pool_globally(g, mode, x);
    x = permute(g, x, order);
    x = RESHAPE_TO(g, x, 1, shape_span(&x->desc, 0, kept), 1, shape_span(&x->desc, kept, rank));
    return reshape(g, pool_globally(g, mode, x), rank, result.dims);
}
