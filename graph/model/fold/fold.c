/* Constant folding. */
#include "../trial.h"

#include <string.h>

static bool fold_view(const struct node *node)
{
    const struct value *input = node->inputs[0];
    struct value *output = node->outputs[0];
    if (node->kind != REMAP && node->kind != RESHAPE)
        return false;
    const opd_desc source = desc_of(input);
    opd_desc view = pinned_desc(&output->shape);
    int64_t starts[OPD_MAX_RANK] = {0};
    for (int i = 0; node->kind == REMAP && i < source.rank; i++)
        starts[i] = pinned(node->starts[i]);
    if (node->kind == REMAP)
        output->offset = view_remap(&view, &source, node->remap, starts);
    else if (!view_reshape(&view, &source))
        return false;
    memcpy(output->strides, view.strides, sizeof view.strides);
    output->blob = input->blob;
    output->offset += input->offset;
    return true;
}

static size_t output_bytes(const struct node *node)
{
    size_t bytes = 0;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            bytes +=
                (size_t)opd_bytes_for(node->outputs[i]->shape.dtype, count_of(node->outputs[i]));
    return bytes;
}

static void compute_now(struct graph *g, const struct node *node)
{
    void *results[OPD_MAX_SLOTS] = {NULL};
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            become_constant(g, node->outputs[i], &results[i]);
    evaluate(g->scope->context, node, results);
}

static bool fold_constants(struct graph *g, const struct node *node, bool per_shape)
{
    enum { SHAPE_BYTES = 128 }; /* Shapes must fold even after the budget is spent. */
    if (fold_view(node) || (output_bytes(node) <= TINY_BYTES && fold_elements(g, node)))
        return true;
    const size_t bytes = output_bytes(node) > SHAPE_BYTES ? output_bytes(node) : 0;
    if (bytes > g->fold_budget)
        return false;
    g->fold_budget -= bytes;
    struct blob *recipe = per_shape || node->output_count > 1 ? NULL : recipe_for(g, node);
    if (!recipe) {
        compute_now(g, node);
        return true;
    }
    const opd_desc desc = pinned_desc(&node->outputs[0]->shape);
    memcpy(node->outputs[0]->strides, desc.strides, sizeof desc.strides);
    node->outputs[0]->blob = recipe;
    return true;
}

bool fold(struct graph *g, const struct node *node)
{
    bool known = node->kind != OUTPUT && !node->is_random, constant = true;
    bool per_shape = g->per_shape;
    for (int i = 0; known && i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        known = !input || is_known(input);
        constant &= !input || is_constant(input);
        per_shape |= input && input->per_shape;
    }
    if (!known)
        return fold_ramp(g, node);
    if (!has_fixed_results(node) || !(constant ? fold_constants(g, node, per_shape)
                                               : fold_elements(g, node) || fold_by_call(g, node)))
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->per_shape = per_shape;
    return true;
}

static void pin_node(struct graph *g, const struct node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            pinned_desc(&node->outputs[i]->shape);
    for (int i = 0; node->kind == REMAP && i < OPD_MAX_RANK; i++)
        pinned(node->starts[i]);
    for (struct attr *attr = node->attrs; attr; attr = attr->next)
        pin_attr(g, attr);
}

static void pin_elements(struct graph *g, struct value *value)
{
    for (int64_t i = 0; i < count_of(value); i++)
        pinned(value->elements[i]);
    set_elements(g, value, value->elements);
}

/* Folds a node that is in the graph, and whose inputs have become constants since. */
static bool fold_late(struct graph *g, struct node *node)
{
    const bool per_shape = g->per_shape;
    pin_node(g, node);
    g->per_shape = true;
    node->removed = fold(g, node);
    g->per_shape = per_shape;
    for (int i = 0; node->removed && i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->producer = NULL;
    return node->removed;
}

/* The chain that leads to the value may be long, so this keeps a stack of its own. */
bool settle(struct graph *g, struct value *value)
{
    struct list waiting = {0};
    if (!is_constant(value))
        list_push(&waiting, g->scope, value);
    while (waiting.count) {
        struct value *next = waiting.items[waiting.count - 1], *needed = NULL;
        if (next->elements)
            pin_elements(g, next);
        struct node *node = is_constant(next) ? NULL : next->producer;
        for (int i = 0; node && i < node->input_count; i++)
            needed = node->inputs[i] && !is_constant(node->inputs[i]) ? node->inputs[i] : needed;
        if (needed)
            list_push(&waiting, g->scope, needed);
        else if (is_constant(next) || (node && fold_late(g, node)))
            list_truncate(&waiting, waiting.count - 1);
        else
            return false;
    }
    return true;
}
