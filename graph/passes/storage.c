/* Where the precision allows it, stores tensors in bf16 between the nodes that take them so with no
 * conversion. Every tensor that might be starts as bf16, and nodes object until none does. */
#include "../model/sketch.h"
#include "passes.h"

/* Values that share memory, and so a type: a tensor and its views, or a concatenation and its
 * pieces. Only a group with no parent counts. */
struct group {
    struct group *parent;
    bool is_large, keeps_f32;
};

static struct group *group_of(const struct value *value)
{
    struct group *group = value ? value->group : NULL;
    for (; group && group->parent; group = group->parent)
        if (group->parent->parent)
            group->parent = group->parent->parent;
    return group;
}

static bool is_short(const struct value *value)
{
    const struct group *group = group_of(value);
    return group && group->is_large && !group->keeps_f32;
}

/* A small tensor stays in the first-level cache, so it may as well keep its accuracy. */
static bool is_large(const struct shape *shape)
{
    return typical_elements(shape) >= 4096;
}

static bool allows_bf16(const struct graph *g, const struct node *node)
{
    const opd_dtype own = precision_of(g, node);
    return (own ? own : opd_context_describe(g->scope->context)->precision) == OPD_BF16;
}

/* A view or a concatenation joins its inputs' groups to its own. */
static void make_groups(struct graph *g, const struct node *node)
{
    const bool forbids =
        node->is_static || node->kind == OUTPUT || (node->kind == COMPUTE && !allows_bf16(g, node));
    for (int i = 0; i < node->output_count; i++) {
        struct value *output = node->outputs[i];
        if (output && output->shape.dtype == OPD_F32)
            output->group =
                KEEP(g->scope, ((struct group){NULL, is_large(&output->shape), forbids}));
    }
    struct group *whole = node->kind == COMPUTE ? NULL : group_of(node->outputs[0]);
    for (int i = 0; i < node->input_count; i++) {
        struct group *group = group_of(node->inputs[i]);
        if (group)
            group->keeps_f32 |= forbids;
        if (whole)
            whole->keeps_f32 |= !group || group->keeps_f32;
        if (whole && group && group != whole) {
            whole->is_large |= group->is_large;
            group->parent = whole;
        }
    }
}

/* Rounding is harmless on the way into a product or an average. Other arithmetic, such as that on a
 * detector's boxes, reads bf16 only if its result goes that way too. */
static bool may_read_shorts(const struct node *node)
{
    return node->foreign || is_layer(node) || node_is(node, "pool2d", NULL) ||
           node_is(node, "pool3d", NULL) || node_is(node, "attention", NULL) ||
           is_short(node->outputs[0]);
}

/* The kernel that the node has in f32 must be the one to take bf16. Another that does may be
 * slower, and win only by sparing the conversions. */
static bool is_content(struct graph *g, const struct node *node)
{
    uint64_t shorts = 0;
    for (int i = 0; i < operand_count(node); i++)
        shorts |= (uint64_t)is_short(operand(node, i)) << i;
    if (!shorts || !may_read_shorts(node))
        return !shorts;
    const opd_kernel_info *kernel = sketch_of(g, node, 0, OPD_F32, NULL).kernel;
    if (!kernel || !((kernel->stored_dtypes | kernel->dtypes) & OPD_DTYPE_BIT(OPD_BF16)))
        return false;
    const struct sketch stored = sketch_of(g, node, shorts, OPD_BF16, kernel);
    return stored.kernel && !stored.converts;
}

/* Takes one of the node's tensors back to f32 if that is enough, and otherwise all. Returns whether
 * it has changed any. */
static bool hear_objection(struct graph *g, const struct node *node)
{
    const int count = operand_count(node);
    if (node->kind != COMPUTE || is_content(g, node))
        return false;
    for (int i = 0; i < count; i++) {
        struct group *group = group_of(operand(node, i));
        if (!is_short(operand(node, i)))
            continue;
        group->keeps_f32 = true;
        if (is_content(g, node))
            return true;
        group->keeps_f32 = false;
    }
    for (int i = 0; i < count; i++)
        if (group_of(operand(node, i)))
            group_of(operand(node, i))->keeps_f32 = true;
    return true;
}

void choose_storage(struct graph *g)
{
    const int count = g->nodes.count;
    bool is_allowed = false;
    FOR_EACH (const struct node, node, &g->nodes)
        is_allowed |= allows_bf16(g, node);
    if (!is_allowed)
        return;
    FOR_EACH (const struct node, node, &g->nodes)
        make_groups(g, node);
    /* An objection may spread either way, so the rounds go backward and forward in turn. */
    for (bool has_changed = true, backward = true; has_changed; backward = !backward) {
        has_changed = false;
        for (int i = 0; i < count; i++)
            has_changed |= hear_objection(g, node_at(g, backward ? count - 1 - i : i));
    }
    FOR_EACH (const struct node, node, &g->nodes)
        for (int i = 0; i < node->output_count; i++)
            if (is_short(node->outputs[i]))
                node->outputs[i]->shape.dtype = OPD_BF16;
}
