/* ONNX's own quantized operators, but for the matrix products. */
#include "quantize.h"

#include <float.h>
#include <inttypes.h>
#include <opdock/ops.h>

static bool is_plain_scale(double scale)
{
    return scale > 0 && scale <= FLT_MAX;
}

bool are_plain_scales(const struct value *scales)
{
    bool plain = !scales || is_constant(scales);
    for (int64_t i = 0; scales && plain && i < count_of(scales); i++)
        plain = is_plain_scale(constant_float(scales, i));
    return plain;
}

void check_zero_point(const struct site *s, int input, const struct value *x)
{
    if (s->in[input] && s->in[input]->shape.dtype != x->shape.dtype)
        refuse("the zero point '%.200s' is %s, but its tensor is %s", input_name(s, input),
               opd_dtype_name(s->in[input]->shape.dtype), opd_dtype_name(x->shape.dtype));
}

/* A scale or zero point, or NULL if it is omitted. If it is a list, `q` gets its axis and count. */
static const struct value *read_parameter(const struct site *s, int input, const struct shape *x,
                                          int64_t axis, struct quantization *q)
{
    const struct value *given = input == NO_INPUT ? NULL : fixed(s, input);
    s->g->scales_vary |= given && given->per_shape;
    if (!given || count_of(given) == 1)
        return given;
    q->axis = axis_in(axis, x->rank);
    q->count = pinned(x->dims[q->axis]);
    if (given->shape.rank != 1 || count_of(given) != q->count)
        refuse("the scale or zero point '%.200s' is %s, but axis %d has the size %" PRId64,
               input_name(s, input), shape_text(&given->shape).text, q->axis, q->count);
    return given;
}

static struct quantization quantization_of(const struct site *s, const struct value *x,
                                           int scale_input, int zero_input, int64_t axis)
{
    struct quantization q = {.count = 1};
    const struct value *scale = read_parameter(s, scale_input, &x->shape, axis, &q);
    const struct value *zero = read_parameter(s, zero_input, &x->shape, axis, &q);
    if (zero)
        check_zero_point(s, zero_input, x);
    if (!q.count) /* The tensor is empty. */
        return quantization_of(s, x, NO_INPUT, NO_INPUT, axis);
    float *scales = NEW(s->g->scope, float, q.count);
    int32_t *zero_points = NEW(s->g->scope, int32_t, q.count);
    for (int64_t i = 0; i < q.count; i++) {
        scales[i] = scale ? (float)constant_float(scale, i % count_of(scale)) : 1;
        zero_points[i] = zero ? (int32_t)constant_int(zero, i % count_of(zero)) : 0;
        if (!is_plain_scale(scales[i]))
            refuse("the scale '%.200s' has %g, but must be positive and finite",
                   input_name(s, scale_input), scales[i]);
    }
    q.scales = scales;
    q.zero_points = zero_points;
    return q;
}

struct value *with_inputs(const struct site *s, struct value *x, int scale_input, int zero_input,
                          int64_t axis)
{
    const struct quantization q = quantization_of(s, x, scale_input, zero_input, axis);
    return with_quantization(s->g, x, &q);
}

/* Quantizers write a scale of 0 for a channel of zeros. */
struct value *dequantize_by(const struct site *s, struct value *x, int scale_input, int64_t axis)
{
    struct quantization list = {.count = 1};
    struct value *scale = s->in[scale_input];
    if (are_plain_scales(read_parameter(s, scale_input, &x->shape, axis, &list)))
        return dequantized(s->g, with_inputs(s, x, scale_input, scale_input + 1, axis));
    return binary(s->g, "mul",
                  dequantized(s->g, with_inputs(s, x, NO_INPUT, scale_input + 1, axis)),
                  list.count == 1 ? reshape(s->g, scale, 0, NULL)
                                  : align_at(s->g, scale, x->shape.rank, list.axis));
}

/* A value that is in no graph, for its type and quantization. */
static struct value output_model(const struct site *s, struct shape shape, int scale_input,
                                 int64_t axis)
{
    struct value model = {.shape = shape};
    if (s->in[scale_input + 1])
        model.shape.dtype = s->in[scale_input + 1]->shape.dtype;
    if (opd_is_float(model.shape.dtype) && s->in[scale_input + 1])
        refuse("the zero point '%.200s' is %s, but must be an integer",
               input_name(s, scale_input + 1), opd_dtype_name(model.shape.dtype));
    model.quantization = quantization_of(s, &model, scale_input, scale_input + 1, axis);
    return model;
}

static struct value *plain_integers(struct graph *g, struct value *x)
{
    return with_quantization(g, x, &(struct quantization){0});
}

struct value *quantize_by(const struct site *s, struct value *x, int scale_input, int64_t axis,
                          opd_dtype otherwise)
{
    struct shape shape = x->shape;
    shape.dtype = otherwise;
    const struct value model = output_model(s, shape, scale_input, axis);
    return plain_integers(s->g, quantized_like(s->g, x, &model));
}

struct value *emit_quantized(const struct site *s, struct node *node, struct shape result,
                             int scale_input)
{
    const struct value model = output_model(s, result, scale_input, 1);
    return plain_integers(s->g, node_emit_like(s->g, node, &result, &model));
}

