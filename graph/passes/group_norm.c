/* Group and instance normalization of an image, as ONNX and its exporters spell them:
 *
 *     reshape to [batch, groups, ...], normalize, reshape back, * scale + shift, an activation
 *
 * As one operator it keeps the image's layout, where the reshapes would need it in planes. */
#include "passes.h"

#include <string.h>

/* Whether it is a constant with one value for each channel of a 2-D image. */
static bool is_by_channel(const struct value *term, const struct shape *image)
{
    return term && is_constant(term) && term->shape.rank >= 3 &&
           is_surely(count_of(term), image->dims[1]) &&
           is_surely(term->shape.dims[term->shape.rank - 3], image->dims[1]);
}

static bool is_all(const struct value *term, double number)
{
    bool is = term && is_constant(term);
    for (int64_t i = 0; is && i < count_of(term); i++)
        is = constant_float(term, i) == number;
    return is;
}

/* The node that makes `value`, if nothing else reads that or any reshape on the way. */
static struct node *source_of_reshapes(const struct value *value)
{
    struct node *node = sole_source(value);
    return node && node->kind == RESHAPE ? source_of_reshapes(node->inputs[0]) : node;
}

/* PyTorch exports an InstanceNormalization of the groups, with a scale of 1 and a shift of 0. */
static struct node *normalization_of(const struct value *value)
{
    struct node *node = source_of_reshapes(value);
    if (node_is(node, "binary", "mul") && !node_attr(node, "activation") &&
        is_all(node->inputs[1], 1) && is_all(node->inputs[2], 0) &&
        is_surely_shape(&node->inputs[0]->shape, &node->outputs[0]->shape))
        node = sole_source(node->inputs[0]);
    return node_is(node, "normalize", NULL) && !node_attr(node, "rms") && node_attr(node, "axis") &&
                   node_attr(node, "axis")->ints[0] == 2
               ? node
               : NULL;
}

void recognize_group_norm(struct graph *g, struct node *node)
{
    enum { LEAST_CHANNELS = 16 };
    const struct shape *shape = &node->outputs[0]->shape;
    if (!node_is(node, "binary", "mul") || shape->rank != 4 || shape->dtype != OPD_F32 ||
        !is_by_channel(node->inputs[1], shape) || !is_by_channel(node->inputs[2], shape) ||
        !is_surely_shape(&node->inputs[0]->shape, shape))
        return;
    const struct node *norm = normalization_of(node->inputs[0]);
    if (!norm)
        return;
    const struct shape *grouped = &norm->inputs[0]->shape;
    struct value *x = without_reshapes(norm->inputs[0]);
    const int64_t channels = count_of(node->inputs[1]);
    if (!is_surely_shape(&x->shape, shape) || !is_fixed(grouped->dims[1]) ||
        channels < LEAST_CHANNELS || is_empty(shape) ||
        !is_equal(grouped->dims[0], shape->dims[0]) || channels % pinned(grouped->dims[1]))
        return;
    struct value *output = node->outputs[0];
    const struct shape *statistics = SHAPE(OPD_F32, shape->dims[0], grouped->dims[1]);
    if (!strstr(node->sources, norm->sources)) /* Both may stem from one of ONNX's nodes. */
        prepend_sources(g, node, norm->sources);
    node->op = "group_norm";
    node->inputs[0] = x;
    for (int i = OPD_NORM_SCALE; i <= OPD_NORM_SHIFT; i++)
        node->inputs[i] = flattened(g, node->inputs[i]);
    for (struct attr **attr = &node->attrs; *attr;)
        if (strcmp((*attr)->name, "function") == 0)
            *attr = (*attr)->next;
        else
            attr = &(*attr)->next;
    set_int(g, node, "groups", pinned(grouped->dims[1]));
    if (node_attr(norm, "epsilon"))
        set_float(g, node, "epsilon", node_attr(norm, "epsilon")->floats[0]);
    add_outputs(g, node, 2, (const struct shape *[]){statistics, statistics});
    node->outputs[0] = output;
    for (int i = OPD_BATCH_MEAN; i <= OPD_BATCH_VARIANCE; i++)
        node->outputs[i]->producer = node;
}
