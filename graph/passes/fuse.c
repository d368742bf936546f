/* An addition or activation joins the node before it, if nothing else reads what lies between. */
#include "passes.h"

static bool has_shape_of(const struct value *value, const struct node *node)
{
    return is_surely_shape(&value->shape, &node->outputs[0]->shape);
}

/* Makes `node`, an addition, become the source of one operand, with the other in `slot`. */
static bool absorb_operand(struct graph *g, struct node *node, int operand, int slot)
{
    struct value *addend = node->inputs[1 - operand];
    if (!has_shape_of(node->inputs[operand], node))
        return false;
    absorb(g, node, sole_source(node->inputs[operand]));
    node->inputs[slot] = addend;
    return true;
}

/* A convolution or product is tried first, as it adds while its sums are still in registers. Its
 * residual does not broadcast, and the bias of a `binary` does. */
void fuse_addend(struct graph *g, struct node *node)
{
    if (!is_bare_binary(node, "add"))
        return;
    for (int i = 0; i < 2; i++)
        if (is_linear(sole_source(node->inputs[i])) && has_shape_of(node->inputs[1 - i], node) &&
            absorb_operand(g, node, i, OPD_CONV_RESIDUAL))
            return;
    for (int i = 0; i < 2; i++)
        if (is_bare_binary(sole_source(node->inputs[i]), NULL) &&
            absorb_operand(g, node, i, OPD_BINARY_BIAS))
            return;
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
    if (is_bare_binary(node, "add") && node->outputs[0]->shape.dtype == OPD_F32 &&
        has_shape_of(node->inputs[0], node) && has_shape_of(node->inputs[1], node)) {
        node->op = "sum";
        node->attrs = NULL;
    }
}
