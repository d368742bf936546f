/* A quantization moves back to the operator that made the floats, which then works on bytes. No
 * rounding that the model has is left out: its clamping is often all that remains of a Relu. */
#include "passes.h"

enum { DEEPEST = 8 }; /* Views and concatenations that a quantization moves back through. */

static bool has_clamp_at_most(const struct node *node)
{
    return !node_attr(node, "activation") || has_text(node, "activation", "relu") ||
           has_text(node, "activation", "relu6") || has_text(node, "activation", "clip");
}

/* Whether a node that is no layer can read its inputs' bytes and write bytes like `model`'s. */
static bool has_int8_form(const struct node *node, const struct value *model)
{
    const struct value *first = node->inputs[0]->stored;
    if (!is_bytes(first, PER_TENSOR))
        return false;
    if (node_is(node, "binary", "add") || node_is(node, "binary", "sub") ||
        node_is(node, "binary", "mul"))
        return is_bytes(node->inputs[1]->stored, PER_TENSOR) && !node->inputs[OPD_BINARY_BIAS] &&
               has_clamp_at_most(node);
    if (node_is(node, "pool2d", NULL) || node_is(node, "pool3d", NULL))
        return first->shape.dtype == model->shape.dtype && has_text(node, "mode", "avg");
    return node_is(node, "softmax", NULL) ||
           (node_is(node, "resize", NULL) && stored_alike(first, model));
}

static struct value *in_integers(struct graph *g, struct value *x, const struct value *model,
                                 int depth);

/* Makes a node that only picks among its inputs work on bytes, if any input can be had so. */
static struct value *pick_integers(struct graph *g, const struct node *node,
                                   const struct value *model, int depth)
{
    struct node *copy = node_copy(g, node);
    const int count = node->kind == CONCAT ? node->input_count : 1;
    bool gains = false;
    for (int i = 0; i < count; i++) {
        struct value *input = node->inputs[i];
        const bool is_needed_anyway = input->readers > 1 && !input->stored;
        copy->inputs[i] = is_needed_anyway ? NULL : in_integers(g, input, model, depth + 1);
        gains |= copy->inputs[i] != NULL;
    }
    for (int i = 0; gains && i < count; i++)
        copy->inputs[i] =
            copy->inputs[i] ? copy->inputs[i] : quantized_like(g, node->inputs[i], model);
    return gains ? node_emit_like(g, copy, &node->outputs[0]->shape, model) : NULL;
}

/* `x` quantized like `model`, with no floats on the way. NULL if that cannot be. */
static struct value *in_integers(struct graph *g, struct value *x, const struct value *model,
                                 int depth)
{
    if (x->stored && stored_alike(x->stored, model))
        return x->stored;
    const struct node *source = sole_source(x);
    const bool is_concat = source && source->kind == CONCAT; /* Its copies can be the lookups. */
    struct value *looked_up = is_concat ? NULL : by_table(g, x, model);
    if (looked_up || !source || source->foreign)
        return looked_up;
    if (is_layer(source) && is_int8(source))
        return node_emit_like(g, node_copy(g, source), &x->shape, model);
    if (only_picks(source))
        return depth < DEEPEST ? pick_integers(g, source, model, depth) : NULL;
    if (!has_int8_form(source, model))
        return NULL;
    struct node *copy = node_copy(g, source);
    for (int i = 0; i < copy->input_count; i++)
        copy->inputs[i] = copy->inputs[i] ? copy->inputs[i]->stored : NULL;
    return node_emit_like(g, copy, &x->shape, model);
}

void write_integers(struct graph *g, struct node *node)
{
    struct value *output = node->outputs[0];
    if (!node_is(node, "reorder", NULL) || node->inputs[0]->shape.dtype != OPD_F32 ||
        !is_bytes(output, PER_TENSOR))
        return;
    const int before = g->nodes.count;
    const struct value *result = in_integers(g, node->inputs[0], output, 0);
    if (result && result->producer && g->nodes.count > before)
        absorb(g, node, result->producer);
}
