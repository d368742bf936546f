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

static struct value *dequantize(struct site *s)
{
    opd_desc result = s->in[0]->desc;
    struct node *node = node_of(s->g, "reorder", s->in[0], NULL);
    node->quantization[0] = quantization_of(s, 1, 2, &result, int_attr(s, "axis", 1));
    result.dtype = OPD_F32;
    return node_emit(s->g, node, &result);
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

const struct importer quantize_importers[] = {
    {"QuantizeLinear", quantize, 2, 3, "axis block_size=0 output_dtype precision=0|1 saturate",
     .fixed_inputs = FROM_INPUT(1)},
    {"DequantizeLinear", dequantize, 2, 3, "axis block_size=0 output_dtype",
     .fixed_inputs = FROM_INPUT(1)},
    {"ConvInteger", conv_integer, 2, 4, WINDOW_ATTRS " group", .fixed_inputs = FROM_INPUT(2)},
    {"QLinearConv", qlinear_conv, 8, 9, WINDOW_ATTRS " group",
     .fixed_inputs = 3 << 1 | 3 << 4 | 3 << 6},
    {0}};
