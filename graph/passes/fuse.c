/* An addition or activation joins the node before it, if nothing else reads what lies between. */
#include "passes.h"

static bool has_shape_of(const struct value *value, const struct node *node)
{
    return same_shape(&value->desc, &node->outputs[0]->desc);
}

void fuse_addend(struct graph *g, struct node *node)
{
    if (!node_is(node, "binary", "add") || !is_bare_binary(node))
        return;
    for (int i = 0; i < 4; i++) {
        struct node *source = sole_source(node->inputs[i % 2]);
        struct value *addend = node->inputs[1 - i % 2];
        const bool fits =
            i < 2 ? is_linear(source) && has_shape_of(addend, node) : is_bare_binary(source);
        if (fits && has_shape_of(node->inputs[i % 2], node)) {
            absorb(g, node, source);
            node->inputs[i < 2 ? 3 : 2] = addend;
            return;
        }
    }
}

void fuse_activation(struct graph *g, struct node *node)
{
    struct node *source = node_is(node, "activation", NULL) ? sole_source(node->inputs[0]) : NULL;
    if (!(takes_epilogue(source) || node_is(source, "binary", NULL)) ||
        node_attr(source, "activation"))
        return;
    struct attr *own = node->attrs, **end = &own;
    absorb(g, node, source);
    while (*end)
        end = &(*end)->next;
    *end = node->attrs;
    node->attrs = own;
}

/* More backends have `sum` than `binary`, and so keep their own layout. */
void prefer_sum(struct graph *g, struct node *node)
{
    (void)g;
    if (node_is(node, "binary", "add") && is_bare_binary(node) &&
        node->outputs[0]->desc.dtype == OPD_F32 && has_shape_of(node->inputs[0], node) &&
        has_shape_of(node->inputs[1], node)) {
        node->op = "sum";
        node->attrs = NULL;
    }
}
