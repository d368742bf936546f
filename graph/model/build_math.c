#include "build.h"

#include <math.h>
#include <opdock/ops.h>
#include <string.h>

void need_type(const struct value *x, opd_dtype dtype)
{
    if (x->shape.dtype != dtype)
        refuse("an input is %s, but must be %s", opd_dtype_name(x->shape.dtype),
               opd_dtype_name(dtype));
}

/* The inputs get the result's rank, so that passes and kernels can compare them axis by axis. */
struct value *binary_with_bias(struct graph *g, const char *function, struct value *a,
                               struct value *b, struct value *bias)
{
    struct node *node = node_of(g, "binary", a, b, bias);
    struct shape result = broadcast(&a->shape, &b->shape);
    if (bias)
        result = broadcast(&result, &bias->shape);
    for (struct value **input = node->inputs; *input; input++) {
        need_type(*input, result.dtype);
        *input = align_at(g, *input, result.rank, result.rank - (*input)->shape.rank);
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
    return binary(g, function, a, constant_scalar(g, a->shape.dtype, b));
}

struct value *scalar_of(struct graph *g, opd_dtype dtype, struct size size)
{
    if (is_fixed(size) && opd_is_float(dtype))
        return constant_scalar(g, dtype, (double)pinned(size));
    return converted(g, value_of_sizes(g, -1, &size), dtype);
}

struct value *with_size(struct graph *g, const char *function, struct value *a, struct size b)
{
    return binary(g, function, a, scalar_of(g, a->shape.dtype, b));
}

struct value *unary(struct graph *g, const char *function, struct value *x)
{
    struct node *node = node_of(g, "unary", x);
    set_text(g, node, "function", function);
    return node_emit(g, node, &x->shape);
}

struct value *converted(struct graph *g, struct value *x, opd_dtype dtype)
{
    struct shape result = x->shape;
    result.dtype = dtype;
    x = x->half && x->half->shape.dtype == dtype ? x->half : x;
    return x->shape.dtype == dtype ? x : node_emit(g, node_of(g, "reorder", x), &result);
}

struct value *cast(struct graph *g, struct value *x, opd_dtype dtype)
{
    const bool truncates =
        opd_is_float(x->shape.dtype) && !opd_is_float(dtype) && dtype != OPD_BOOL;
    return converted(g, truncates ? unary(g, "trunc", x) : x, dtype);
}

struct value *bit_cast(struct graph *g, struct value *x, opd_dtype dtype)
{
    struct shape result = x->shape;
    result.dtype = dtype;
    return x->shape.dtype == dtype ? x : node_emit(g, node_of(g, "bit_cast", x), &result);
}

/* Keeps the bits that the type `to` has room for. A product wraps, so multiplying shifts the others
 * out, and dividing brings these back with their sign. */
static struct value *low_bits(struct graph *g, struct value *x, opd_dtype to)
{
    const int bits = opd_traits(to)->bits;
    const opd_dtype wide =
        bits < 32 && x->shape.dtype != OPD_S64 && x->shape.dtype != OPD_U32 ? OPD_S32 : OPD_S64;
    const double shift = ldexp(1, opd_traits(wide)->bits - bits), middle = ldexp(1, bits - 1);
    x = cast(g, x, wide);
    x = is_unsigned(to) ? with_scalar(g, "sub", x, middle) : x;
    x = with_scalar(g, "div", with_scalar(g, "mul", x, shift), shift);
    return is_unsigned(to) ? with_scalar(g, "add", x, middle) : x;
}

static bool is_integer(opd_dtype dtype)
{
    return !opd_is_float(dtype) && dtype != OPD_BOOL;
}

struct value *wrapping_cast(struct graph *g, struct value *x, opd_dtype to)
{
    const opd_dtype from = x->shape.dtype;
    if (from != to && is_integer(from) && is_integer(to) && (from == OPD_U64 || to == OPD_U64))
        return from == OPD_U64 ? wrapping_cast(g, bit_cast(g, x, OPD_S64), to)
                               : bit_cast(g, cast(g, x, OPD_S64), to);
    const bool fits = from == to || (opd_traits(to)->bits > opd_traits(from)->bits &&
                                     (is_unsigned(from) || !is_unsigned(to)));
    bool wraps = is_integer(from) && is_integer(to) && !fits;
    if (wraps && x->elements) { /* TensorFlow's exports keep their shapes in s32. */
        wraps = false;
        for (int64_t i = 0; !wraps && i < count_of(x); i++)
            wraps = !size_fits(x->elements[i], to);
    }
    return cast(g, wraps ? low_bits(g, x, to) : x, to);
}

struct value *magnitude(struct graph *g, struct value *x)
{
    if (opd_is_float(x->shape.dtype))
        return unary(g, "abs", x);
    return is_unsigned(x->shape.dtype) ? x : binary(g, "max", x, with_scalar(g, "mul", x, -1));
}

static struct value *pool_globally(struct graph *g, const char *mode, struct value *x)
{
    struct node *node = node_of(g, x->shape.rank == 4 ? "pool2d" : "pool3d", x);
    struct shape result = x->shape;
    for (int i = 2; i < result.rank; i++)
        result.dims[i] = SIZE(1);
    set_text(g, node, "mode", mode);
    set_text(g, node, "global", "true");
    return node_emit(g, node, &result);
}

/* A global pool, over an image whose width is the reduced axes and whose channels are the rest. */
static struct value *average(struct graph *g, struct value *x, unsigned axes,
                             const struct shape *result)
{
    const int rank = x->shape.rank;
    int order[OPD_MAX_RANK] = {0}, kept = 0;
    for (int i = 0, next = rank - __builtin_popcount(axes); i < rank; i++)
        order[axes >> i & 1 ? next++ : kept++] = i;
    x = permute(g, x, order);
    x = RESHAPE_TO(g, x, 1, span(&x->shape, 0, kept), 1, span(&x->shape, kept, rank));
    return reshape_like(g, pool_globally(g, "avg", x), result);
}

/* One operator for each run of neighbouring axes. */
static struct value *reduce_runs(struct graph *g, const char *function, struct value *x,
                                 unsigned axes)
{
    for (int first = 0, end = 0; first < x->shape.rank; first = end + 1) {
        struct shape result = x->shape;
        for (end = first; end < result.rank && axes >> end & 1; end++)
            result.dims[end] = SIZE(1);
        if (is_surely_shape(&result, &x->shape))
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
    const int rank = x->shape.rank;
    const bool averages = strcmp(mode, "avg") == 0;
    struct shape result = x->shape;
    for (int i = 0; i < rank; i++)
        result.dims[i] = axes >> i & 1 ? SIZE(1) : result.dims[i];
    if (is_empty(&x->shape))
        return filled(g, &result, result_of_nothing(mode));
    if (result.dtype == OPD_BOOL)
        return cast(g, reduce(g, mode, cast(g, x, OPD_U8), axes), OPD_BOOL);
    if (averages && result.dtype == OPD_F64)
        return with_size(g, "div", reduce_runs(g, "sum", x, axes),
                         over(element_count(&x->shape), element_count(&result)));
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
    return node_emit(g, node, &x->shape);
}

struct value *compare(struct graph *g, const char *function, struct value *a, struct value *b)
{
    struct node *node = node_of(g, "compare", a, b);
    struct shape result = broadcast(&a->shape, &b->shape);
    need_type(b, result.dtype);
    result.dtype = OPD_BOOL;
    set_text(g, node, "function", function);
    return node_emit(g, node, &result);
}

struct value *compare_scalar(struct graph *g, const char *function, struct value *a, double b)
{
    return compare(g, function, a, constant_scalar(g, a->shape.dtype, b));
}

struct value *where(struct graph *g, struct value *condition, struct value *yes, struct value *no)
{
    struct node *node = node_of(g, "where", yes, no, condition);
    const struct shape both = broadcast(&yes->shape, &no->shape),
                       result = broadcast(&both, &condition->shape);
    need_type(condition, OPD_BOOL);
    need_type(no, result.dtype);
    return node_emit(g, node, &result);
}

struct value *filled(struct graph *g, const struct shape *shape, double number)
{
    struct value *result = expand(g, constant_scalar(g, shape->dtype, number), shape);
    result->per_shape = true;
    return result;
}

struct shape product_shape(const struct value *a, const struct value *b)
{
    struct shape batch_a = a->shape, batch_b = b->shape;
    batch_a.rank -= 2;
    batch_b.rank -= 2;
    if (!is_equal(a->shape.dims[batch_a.rank + 1], b->shape.dims[batch_b.rank]))
        refuse("cannot multiply %s by %s", shape_text(&a->shape).text, shape_text(&b->shape).text);
    struct shape result = broadcast(&batch_a, &batch_b);
    result.dims[result.rank++] = a->shape.dims[batch_a.rank];
    result.dims[result.rank++] = b->shape.dims[batch_b.rank + 1];
    return result;
}

/* `matmul` takes u8 and s8 for quantized numbers, and has fast kernels for s32 and s64. */
struct value *product(struct graph *g, struct value *a, struct value *b)
{
    const opd_dtype dtype = a->shape.dtype;
    need_type(b, dtype);
    if (is_integer(dtype) && dtype != OPD_S32 && dtype != OPD_S64) {
        const opd_dtype wide = dtype == OPD_U64 ? OPD_S64 : OPD_S32;
        return wrapping_cast(g, product(g, wrapping_cast(g, a, wide), wrapping_cast(g, b, wide)),
                             dtype);
    }
    struct value *by_blocks = b->blocks ? block_product(g, a, b->blocks, false) : NULL;
    if (by_blocks)
        return by_blocks;
    const struct shape result = product_shape(a, b);
    if (is_equal(b->shape.dims[b->shape.rank - 2], 0))
        return filled(g, &result, 0);
    return node_emit(g, node_of(g, "matmul", a, b), &result);
}

struct value *emit_by_head(struct graph *g, struct node *node, bool heads_inside)
{
    const struct shape *query = &node->inputs[OPD_ATTENTION_QUERY]->shape;
    set_text(g, node, "output_format", heads_inside ? "BQHD" : "BHQD");
    struct value *x = node_emit(g, node,
                                SHAPE(query->dtype, query->dims[0], query->dims[1 + heads_inside],
                                      query->dims[2 - heads_inside],
                                      node->inputs[OPD_ATTENTION_VALUE]->shape.dims[3]));
    return heads_inside ? permute(g, x, (const int[]){0, 2, 1, 3}) : x;
}
