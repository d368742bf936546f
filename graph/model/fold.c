/* Constant folding. */
#include "ir.h"

static bool fold_view(const struct node *node)
{
    const struct value *input = node->inputs[0];
    struct value *output = node->outputs[0];
    opd_desc view = output->desc;
    if (!input)
        return false;
    if (node->kind == REMAP)
        output->offset = view_remap(&view, &input->desc, node->remap);
    else if (node->kind != RESHAPE || !view_reshape(&view, &input->desc))
        return false;
    output->desc = view;
    output->blob = input->blob;
    output->offset += input->offset;
    return true;
}

static size_t output_bytes(const struct node *node)
{
    size_t bytes = 0;
    for (int i = 0; i < node->output_count; i++)
        bytes += node->outputs[i] ? desc_bytes(&node->outputs[i]->desc) : 0;
    return bytes;
}

static void compute_now(struct graph *g, const struct node *node)
{
    void *results[OPD_MAX_SLOTS] = {NULL};
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->blob = constant_new(g, &node->outputs[i]->desc, &results[i])->blob;
    evaluate(g->scope->context, node, results);
}

bool fold(struct graph *g, const struct node *node)
{
    bool constant = node->kind != OUTPUT && !node->is_random, per_shape = g->per_shape;
    for (int i = 0; i < node->input_count; i++) {
        constant &= !node->inputs[i] || is_constant(node->inputs[i]);
        per_shape |= node->inputs[i] && node->inputs[i]->per_shape;
    }
    if (!constant)
        return false;
    if (!fold_view(node)) {
        enum { SHAPE_BYTES = 128 }; /* Shapes must fold even after the budget is spent. */
        const size_t bytes = output_bytes(node) > SHAPE_BYTES ? output_bytes(node) : 0;
        if (bytes > g->fold_budget)
            return false;
        g->fold_budget -= bytes;
        if (per_shape || node->output_count > 1 || !(node->outputs[0]->blob = recipe_for(g, node)))
            compute_now(g, node);
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->per_shape = per_shape;
    return true;
}
