/* Quantized operators. Their scales and zero points become those of our descriptors. */
#include "importer.h"

#include <inttypes.h>

enum { NO_INPUT = 9 };

/* From two inputs, either of which may be omitted. A list goes along `axis` of `x`. */
static struct quantization quantization_of(const struct site *s, int scale_input, int zero_input,
                                           const opd_desc *x, int64_t axis)
{
    const struct value *given[] = {fixed(s, scale_input), fixed(s, zero_input)};
    struct quantization q = {.count = 1};
    int64_t counts[2];
    for (int i = 0; i < 2; i++) {
        counts[i] = given[i] ? opd_element_count(&given[i]->desc) : 1;
        if (counts[i] == 1)
            continue;
        q.axis = axis_in(axis, x->rank);
        q.count = x->dims[q.axis];
        if (counts[i] != q.count || given[i]->desc.rank != 1)
            refuse("a scale or zero point is %s, but axis %d has the size %" PRId64,
                   shape_text(&given[i]->desc).chars, q.axis, q.count);
    }
    if (given[1])
        need_type(given[1], x->dtype);
    float *scales = NEW(s->g->scope, float, q.count);
    int32_t *zero_points = NEW(s->g->scope, int32_t, q.count);
    for (int64_t i = 0; i < q.count; i++) {
        scales[i] = given[0] ? (float)constant_float(given[0], i % counts[0]) : 1;
        zero_points[i] = given[1] ? (int32_t)constant_int(given[1], i % counts[1]) : 0;
    }
    q.scales = scales;
    q.zero_points = zero_points;
    return q;
}

static struct value *quantize(struct site *s)
{
    opd_desc result = s->in[0]->desc;
    const opd_dtype asked = dtype_of(int_attr(s, "output_dtype", 0));
    result.dtype = s->in[2] ? s->in[2]->desc.dtype : asked ? asked : OPD_U8;
    struct node *node = node_of(s->g, "reorder", s->in[0], NULL);
    node->output_quantization = quantization_of(s, 1, 2, &result, int_attr(s, "axis", 1));
    return node_emit(s->g, node, &result);
}

/* A descriptor's scales are above 0. Quantizers write 0 for a channel of zeros. */
static struct value *dequantize(struct site *s)
{
    opd_desc result = s->in[0]->desc;
    const int64_t axis = int_attr(s, "axis", 1);
    struct node *node = node_of(s->g, "reorder", s->in[0], NULL);
    const struct quantization q = quantization_of(s, 1, 2, &result, axis);
    bool scales_fit = true;
    for (int64_t i = 0; i < q.count; i++)
        scales_fit &= q.scales[i] > 0;
    node->quantization[0] = scales_fit ? q : quantization_of(s, NO_INPUT, 2, &result, axis);
    result.dtype = OPD_F32;
    struct value *y = node_emit(s->g, node, &result);
    if (scales_fit)
        return y;
    struct value *scale = s->in[1];
    return binary(s->g, "mul", y,
                  opd_element_count(&scale->desc) == 1
                      ? reshape(s->g, scale, 0, NULL)
                      : align_at(s->g, scale, result.rank, q.axis));
}

static struct value *conv_integer(struct site *s)
{
    opd_desc result;
    struct node *node = convolution(s, s->in[0], s->in[1], NULL, &result);
    node->quantization[0] = quantization_of(s, NO_INPUT, 2, &s->in[0]->desc, 1);
    node->quantization[1] = quantization_of(s, NO_INPUT, 3, &s->in[1]->desc, 0);
    result.dtype = OPD_S32;
    return like_rank_of(s->g, node_emit(s->g, node, &result), s->in[0]);
}

static struct value *qlinear_conv(struct site *s)
{
    opd_desc result;
    struct node *node = convolution(s, s->in[0], s->in[3], s->in[8], &result);
    result.dtype = s->in[7]->desc.dtype;
    node->quantization[0] = quantization_of(s, 1, 2, &s->in[0]->desc, 1);
    node->quantization[1] = quantization_of(s, 4, 5, &s->in[3]->desc, 0);
    node->output_quantization = quantization_of(s, 6, 7, &result, 1);
    return like_rank_of(s->g, node_emit(s->g, node, &result), s->in[0]);
}

/* Rounds to even, adds the zero point and saturates, with a scale that need not be constant. */
static struct value *to_bytes(struct graph *g, struct value *real, struct value *zero_point)
{
    return converted(
        g, binary(g, "add", unary(g, "round", real), cast(g, zero_point, real->desc.dtype)),
        zero_point->desc.dtype);
}

