/* Matrix products. Those of integers go through doubles, and are exact up to 2^53. */
#include "importer.h"

static struct value *product(struct graph *g, struct value *a, struct value *b)
{
    const opd_dtype dtype = a->desc.dtype, working = dtype == OPD_F32 ? OPD_F32 : OPD_F64;
    opd_desc batch_a = a->desc, batch_b = b->desc;
    batch_a.rank -= 2;
    batch_b.rank -= 2;
    need_type(b, dtype);
    if (a->desc.dims[batch_a.rank + 1] != b->desc.dims[batch_b.rank])
        refuse("cannot multiply %s by %s", shape_text(&a->desc).chars, shape_text(&b->desc).chars);
    opd_desc result = broadcast(&batch_a, &batch_b);
    result.dims[result.rank++] = a->desc.dims[batch_a.rank];
    result.dims[result.rank++] = b->desc.dims[batch_b.rank + 1];
    if (b->desc.dims[batch_b.rank] == 0)
        return expand(g, constant_scalar(g, dtype, 0), &result);
    result.dtype = working;
    struct node *node = node_of(g, "matmul", cast(g, a, working), cast(g, b, working));
    return cast(g, node_emit(g, node, &result), dtype);
}

/* A vector is a row on the left and a column on the right, and its new axis goes again. */
static struct value *any_product(struct site *s, struct value *a, struct value *b)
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
    return any_product(s, s->in[0], s->in[1]);
}

static struct value *operand(const struct site *s, int input, const char *flag)
{
    struct value *x = s->in[input];
    const int last = x->desc.rank - 1;
    if (!int_attr(s, flag, 0) || last < 1)
        return x;
    int order[OPD_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[last] = last - 1;
    order[last - 1] = last;
    return permute(s->g, x, order);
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
    if (!s->in[2] || float_attr(s, "beta", 1) == 0)
        return result;
    return binary(s->g, "add", result, scaled(s, s->in[2], "beta"));
}

const struct importer linear_importers[] = {
    {"MatMul", matmul, 2, .most_inputs = 2},
    {"Gemm", gemm, 2, 3, .attrs = "alpha beta transA transB broadcast"},
    {0}};
