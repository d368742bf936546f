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
    struct node *node = node_of(g, "binary", a, b, bias);
    opd_desc result = broadcast(&a->desc, &b->desc);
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
    struct node *node = node_of(g, "unary", x);
    set_text(g, node, "function", function);
    return node_emit(g, node, &x->desc);
}

struct value *converted(struct graph *g, struct value *x, opd_dtype dtype)
{
    opd_desc result = x->desc;
    result.dtype = dtype;
    x = x->half && x->half->desc.dtype == dtype ? x->half : x;
    return x->desc.dtype == dtype ? x : node_emit(g, node_of(g, "reorder", x), &result);
}

struct value *cast(struct graph *g, struct value *x, opd_dtype dtype)
{
    const bool truncates = opd_is_float(x->desc.dtype) && !opd_is_float(dtype) && dtype != OPD_BOOL;
    return converted(g, truncates ? unary(g, "trunc", x) : x, dtype);
}

/* Keeps the bits that the type `to` has room for. A product wraps, so multiplying shifts the others
 * out, and dividing brings these back with their sign. */
static struct value *low_bits(struct graph *g, struct value *x, opd_dtype to)
{
    const int bits = opd_traits(to)->bits;
    const opd_dtype wide = bits < 32 && x->desc.dtype != OPD_S64 ? OPD_S32 : OPD_S64;
    const double shift = ldexp(1, opd_traits(wide)->bits - bits), middle = ldexp(1, bits - 1);
    x = cast(g, x, wide);
    x = is_unsigned(to) ? with_scalar(g, "sub", x, middle) : x;
    x = with_scalar(g, "div", with_scalar(g, "mul", x, shift), shift);
    return is_unsigned(to) ? with_scalar(g, "add", x, middle) : x;
}

struct value *wrapping_cast(struct graph *g, struct value *x, opd_dtype to)
{
    const opd_dtype from = x->desc.dtype;
    const bool fits = from == to || (opd_traits(to)->bits > opd_traits(from)->bits &&
                                     (is_unsigned(from) || !is_unsigned(to)));
    const bool wraps =
        !opd_is_float(from) && !opd_is_float(to) && from != OPD_BOOL && to != OPD_BOOL && !fits;
    return cast(g, wraps ? low_bits(g, x, to) : x, to);
}

struct value *magnitude(struct graph *g, struct value *x)
{
    if (opd_is_float(x->desc.dtype))
        return unary(g, "abs", x);
    return is_unsigned(x->desc.dtype) ? x : binary(g, "max", x, with_scalar(g, "mul", x, -1));
}

static struct value *pool_globally(struct graph *g, const char *mode, struct value *x)
{
    struct node *node = node_of(g, x->desc.rank == 4 ? "pool2d" : "pool3d", x);
    opd_desc result = x->desc;
    for (int i = 2; i < result.rank; i++)
        result.dims[i] = 1;
    set_text(g, node, "mode", mode);
    set_text(g, node, "global", "true");
    return node_emit(g, node, &result);
}

/* A global pool, over an image whose width is the reduced axes and whose channels are the rest. */
static struct value *average(struct graph *g, struct value *x, unsigned axes,
                             const opd_desc *result)
{
    const int rank = x->desc.rank;
    int order[OPD_MAX_RANK] = {0}, kept = 0;
    for (int i = 0, next = rank - __builtin_popcount(axes); i < rank; i++)
        order[axes >> i & 1 ? next++ : kept++] = i;
    x = permute(g, x, order);
    x = RESHAPE_TO(g, x, 1, opd_span(&x->desc, 0, kept), 1, opd_span(&x->desc, kept, rank));
    return reshape(g, pool_globally(g, "avg", x), rank, result->dims);
}

/* One operator for each run of neighbouring axes. */
static struct value *reduce_runs(struct graph *g, const char *function, struct value *x,
                                 unsigned axes)
{
    for (int first = 0, end = 0; first < x->desc.rank; first = end + 1) {
        opd_desc result = x->desc;
        for (end = first; end < result.rank && axes >> end & 1; end++)
            result.dims[end] = 1;
        if (opd_same_shape(&result, &x->desc))
            continue;
        struct node *node = node_of(g, "reduce", x);
        set_text(g, node, "function", function);
        set_int(g, node, "axis", first);
        set_int(g, node, "last_axis", end - 1);
        x = node_emit(g, node, &result);
        function = strcmp(function, "sum_of_squares") == 0 ? "sum" : function;
    }
    return strcmp(function, "sum_of_squares") == 0 ? binary(g, "mul", x, x) : x;
}

