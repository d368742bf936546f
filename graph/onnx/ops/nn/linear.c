/* MatMul, Gemm, and other operators on matrices. */
#include "../../importer.h"

#include <math.h>

/* A vector is a row on the left and a column on the right, and its new axis goes again. */
struct value *any_product(const struct site *s, struct value *a, struct value *b)
{
    need_rank(a, 1, OPD_MAX_RANK);
    need_rank(b, 1, OPD_MAX_RANK);
    const bool row = a->shape.rank == 1, column = b->shape.rank == 1;
    struct value *result =
        product(s->g, row ? align_at(s->g, a, 2, 1) : a, column ? align_at(s->g, b, 2, 0) : b);
    struct shape shape = result->shape;
    if (row)
        shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    return reshape(s->g, result, shape.rank - row - column, shape.dims);
}

static struct value *matmul(struct site *s)
{
    return any_product(s, s->in[0], s->in[1]);
}

static struct value *operand(const struct site *s, int input, const char *flag)
{
    struct value *x = s->in[input];
    return int_attr(s, flag, 0) && x->shape.rank > 1 ? transposed(s->g, x) : x;
}

static struct value *scaled(const struct site *s, struct value *x, const char *name)
{
    const double factor = float_attr(s, name, 1);
    return factor == 1 ? x : with_scalar(s->g, "mul", x, factor);
}

static bool is_whole(double factor)
{
    return factor == trunc(factor) && fabs(factor) < 0x1p63;
}

/* Integers that a fraction scales go on in f64, and round toward 0 at the end. */
static struct value *gemm(struct site *s)
{
    struct graph *g = s->g;
    const opd_dtype dtype = s->in[0]->shape.dtype;
    const double beta = s->in[2] ? float_attr(s, "beta", 1) : 0;
    const bool keeps_type =
        opd_is_float(dtype) || (is_whole(float_attr(s, "alpha", 1)) && is_whole(beta));
    const opd_dtype working = keeps_type ? dtype : OPD_F64;
    struct value *result = any_product(s, operand(s, 0, "transA"), operand(s, 1, "transB"));
    result = scaled(s, cast(g, result, working), "alpha");
    if (beta != 0) {
        need_type(s->in[2], dtype);
        result = binary(g, "add", result, scaled(s, cast(g, s->in[2], working), "beta"));
    }
    return cast(g, result, dtype);
}

/* One step of Gaussian elimination on [matrices, n, n]. The row with the largest first element
 * changes places with the first row. Returns the rest, and gives the pivot with that change's sign.
 */
static struct value *eliminate(struct graph *g, struct value *x, struct value **factor)
{
    const opd_dtype dtype = x->shape.dtype;
    const struct size n = x->shape.dims[1], rest = minus(n, 1);
    struct value *best = NULL, *one = constant_scalar(g, dtype, 1);
    top_k(g, magnitude(g, slice(g, x, 2, 0, 1, 1)), 1, SIZE(1), false, &best);
    struct value *is_best = compare(g, "equal", best, with_axis(g, steps_of(g, n, 1), 1));
    struct value *row =
        reduce(g, "sum", where(g, is_best, x, constant_scalar(g, dtype, 0)), 1 << 1);
    struct value *pivot = slice(g, row, 2, 0, 1, 1);
    *factor =
        where(g, compare_scalar(g, "equal", best, 0), pivot, with_scalar(g, "mul", pivot, -1));
    x = slice(g, where(g, is_best, slice(g, x, 1, 0, 1, 1), x), 1, 1, 1, rest);
    struct value *shares = binary(g, "div", slice(g, x, 2, 0, 1, 1),
                                  where(g, compare_scalar(g, "equal", pivot, 0), one, pivot));
    return binary(g, "sub", slice(g, x, 2, 1, 1, rest),
                  binary(g, "mul", shares, slice(g, row, 2, 1, 1, rest)));
}

/* It works in f64, where the product of the pivots seldom overflows on its way. */
static struct value *determinant(struct site *s)
{
    enum { LARGEST = 512 };
    struct graph *g = s->g;
    const struct shape *shape = &s->in[0]->shape;
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    const int64_t n = pinned(shape->dims[shape->rank - 1]);
    if (!is_equal(shape->dims[shape->rank - 2], n))
        refuse("its input is %s, but must be square", shape_text(shape).text);
    if (n > LARGEST)
        decline("it takes matrices of up to %d rows", LARGEST);
    const struct size count = span(shape, 0, shape->rank - 2);
    struct value *x = RESHAPE_TO(g, cast(g, s->in[0], OPD_F64), count, n, n);
    struct value *result = filled(g, SHAPE(OPD_F64, count, 1, 1), 1);
    for (int64_t i = 0; i < n; i++) {
        struct value *factor = x;
        x = i + 1 < n ? eliminate(g, x, &factor) : x;
        result = binary(g, "mul", result, factor);
    }
    return reshape(g, cast(g, result, shape->dtype), shape->rank - 2, shape->dims);
}

static struct value *eye_like(struct site *s)
{
    struct graph *g = s->g;
    need_rank(s->in[0], 2, 2);
    const struct size *dims = s->in[0]->shape.dims;
    const int64_t k = clamp(int_attr(s, "k", 0), -OPD_MAX_ELEMENTS, OPD_MAX_ELEMENTS);
    struct value *diagonal = with_size(g, "add", with_axis(g, steps_of(g, dims[0], 1), 1), SIZE(k));
    return cast(g, compare(g, "equal", diagonal, steps_of(g, dims[1], 1)),
                has_attr(s, "dtype") ? dtype_of(int_attr(s, "dtype", 0)) : type_in_file(s, 0));
}

const struct importer linear_importers[] = {
    {"Det", determinant, 1, .most_inputs = 1},
    {"EyeLike", eye_like, 1, 1, "dtype k", .kind = SHAPE_NODE},
    {"MatMul", matmul, 2, .most_inputs = 2},
    {"Gemm", gemm, 2, 3, .attrs = "alpha beta transA transB broadcast"},
    {0}};
