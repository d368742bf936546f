/* Squeeze-and-excite multiplies an image by a gate for each channel. The convolution that follows
 * can have its filter multiplied instead, which is less work where the image is much the larger. */
#include "passes.h"

void move_gate(struct graph *g, struct node *node)
{
    (void)g;
    enum { WORTHWHILE_RATIO = 8 };
    struct node *product = sole_source(node->inputs[0]);
    if (!takes_epilogue(node) || !node_is(node, "conv2d", NULL) || is_int8(node) ||
        node_attr(node, "groups")->ints[0] != 1 || !is_bare_binary(product, "mul") ||
        !is_constant(node->inputs[1]) || may_be_whole(node->inputs[1]))
        return;
    struct value *filter = node->inputs[1], *gated = node->inputs[0];
    const int64_t channels = gated->desc.dims[1];
    for (int i = 0; i < 2; i++) {
        struct value *image = product->inputs[i];
        if (!opd_same_shape(&image->desc, &gated->desc) ||
            !opd_same_shape(&product->inputs[1 - i]->desc, OPD_DESC(0, 0, 1, channels, 1, 1)) ||
            filter->desc.dims[1] != channels ||
            opd_element_count(&image->desc) < WORTHWHILE_RATIO * opd_element_count(&filter->desc))
            continue;
        product->inputs[i] = filter;
        gated->desc = desc_compact(&filter->desc, OPD_ROW_MAJOR);
        node->inputs[0] = image;
        node->inputs[1] = gated;
        return;
    }
}
