/* MatMulInteger and QLinearMatMul. The usual forms are one int8 matmul. ONNX also allows a zero
 * point for each row, and any of them to change from run to run. Those forms go through floats. */
#include "quantize.h"

/* A list of scales or zero points goes along the rows of `a`, and the columns of `b`. */
static struct value *by_row(struct graph *g, struct value *list)
{
    return list->shape.rank == 1 && !is_surely(list->shape.dims[0], 1) ? with_axis(g, list, 1)
                                                                       : list;
}

static struct value *centred(struct graph *g, struct value *x, struct value *zero_point)
{
    if (!opd_is_int8(x->shape.dtype))
        refuse("an input is %s, but must be u8 or s8", opd_dtype_name(x->shape.dtype));
    if (!zero_point)
        return cast(g, x, OPD_F32);
    zero_point = is_single(zero_point) ? reshape(g, zero_point, 0, NULL) : zero_point;
    return binary(g, "sub", cast(g, x, OPD_F32), cast(g, zero_point, OPD_F32));
}

/* A float holds the sum of 256 products of bytes exactly, so longer sums go in such parts. */
static struct value *integer_product(const struct site *s, struct value *a, struct value *a_zero,
                                     struct value *b, struct value *b_zero)
{
    enum { EXACT_DEPTH = 256 };
    struct graph *g = s->g;
    need_rank(a, 1, OPD_MAX_RANK);
    need_rank(b, 1, OPD_MAX_RANK);
    a = centred(g, a, a_zero ? by_row(g, a_zero) : NULL);
    const int a_axis = a->shape.rank - 1, b_axis = b->shape.rank > 1 ? b->shape.rank - 2 : 0;
    if (!is_equal(a->shape.dims[a_axis], b->shape.dims[b_axis]))
        refuse("cannot multiply %s by %s", shape_text(&a->shape).text, shape_text(&b->shape).text);
    const struct size depth = a->shape.dims[a_axis];
    struct value *sum = NULL;
    for (int64_t first = 0; !sum || is_less(first, depth); first += EXACT_DEPTH) {
        const struct size count =
            is_less(first + EXACT_DEPTH, depth) ? SIZE(EXACT_DEPTH) : minus(depth, first);
        struct value *part = any_product(s, slice(g, a, a_axis, first, 1, count),
                                         centred(g, slice(g, b, b_axis, first, 1, count), b_zero));
        part = converted(g, part, OPD_S32);
        sum = sum ? binary(g, "add", sum, part) : part;
    }
    return sum;
}

static bool is_one_number(const struct value *value)
{
    return !value || is_equal(element_count(&value->shape), 1);
}

static bool is_fixed_by_column(const struct value *value)
{
    return !value || (is_constant(value) && (is_one_number(value) || value->shape.rank == 1));
}

static bool suits_int8(const struct value *a, const struct value *b)
{
    return a->shape.rank >= 2 && b->shape.rank >= 2 &&
           is_less(0, b->shape.dims[b->shape.rank - 2]) &&
           !is_less(MOST_INT8_DEPTH, b->shape.dims[b->shape.rank - 2]);
}

static struct value *matmul_integer(struct site *s)
{
    struct value *a = s->in[0], *b = s->in[1];
    check_zero_point(s, 2, a);
    check_zero_point(s, 3, b);
    if (!suits_int8(a, b) || !is_one_number(s->in[2]) || !is_fixed_by_column(s->in[3]))
        return integer_product(s, a, s->in[2], b, s->in[3]);
    struct node *node = node_of(s->g, "matmul", a, with_inputs(s, b, NO_INPUT, 3, -1));
    struct shape result = product_shape(a, b);
    result.dtype = OPD_S32;
    set_integer_input(s, node, 2);
    return node_emit(s->g, node, &result);
}

static struct value *qlinear_matmul(struct site *s)
{
    struct graph *g = s->g;
    struct value *a = s->in[0], *b = s->in[3];
    check_zero_point(s, 2, a);
    check_zero_point(s, 5, b);
    bool is_usual = suits_int8(a, b);
    for (int i = 0; i < 2; i++)
        is_usual &=
            is_number(s->in[1 + i]) && is_fixed_by_column(s->in[4 + i]) && is_number(s->in[6 + i]);
    if (is_usual && are_plain_scales(s->in[1]) && are_plain_scales(s->in[4]) &&
        are_plain_scales(s->in[6]))
        return emit_quantized(
            s, node_of(g, "matmul", with_inputs(s, a, 1, 2, -1), with_inputs(s, b, 4, 5, -1)),
            product_shape(a, b), 6);
    struct value *sums =
        cast(g, integer_product(s, s->in[0], s->in[2], s->in[3], s->in[5]), OPD_F32);
    struct value *scale =
        binary(g, "div", binary(g, "mul", by_row(g, s->in[1]), s->in[4]), by_row(g, s->in[6]));
    struct value *rounded = unary(g, "round", binary(g, "mul", sums, scale));
    struct value *result = binary(g, "add", rounded, cast(g, by_row(g, s->in[7]), OPD_F32));
    return reshape_like(g, converted(g, result, s->in[7]->shape.dtype), &sums->shape);
}

const struct importer integer_product_importers[] = {
    {"MatMulInteger", matmul_integer, 2, .most_inputs = 4},
    {"QLinearMatMul", qlinear_matmul, 8, .most_inputs = 8},
    {0}};