/* The range takes in 0. If that is all of it, the scale is 1. */
static struct value *quantize_by_range(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    const unsigned all = (1U << x->desc.rank) - 1;
    struct value *low = reshape(g, with_scalar(g, "min", reduce(g, "min", x, all), 0), 0, NULL);
    struct value *high = reshape(g, with_scalar(g, "max", reduce(g, "max", x, all), 0), 0, NULL);
    struct value *scale = with_scalar(g, "div", binary(g, "sub", high, low), UINT8_MAX);
    scale = s->out[1] =
        where(g, compare_scalar(g, "equal", scale, 0), constant_scalar(g, x->desc.dtype, 1), scale);
    s->out[2] = converted(g, binary(g, "div", unary(g, "abs", low), scale), OPD_U8);
    return to_bytes(g, binary(g, "div", x, scale), s->out[2]);
}

/* A list of scales or zero points goes along the rows of `a`, and the columns of `b`. */
static struct value *by_row(struct graph *g, struct value *list)
{
    return list->desc.rank == 1 && list->desc.dims[0] > 1 ? with_axis(g, list, 1) : list;
}

static struct value *centred(struct graph *g, struct value *x, struct value *zero_point)
{
    if (x->desc.dtype != OPD_U8 && x->desc.dtype != OPD_S8)
        refuse("an input is %s, but must be u8 or s8", opd_dtype_name(x->desc.dtype));
    if (!zero_point)
        return cast(g, x, OPD_F32);
    need_type(zero_point, x->desc.dtype);
    zero_point =
        opd_element_count(&zero_point->desc) == 1 ? reshape(g, zero_point, 0, NULL) : zero_point;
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
    const int a_axis = a->desc.rank - 1, b_axis = b->desc.rank > 1 ? b->desc.rank - 2 : 0;
    const int64_t depth = a->desc.dims[a_axis];
    if (depth != b->desc.dims[b_axis])
        refuse("cannot multiply %s by %s", shape_text(&a->desc).chars, shape_text(&b->desc).chars);
    struct value *sum = NULL;
    for (int64_t first = 0; !sum || first < depth; first += EXACT_DEPTH) {
        const int64_t count = depth - first < EXACT_DEPTH ? depth - first : EXACT_DEPTH;
        struct value *part = any_product(s, slice(g, a, a_axis, first, 1, count),
                                         centred(g, slice(g, b, b_axis, first, 1, count), b_zero));
        part = converted(g, part, OPD_S32);
        sum = sum ? binary(g, "add", sum, part) : part;
    }
    return sum;
}

static struct value *matmul_integer(struct site *s)
{
    return integer_product(s, s->in[0], s->in[2], s->in[1], s->in[3]);
}

static struct value *qlinear_matmul(struct site *s)
{
    struct graph *g = s->g;
    struct value *sums =
        cast(g, integer_product(s, s->in[0], s->in[2], s->in[3], s->in[5]), OPD_F32);
    struct value *scale =
        binary(g, "div", binary(g, "mul", by_row(g, s->in[1]), s->in[4]), by_row(g, s->in[6]));
    struct value *result = to_bytes(g, binary(g, "mul", sums, scale), by_row(g, s->in[7]));
    return reshape(g, result, sums->desc.rank, sums->desc.dims);
}

const struct importer quantize_importers[] = {
    {"DynamicQuantizeLinear", quantize_by_range, 1, .most_inputs = 1},
    {"MatMulInteger", matmul_integer, 2, .most_inputs = 4},
    {"QLinearMatMul", qlinear_matmul, 8, .most_inputs = 8},
    {"QuantizeLinear", quantize, 2, 3, "axis block_size=0 output_dtype precision=0|1 saturate",
     .fixed_inputs = FROM_INPUT(1)},
    {"DequantizeLinear", dequantize, 2, 3, "axis block_size=0 output_dtype",
     .fixed_inputs = FROM_INPUT(1)},
    {"ConvInteger", conv_integer, 2, 4, WINDOW_ATTRS " group", .fixed_inputs = FROM_INPUT(2)},
    {"QLinearConv", qlinear_conv, 8, 9, WINDOW_ATTRS " group",
     .fixed_inputs = 3 << 1 | 3 << 4 | 3 << 6},
    {0}};
