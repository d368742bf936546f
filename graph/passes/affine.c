/* A constant scale and shift for each channel, as a batch norm is, go into the filter and bias of
 * the convolution or product before them. */
#include "passes.h"

#include <math.h>

/* A transposed convolution's filter is [input channels, a group's output channels, window]. */
static struct value *scale_filter(struct graph *g, const struct node *layer, struct value *scale)
{
    struct value *filter = layer->inputs[1];
    const struct shape *shape = &filter->shape;
    if (is_int8(layer))
        return rescaled_filter(g, layer, scale);
    if (node_is(layer, "matmul", NULL))
        return binary(g, "mul", filter, scale);
    if (node_is(layer, "conv2d", NULL) || node_is(layer, "conv3d", NULL) ||
        node_is(layer, "deform_conv2d", NULL))
        return binary(g, "mul", filter, align_at(g, scale, shape->rank, 0));
    const int64_t groups = node_attr(layer, "groups")->ints[0];
    filter = RESHAPE_TO(g, filter, groups, over(shape->dims[0], groups), shape->dims[1],
                        span(shape, 2, shape->rank));
    return reshape_like(
        g, binary(g, "mul", filter, RESHAPE_TO(g, scale, groups, 1, shape->dims[1], 1)), shape);
}

static bool is_by_channel(const struct value *term, int axis)
{
    return !term || (is_constant(term) && is_surely(count_of(term), term->shape.dims[axis]));
}

static struct value *as_vector(struct graph *g, struct value *term, struct size channels)
{
    return expand(g, RESHAPE_TO(g, term, element_count(&term->shape)), SHAPE(OPD_F32, channels));
}

/* An infinite factor would turn a weight of 0, or terms of both signs, into NaN. */
static bool takes_scale(const struct node *layer, const struct value *scale)
{
    if (node_is(layer, "block_matmul", NULL) || !is_constant(layer->inputs[1]) ||
        (!is_int8(layer) && may_be_whole(layer->inputs[1])))
        return false;
    for (int64_t i = 0, count = count_of(scale); i < count; i++)
        if (isinf(constant_float(scale, i)))
            return false;
    return true;
}

/* `scale` and `shift` may each be NULL. */
static void fold_into(struct graph *g, struct node *node, struct node *layer, struct value *scale,
                      struct value *shift)
{
    const int axis = channel_axis(layer);
    const struct size channels = node->outputs[0]->shape.dims[axis];
    struct value *filter = layer->inputs[1], *bias = layer->inputs[2];
    if (!is_fixed(channels) || !is_by_channel(scale, axis) || !is_by_channel(shift, axis) ||
        (bias && !is_constant(bias)) || (scale && !takes_scale(layer, scale)))
        return;
    if (scale) {
        scale = as_vector(g, scale, channels);
        filter = scale_filter(g, layer, scale);
        bias = bias ? binary(g, "mul", bias, scale) : NULL;
    }
    if (shift) {
        shift = as_vector(g, shift, channels);
        bias = bias ? binary(g, "add", bias, shift) : shift;
    }
    if (!filter || (scale && !is_constant(filter)) || (bias && !is_constant(bias)))
        return; /* Too large to fold, or no scale that a quantized filter can have. */
    absorb(g, node, layer);
    node->inputs[1] = filter;
    node->inputs[2] = bias;
}

void fold_affine(struct graph *g, struct node *node)
{
    for (int i = 0; i < 2 && node_is(node, "binary", NULL); i++) {
        struct node *layer = sole_source(node->inputs[i]);
        if (!is_linear(layer) ||
            !is_surely_shape(&layer->outputs[0]->shape, &node->outputs[0]->shape))
            continue;
        if (node_is(node, "binary", "mul"))
            fold_into(g, node, layer, node->inputs[1 - i], node->inputs[2]);
        else if (node_is(node, "binary", "add"))
            fold_into(g, node, layer, NULL, node->inputs[1 - i]);
    }
}
