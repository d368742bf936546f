/* Matrix products. Those of integers go through doubles, and are exact up to 2^53. */
#include "importer.h"

/* A vector is a row on the left and a column on the right, and its new axis goes again. */
struct value *any_product(const struct site *s, struct value *a, struct value *b)
{
    need_rank(a, 1, OPD_MAX_RANK);
    need_rank(b, 1, OPD_MAX_RANK);
    const bool row = a->desc.rank == 1, column = b->desc.rank == 1;
    struct value *result =
        product(s->g, row ? align_at(s->g, a, 2, 1) : a, column ? align_at(s->g, b, 2, 0) : b);
    opd_desc shape = result->desc;
    if (row)
        shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    return reshape(s->g, result, shape.rank - row - column, shape.dims);
}

static struct value *matmul(struct site *s)
{
    return cast(s->g, any_product(s, s->in[0], s->in[1]), s->in[0]->desc.dtype);
}

static struct value *operand(const struct site *s, int input, const char *flag)
{
    struct value *x = s->in[input];
    return int_attr(s, flag, 0) && x->desc.rank > 1 ? transposed(s->g, x) : x;
}

static struct value *scaled(const struct site *s, struct value *x, const char *name)
{
    const double factor = float_attr(s, name, 1);
    return factor == 1 ? x : with_scalar(s->g, "mul", x, factor);
}

static struct value *gemm(struct site *s)
{
    struct value *result =
        scaled(s, any_product(s, operand(s, 0, "transA"), operand(s, 1, "transB")), "alpha");
    if (s->in[2] && float_attr(s, "beta", 1) != 0) {
        need_type(s->in[2], s->in[0]->desc.dtype);
        result = binary(s->g, "add", result,
                        scaled(s, cast(s->g, s->in[2], result->desc.dtype), "beta"));
    }
    return cast(s->g, result, s->in[0]->desc.dtype);
}

const struct importer linear_importers[] = {
    {"MatMul", matmul, 2, .most_inputs = 2},
    {"Gemm", gemm, 2, 3, .attrs = "alpha beta transA transB broadcast"},
    {0}};
