/* MatMul and Gemm. */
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

const struct importer linear_importers[] = {
    {"MatMul", matmul, 2, .most_inputs = 2},
    {"Gemm", gemm, 2, 3, .attrs = "alpha beta transA transB broadcast"},
    {0}};
