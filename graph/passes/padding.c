/* Zeros around a convolution's input become its own padding. */
#include "passes.h"

void merge_padding(struct graph *g, struct node *node)
{
    const struct value *input = node->inputs[0];
    if (!is_linear(node) || !input->unpadded ||
        !(node_is(node, "conv2d", NULL) || node_is(node, "conv3d", NULL)))
        return;
    int64_t(*own)[2] = (int64_t(*)[2])node_attr(node, "paddings")->ints;
    for (int axis = 0; axis < input->desc.rank; axis++)
        for (int end = 0; end < 2; end++)
            if (input->padding[axis][end] > (axis < 2 ? 0 : INT32_MAX - own[axis - 2][end]))
                return;
    for (int axis = 2; axis < input->desc.rank; axis++)
        for (int end = 0; end < 2; end++)
            own[axis - 2][end] += input->padding[axis][end];
    node->inputs[0] = input->unpadded;
    prepend_sources(g, node, "Pad");
}
