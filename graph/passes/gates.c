/* Squeeze-and-excite multiplies an image by a gate for each channel. The convolution that follows
 * can have its filter multiplied instead, which is less work where the image is much the larger. */
#include "passes.h"

/* An open size is no reason to import again, so such an image counts as one of 512 pixels. */
static bool is_worthwhile(const struct shape *image, const struct value *filter)
{
    enum { RATIO = 8, OPEN_PIXELS = 512 };
    const struct size pixels = span(image, 2, 4);
    return (is_fixed(pixels) ? pinned(pixels) : OPEN_PIXELS) * pinned(image->dims[1]) >=
           RATIO * count_of(filter);
}

void move_gate(struct graph *g, struct node *node)
{
    (void)g;
    struct node *product = sole_source(node->inputs[0]);
    if (!takes_epilogue(node) || !node_is(node, "conv2d", NULL) || is_int8(node) ||
        node_attr(node, "groups")->ints[0] != 1 || !is_bare_binary(product, "mul") ||
        !is_constant(node->inputs[1]) || may_be_whole(node->inputs[1]))
        return;
    struct value *filter = node->inputs[1], *gated = node->inputs[0];
    const struct size channels = gated->shape.dims[1];
    for (int i = 0; i < 2; i++) {
        struct value *image = product->inputs[i];
        const struct shape *gate = &product->inputs[1 - i]->shape;
        if (!is_surely_shape(&image->shape, &gated->shape) ||
            !is_surely_shape(gate, SHAPE(0, gate->dims[0], channels, 1, 1)) ||
            !is_equal(filter->shape.dims[1], channels) || !is_worthwhile(&image->shape, filter) ||
            !is_equal(gate->dims[0], 1))
            continue;
        product->inputs[i] = filter;
        gated->shape = filter->shape;
        node->inputs[0] = image;
        node->inputs[1] = gated;
        return;
    }
}
