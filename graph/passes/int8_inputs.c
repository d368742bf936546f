/* Convolutions and products read the integers that their inputs stand for. They still write floats,
 * so that the passes for floats can fuse what follows. */
#include "passes.h"

#include <float.h>
#include <math.h>

void read_integers(struct graph *g, struct node *node)
{
    (void)g;
    const bool is_product = node_is(node, "matmul", NULL);
    if (!is_product && !node_is(node, "conv2d", NULL) && !node_is(node, "conv3d", NULL))
        return;
    struct value *input = node->inputs[0]->stored, *filter = node->inputs[1]->stored;
    if (!is_bytes(input, PER_TENSOR) || !is_bytes(filter, filter_axis_of(node)))
        return;
    const struct shape *shape = &filter->shape;
    if (is_less(MOST_INT8_DEPTH,
                is_product ? shape->dims[shape->rank - 2] : span(shape, 1, shape->rank)))
        return;
    node->inputs[0] = input;
    node->inputs[1] = filter;
}

struct value *rescaled_filter(struct graph *g, const struct node *layer,
                              const struct value *factors)
{
    struct value *filter = layer->inputs[1];
    const struct quantization *old = &filter->quantization;
    const int64_t given = count_of(factors);
    const int64_t count = given > old->count ? given : old->count;
    float *scales = NEW(g->scope, float, count);
    int32_t *zero_points = NEW(g->scope, int32_t, count);
    if (!given)
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        scales[i] = old->scales[i % old->count] * (float)constant_float(factors, i % given);
        zero_points[i] = old->zero_points[i % old->count];
        if (!(scales[i] >= FLT_MIN && scales[i] <= FLT_MAX))
            return NULL;
    }
    struct value *rescaled = with_quantization(
        g, filter, &(struct quantization){count, filter_axis_of(layer), scales, zero_points});
    rescaled->per_shape |= factors->per_shape && is_constant(rescaled);
    return rescaled;
}

/* ---- Dynamic quantization: ConvInteger or MatMulInteger, Cast, and Mul by the two scales ---- */

static struct node *layer_cast_to(const struct value *floats)
{
    const struct node *cast = sole_source(floats);
    if (!node_is(cast, "reorder", NULL) || floats->shape.dtype != OPD_F32 ||
        cast->inputs[0]->shape.dtype != OPD_S32 || cast->inputs[0]->quantization.count)
        return NULL;
    struct node *layer = sole_source(cast->inputs[0]);
    return is_layer(layer) ? layer : NULL;
}

/* A factor as a scalar that is known only in a run, times a constant. Either may stay NULL. */
struct scaling {
    struct value *scalar, *constant;
};

static struct scaling factorize(struct value *factor)
{
    const struct node *product = without_reshapes(factor)->producer;
    if (is_constant(factor))
        return (struct scaling){NULL, factor};
    for (int i = 0; i < 2 && is_bare_binary(product, "mul"); i++)
        if (is_constant(product->inputs[i]) && is_single(product->inputs[1 - i]))
            return (struct scaling){without_reshapes(product->inputs[1 - i]), product->inputs[i]};
    return (struct scaling){is_single(factor) ? factor : NULL, NULL};
}

void scale_sums(struct graph *g, struct node *node)
{
    for (int i = 0; i < 2 && is_bare_binary(node, "mul"); i++) {
        struct node *layer = layer_cast_to(node->inputs[i]);
        const struct shape *factor = &node->inputs[1 - i]->shape;
        if (!layer || !is_surely_shape(&layer->outputs[0]->shape, &node->outputs[0]->shape) ||
            !is_surely(element_count(factor), factor->dims[channel_axis(layer)]))
            continue;
        const struct scaling f = factorize(node->inputs[1 - i]);
        struct value *filter =
            f.constant ? rescaled_filter(g, layer, f.constant) : layer->inputs[1];
        if (!filter || (!f.scalar && !f.constant))
            continue;
        absorb(g, node, layer);
        node->inputs[1] = filter;
        if (f.scalar)
            set_input(g, node, OPD_DYNAMIC_SCALE, reshape(g, f.scalar, 0, NULL));
    }
}

/* ---- The bias and the residual ---- */

/* Whether an s32 bias has the scale of the sums, as quantizers give it, and so adds as it is. */
static bool is_whole_bias(const struct node *layer, const struct value *bias)
{
    const struct quantization *own = &bias->quantization, *filter = &layer->inputs[1]->quantization;
    bool is_whole = bias->shape.dtype == OPD_S32 && layer->input_count <= OPD_DYNAMIC_SCALE;
    for (int64_t i = 0; is_whole && i < pinned(bias->shape.dims[0]); i++) {
        const float scale =
            layer->inputs[0]->quantization.scales[0] * filter->scales[i % filter->count];
        is_whole = !own->zero_points[i % own->count] &&
                   fabsf(own->scales[i % own->count] - scale) <= 2 * FLT_EPSILON * scale;
    }
    return is_whole;
}

void read_integer_addends(struct graph *g, struct node *node)
{
    if (!takes_epilogue(node) || !is_int8(node))
        return;
    struct value **bias = &node->inputs[OPD_CONV_BIAS],
                 **residual = &node->inputs[OPD_CONV_RESIDUAL];
    if (*bias && (*bias)->stored && is_whole_bias(node, (*bias)->stored))
        *bias = with_quantization(g, (*bias)->stored, &(struct quantization){0});
    if (*residual && is_bytes((*residual)->stored, PER_TENSOR))
        *residual = (*residual)->stored;
}
