#include "ir.h"

#include <string.h>

const char *own_name(const opd_op_info *op)
{
    const char *colon = strchr(op->name, ':');
    return colon ? colon + 1 : op->name;
}

bool is_plugins(const opd_op_info *op)
{
    return strcmp(op->backend, "opdock") != 0;
}

const opd_op_info *find_op(const opd_context *context, const char *backend, const char *name)
{
    const opd_op_info *found = NULL;
    for (const opd_op_info *const *op = opd_context_describe(context)->ops; *op; op++) {
        if (strcmp(own_name(*op), name) != 0)
            continue;
        if (strcmp((*op)->backend, backend) == 0)
            return *op;
        found = found && is_plugins(*op) ? found : *op;
    }
    return found;
}

const opd_op_info *op_of(const opd_context *context, const struct node *node)
{
    return node->foreign ? node->foreign : find_op(context, "opdock", node->op);
}

bool has_true_shape(const opd_op_info *op, int slot)
{
    return op->outputs[slot + 1] && op->outputs[slot + 1]->flags & OPD_SLOT_TRUE_SHAPE;
}

const opd_slot *input_slot(const opd_op_info *op, int input)
{
    const opd_slot *const *slot = op->inputs;
    while (input-- > 0 && *slot && !((*slot)->flags & OPD_SLOT_REPEATED))
        slot++;
    return *slot;
}

const opd_attr *declared_attr(const opd_op_info *op, const char *name)
{
    const opd_attr *const *attr = op->attrs;
    while (*attr && strcmp((*attr)->name, name) != 0)
        attr++;
    return *attr;
}

static opd_status bind_attr(opd_op *op, const struct attr *attr)
{
    if (attr->tensor)
        return opd_op_set_tensor_attr(op, attr->name, &attr->tensor->desc,
                                      attr->tensor->blob->data);
    return attr->text    ? opd_op_set(op, attr->name, attr->text)
           : attr->texts ? opd_op_set_texts(op, attr->name, attr->count, attr->texts)
           : attr->ints  ? opd_op_set_ints(op, attr->name, attr->count, attr->ints)
                         : opd_op_set_floats(op, attr->name, attr->count, attr->floats);
}

opd_op *bind_node(struct scope *scope, const struct node *node, opd_layout layout, weigher *weigh,
                  const void *user)
{
    const opd_op_info *info = op_of(scope->context, node);
    opd_op *op = scope_op(scope, info->name);
    for (const struct attr *attr = node->attrs; attr; attr = attr->next)
        must(bind_attr(op, attr));
    for (int i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (!input)
            continue;
        const opd_slot *slot = input_slot(info, i);
        const int last = count_pointers(info->inputs) - 1;
        if (!slot)
            refuse("%s has only %d inputs", info->name, last + 1);
        const char *name = slot->flags & OPD_SLOT_REPEATED
                               ? scope_print(scope, "%s%d", slot->name, i - last)
                               : slot->name;
        const opd_desc desc = desc_of(input);
        must(weigh && is_constant(input) ? opd_op_set_weights(op, name, weigh(user, input, &desc))
                                         : opd_op_set_tensor(op, name, &desc));
    }
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i])
            continue;
        opd_desc desc = desc_of(node->outputs[i]);
        desc.layout = has_true_shape(info, i) ? OPD_ROW_MAJOR : layout;
        must(opd_op_set_tensor(op, info->outputs[i]->name, &desc));
    }
    return op;
}

opd_weights *borrowed_weights(const void *user, const struct value *value, const opd_desc *desc)
{
    struct scope *scope = (struct scope *)user;
    return scope_weights(scope, desc, blob_data(value->blob, scope) + value->offset, OPD_BORROW);
}

ptrdiff_t concat_piece(opd_desc *piece, const opd_desc *whole, int axis, int64_t start)
{
    struct remap remap = remap_identity();
    remap.start[axis] = start;
    *piece = desc_compact(piece, OPD_ROW_MAJOR);
    return view_remap(piece, whole, &remap);
}
