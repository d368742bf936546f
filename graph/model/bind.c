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

const char *slot_name(struct scope *scope, const opd_op_info *op, int input)
{
    const opd_slot *slot = input_slot(op, input);
    const int last = count_pointers(op->inputs) - 1;
    if (!slot)
        refuse("%s has only %d inputs", op->name, last + 1);
    return slot->flags & OPD_SLOT_REPEATED ? scope_print(scope, "%s%d", slot->name, input - last)
                                           : slot->name;
}

const opd_attr *declared_attr(const opd_op_info *op, const char *name)
{
    const opd_attr *const *attr = op->attrs;
    while (*attr && strcmp((*attr)->name, name) != 0)
        attr++;
    return *attr;
}

static opd_status bind_open_attr(opd_op *op, const struct attr *attr, const int64_t *sizes)
{
    int64_t ints[MOST_ELEMENTS];
    double floats[MOST_ELEMENTS];
    for (int i = 0; i < attr->count; i++)
        floats[i] = number_of_bits(attr->bits_of, ints[i] = sizes[attr->slots[i]]);
    return attr->bits_of ? opd_op_set_floats(op, attr->name, attr->count, floats)
                         : opd_op_set_ints(op, attr->name, attr->count, ints);
}

static opd_status bind_attr(opd_op *op, const struct attr *attr, const int64_t *sizes)
{
    if (attr->slots)
        return bind_open_attr(op, attr, sizes);
    if (attr->tensor)
        return opd_op_set_tensor_attr(op, attr->name, (const opd_desc[]){desc_of(attr->tensor)},
                                      attr->tensor->blob->data);
    return attr->text    ? opd_op_set(op, attr->name, attr->text)
           : attr->texts ? opd_op_set_texts(op, attr->name, attr->count, attr->texts)
           : attr->ints  ? opd_op_set_ints(op, attr->name, attr->count, attr->ints)
                         : opd_op_set_floats(op, attr->name, attr->count, attr->floats);
}

opd_op *bind_op(struct scope *scope, const struct binding *binding)
{
    const opd_op_info *info = binding->op;
    opd_op *op = scope_op(scope, info->name);
    for (const struct attr *attr = binding->attrs; attr; attr = attr->next)
        must(bind_attr(op, attr, binding->sizes));
    for (int i = 0; i < binding->input_count; i++) {
        if (!binding->inputs[i])
            continue;
        const char *name = slot_name(scope, info, i);
        must(binding->weights[i] ? opd_op_set_weights(op, name, binding->weights[i])
                                 : opd_op_set_tensor(op, name, binding->inputs[i]));
    }
    for (int i = 0; i < binding->output_count; i++)
        if (binding->outputs[i])
            must(opd_op_set_tensor(op, info->outputs[i]->name, binding->outputs[i]));
    return op;
}