static double result_of_nothing(const char *mode)
{
    if (strcmp(mode, "max") == 0 || strcmp(mode, "min") == 0)
        return strcmp(mode, "max") == 0 ? -INFINITY : INFINITY;
    return strcmp(mode, "avg") == 0 ? NAN : strcmp(mode, "product") == 0 ? 1.0F : 0.0F;
}

struct value *reduce(struct graph *g, const char *mode, struct value *x, unsigned axes)
{
    const int rank = x->desc.rank;
    const bool averages = strcmp(mode, "avg") == 0;
    opd_desc result = x->desc;
    for (int i = 0; i < rank; i++)
        result.dims[i] = axes >> i & 1 ? 1 : result.dims[i];
    if (opd_element_count(&x->desc) == 0)
        return filled(g, &result, result_of_nothing(mode));
    if (result.dtype == OPD_BOOL)
        return cast(g, reduce(g, mode, cast(g, x, OPD_U8), axes), OPD_BOOL);
    if (averages && result.dtype == OPD_F64)
        return with_scalar(g, "div", reduce_runs(g, "sum", x, axes),
                           (double)opd_element_count(&x->desc) /
                               (double)opd_element_count(&result));
    if ((rank == 4 || rank == 5) && axes == (1U << rank) - 4 && result.dtype == OPD_F32 &&
        (averages || strcmp(mode, "max") == 0))
        return pool_globally(g, mode, x);
    return averages ? average(g, x, axes, &result) : reduce_runs(g, mode, x, axes);
}

struct value *activated_by(struct graph *g, const char *activation, struct value *x, int count,
                           const double *parameters)
{
    struct node *node = node_of(g, "activation", x);
    set_text(g, node, "activation", activation);
    for (int i = 0; i < count; i++)
        set_float(g, node, i ? "beta" : "alpha", parameters[i]);
    return node_emit(g, node, &x->desc);
}

struct value *compare(struct graph *g, const char *function, struct value *a, struct value *b)
{
    struct node *node = node_of(g, "compare", a, b);
    opd_desc result = broadcast(&a->desc, &b->desc);
    need_type(b, result.dtype);
    result.dtype = OPD_BOOL;
    set_text(g, node, "function", function);
    return node_emit(g, node, &result);
}

struct value *compare_scalar(struct graph *g, const char *function, struct value *a, double b)
{
    return compare(g, function, a, constant_scalar(g, a->desc.dtype, b));
}

struct value *where(struct graph *g, struct value *condition, struct value *yes, struct value *no)
{
    struct node *node = node_of(g, "where", yes, no, condition);
    const opd_desc both = broadcast(&yes->desc, &no->desc),
                   result = broadcast(&both, &condition->desc);
    need_type(condition, OPD_BOOL);
    need_type(no, result.dtype);
    return node_emit(g, node, &result);
}

struct value *filled(struct graph *g, const opd_desc *desc, double number)
{
    struct value *result = expand(g, constant_scalar(g, desc->dtype, number), desc);
    result->per_shape = true;
    return result;
}

opd_desc product_shape(const struct value *a, const struct value *b)
{
    opd_desc batch_a = a->desc, batch_b = b->desc;
    batch_a.rank -= 2;
    batch_b.rank -= 2;
    if (a->desc.dims[batch_a.rank + 1] != b->desc.dims[batch_b.rank])
        refuse("cannot multiply %s by %s", desc_text(&a->desc).text, desc_text(&b->desc).text);
    opd_desc result = broadcast(&batch_a, &batch_b);
    result.dims[result.rank++] = a->desc.dims[batch_a.rank];
    result.dims[result.rank++] = b->desc.dims[batch_b.rank + 1];
    return result;
}

/* `matmul` takes u8 and s8 for quantized numbers, so plain bytes are multiplied as s32. */
struct value *product(struct graph *g, struct value *a, struct value *b)
{
    const opd_dtype dtype = a->desc.dtype;
    need_type(b, dtype);
    if (opd_element_bytes(dtype) == 1)
        return wrapping_cast(g, product(g, cast(g, a, OPD_S32), cast(g, b, OPD_S32)), dtype);
    const opd_desc result = product_shape(a, b);
    if (b->desc.dims[b->desc.rank - 2] == 0)
        return filled(g, &result, 0);
    return node_emit(g, node_of(g, "matmul", a, b), &result);
}