void set_integer_input(const struct site *s, struct node *node, int zero_input)
{
    struct value *zero = s->in[zero_input];
    const bool is_dynamic = zero && !is_constant(zero);
    check_zero_point(s, zero_input, node->inputs[0]);
    if (zero && !is_equal(element_count(&zero->shape), 1))
        refuse("the zero point '%.200s' is %s, but must be one number", input_name(s, zero_input),
               shape_text(&zero->shape).text);
    node->inputs[0] =
        with_inputs(s, node->inputs[0], NO_INPUT, is_dynamic ? NO_INPUT : zero_input, 1);
    if (is_dynamic)
        set_input(s->g, node, OPD_DYNAMIC_ZERO_POINT, reshape(s->g, zero, 0, NULL));
}

/* Whether input 1 is one good scale that differs from run to run, with at most one zero point. As
 * a tensor's quantization, each value of it would take an import. So it becomes an operand. */
static bool has_open_scale(const struct site *s)
{
    const struct value *scale = s->in[1], *zero = s->in[2];
    return scale->elements && scale->shape.dtype == OPD_F32 && is_single(scale) &&
           (!zero || (is_single(zero) && opd_is_int8(zero->shape.dtype))) &&
           is_less(0, element_at(scale, 0)) &&
           !is_less(bits_of_float(FLT_MAX), element_at(scale, 0));
}

static struct value *as_operand(const struct site *s, int input)
{
    return s->in[input] ? cast(s->g, reshape(s->g, s->in[input], 0, NULL), OPD_F32)
                        : constant_scalar(s->g, OPD_F32, 0);
}

static struct value *quantize(struct site *s)
{
    struct graph *g = s->g;
    const opd_dtype asked = dtype_of(int_attr(s, "output_dtype", 0));
    const opd_dtype dtype = s->in[2] ? s->in[2]->shape.dtype : asked ? asked : OPD_U8;
    if (has_blocks(s))
        return quantize_blocks(s, dtype);
    if (s->in[0]->shape.dtype == OPD_F32 && opd_is_int8(dtype) && has_open_scale(s)) {
        struct value *steps = unary(g, "round", binary(g, "div", s->in[0], as_operand(s, 1)));
        return converted(g, binary(g, "add", steps, as_operand(s, 2)), dtype);
    }

    return quantize_by(s, s->in[0], 1, int_attr(s, "axis", 1), dtype);
}

static struct value *dequantize(struct site *s)
{
    struct graph *g = s->g;
    if (has_blocks(s))
        return dequantize_blocks(s);
    if (!opd_is_int8(s->in[0]->shape.dtype) || !has_open_scale(s))
        return dequantize_by(s, s->in[0], 1, int_attr(s, "axis", 1));
    check_zero_point(s, 2, s->in[0]);
    return binary(g, "mul", binary(g, "sub", cast(g, s->in[0], OPD_F32), as_operand(s, 2)),
                  as_operand(s, 1));
}

static struct value *quantize_by_range(struct site *s)
{
    struct node *node = node_of(s->g, "dynamic_quantize", s->in[0]);
    struct shape result = s->in[0]->shape;
    need_type(s->in[0], OPD_F32);
    result.dtype = OPD_U8;
    add_outputs(s->g, node, 2,
                (const struct shape *[]){&(struct shape){.dtype = OPD_F32},
                                         &(struct shape){.dtype = OPD_U8}});
    struct value *bytes = node_emit(s->g, node, &result);
    s->out[1] = node->outputs[OPD_QUANTIZED_SCALE];
    s->out[2] = node->outputs[OPD_QUANTIZED_ZERO_POINT];
    return bytes;
}

static struct value *conv_integer(struct site *s)
{
    struct shape result;
    struct node *node = convolution(s, s->in[0], s->in[1], NULL, &result);
    set_integer_input(s, node, 2);
    node->inputs[1] = with_inputs(s, node->inputs[1], NO_INPUT, 3, 0);
    result.dtype = OPD_S32;
    return like_rank_of(s->g, node_emit(s->g, node, &result), s->in[0]);
}

static struct value *qlinear_conv(struct site *s)
{
    struct shape result;
    struct node *node = convolution(s, s->in[0], s->in[3], s->in[8], &result);
    if (s->in[8])
        need_type(s->in[8], OPD_S32);
    node->inputs[0] = with_inputs(s, node->inputs[0], 1, 2, 1);
    node->inputs[1] = with_inputs(s, node->inputs[1], 4, 5, 0);
    return like_rank_of(s->g, emit_quantized(s, node, result, 6), s->in[0]);
}

const struct importer quantize_importers[] = {
    {"DynamicQuantizeLinear", quantize_by_range, 1, .most_inputs = 1},
    {"QuantizeLinear", quantize, 2, 3, "axis block_size output_dtype precision=0|1 saturate",
     .fixed_inputs = FROM_INPUT(1)},
    {"DequantizeLinear", dequantize, 2, 3, "axis block_size output_dtype",
     .fixed_inputs = FROM_INPUT(1), .packed_inputs = 1 | 1 << 2},
    {"ConvInteger", conv_integer, 2, 4, WINDOW_ATTRS " group", .fixed_inputs = FROM_INPUT(3)},
    {"QLinearConv", qlinear_conv, 8, 9, WINDOW_ATTRS " group",
     .fixed_inputs = PAIR(1) | PAIR(4) | PAIR(6)},
    {0}};
