/* Matrix products. Those of integers go through doubles, and are exact up to 2^53. */
#include "importer.h"

static opd_dtype working_type(const struct value *x)
{
    return x->desc.dtype == OPD_F32 ? OPD_F32 : OPD_F64;
}

/* Of the working type. */
static struct value *product(struct graph *g, struct value *a, struct value *b)
{
    const opd_dtype working = working_type(a);
    opd_desc batch_a = a->desc, batch_b = b->desc;
    batch_a.rank -= 2;
    batch_b.rank -= 2;
    need_type(b, a->desc.dtype);
    if (a->desc.dims[batch_a.rank + 1] != b->desc.dims[batch_b.rank])
        refuse("cannot multiply %s by %s", shape_text(&a->desc).chars, shape_text(&b->desc).chars);
    opd_desc result = broadcast(&batch_a, &batch_b);
    result.dims[result.rank++] = a->desc.dims[batch_a.rank];
    result.dims[result.rank++] = b->desc.dims[batch_b.rank + 1];
    result.dtype = working;
    if (b->desc.dims[batch_b.rank] == 0)
        return expand(g, constant_scalar(g, working, 0), &result);
    struct node *node = node_of(g, "matmul", cast(g, a, working), cast(g, b, working));
    return node_emit(g, node, &result);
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
    return cast(s->g, any_product(s, s->in[0], s->in[1]), s->in[0]->desc.dtype);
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
