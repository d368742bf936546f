/* Zeros around a convolution's input become its own padding. */
#include "passes.h"

void merge_padding(struct graph *g, struct node *node)
{
    const struct value *input = node->inputs[0];
    if (!is_linear(node) || !input->unpadded ||
        !(node_is(node, "conv2d", NULL) || node_is(node, "conv3d", NULL)))
        return;
    const int count = 2 * (input->shape.rank - 2);
    struct size both[2 * OPD_MAX_RANK];
    for (int i = 0; i < 4; i++)
        if (!is_surely(input->padding[i / 2][i % 2], 0))
            return;
    for (int i = 0; i < count; i++) {
        both[i] = plus(attr_size(node_attr(node, "paddings"), i), input->padding[2 + i / 2][i % 2]);
        if (is_less(INT32_MAX, both[i]))
            return;
    }
    struct attr *paddings = node_attr(node, "paddings");
    paddings->sizes = scope_copy(g->scope, both, (size_t)count * sizeof *both);
    paddings->ints = NULL;
    if (is_fixed_attr(paddings))
        pin_attr(g, paddings);
    node->inputs[0] = input->unpadded;
    prepend_sources(g, node, "Pad");
}
