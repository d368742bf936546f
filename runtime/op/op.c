#include "op.h"

#include "../../core/desc.h"
#include "../../core/kernel_type.h"
#include "../../core/order.h"
#include "../../util/heap.h"
#include "../weights.h"

#include <string.h>

opd_status opd_op_create(opd_context *context, const char *name, opd_op **op)
{
    if (op)
        *op = NULL;
    if (!context || !name || !op)
        return invalid("opd_op_create: context, name or op is NULL");
    const struct op_type *type = registry_find_op(&runtime_of(context)->registry, name);
    if (!type)
        return OPD_INVALID_ARGUMENT;
    const int slots = type->input_capacity + type->outputs.count;
    const size_t bytes = sizeof(opd_op) + (size_t)slots * sizeof(struct binding);
    opd_op *made = heap_allocate(&runtime_of(context)->options, bytes);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    memset(made, 0, bytes);
    made->runtime = runtime_retain(runtime_of(context));
    made->type = type;
    *op = made;
    return OPD_OK;
}

static void unbind(const opd_op *op, struct binding *binding)
{
    if (!binding->desc.size)
        return;
    heap_release(&op->runtime->options, (void *)binding->desc.scales);
    heap_release(&op->runtime->options, (void *)binding->desc.zero_points);
    opd_weights_release(binding->weights);
    memset(binding, 0, sizeof *binding);
}

void opd_op_destroy(opd_op *op)
{
    if (!op)
        return;
    struct runtime *runtime = op->runtime;
    for (int i = 0; i < op_slot_count(op); i++)
        unbind(op, &op->slots[i]);
    for (int i = 0; i < op->type->attrs.count; i++)
        heap_release(&runtime->options, op->attrs[i]);
    heap_release(&runtime->options, op->backends);
    heap_release(&runtime->options, op->favorite);
    heap_release(&runtime->options, op);
    runtime_release(runtime);
}

static opd_status set_attr(opd_op *op, const char *name, bool has_value, struct given given)
{
    if (!op || !name || !has_value)
        return invalid("cannot set an attribute: the op, name or value is NULL");
    const int index = attr_find(op->type, name);
    if (index < 0)
        return OPD_INVALID_ARGUMENT;
    const opd_options *heap = &op->runtime->options;
    opd_value *value = NULL;
    const opd_status status = value_make(heap, op->type->attrs.items[index], &given, &value);
    if (status != OPD_OK)
        return fail(status, "%s: %s: %s", op->type->name, name, opd_last_error());
    heap_release(heap, op->attrs[index]);
    op->attrs[index] = value;
    return OPD_OK;
}

opd_status opd_op_set(opd_op *op, const char *attr, const char *text)
{
    return set_attr(op, attr, text, (struct given){.text = text});
}

/* In these three, an empty list may come with a NULL pointer. */

opd_status opd_op_set_ints(opd_op *op, const char *attr, int count, const int64_t *values)
{
    return set_attr(op, attr, values || !count,
                    (struct given){.count = count, .ints = values ? values : &(int64_t){0}});
}

opd_status opd_op_set_floats(opd_op *op, const char *attr, int count, const double *values)
{
    return set_attr(op, attr, values || !count,
                    (struct given){.count = count, .floats = values ? values : &(double){0}});
}

opd_status opd_op_set_texts(opd_op *op, const char *attr, int count, const char *const *values)
{
    return set_attr(op, attr, values || !count,
                    (struct given){.count = count, .texts = values ? values : &attr});
}

opd_status opd_op_set_tensor_attr(opd_op *op, const char *attr, const opd_desc *desc,
                                  const void *data)
{
    return set_attr(op, attr, desc, (struct given){.tensor = desc, .data = data});
}

static void *duplicate(const opd_op *op, const void *source, size_t bytes)
{
    void *copy = source ? heap_allocate(&op->runtime->options, bytes) : NULL;
    return copy ? memcpy(copy, source, bytes) : NULL;
}

static opd_status bind_slot(opd_op *op, int index, const opd_desc *desc, opd_weights *weights)
{
    struct binding binding = {.desc = *desc};
    const size_t count = (size_t)desc->quant_count;
    binding.desc.scales = duplicate(op, desc->scales, count * sizeof *desc->scales);
    binding.desc.zero_points = duplicate(op, desc->zero_points, count * sizeof *desc->zero_points);
    if (!binding.desc.scales != !desc->scales || !binding.desc.zero_points != !desc->zero_points) {
        unbind(op, &binding);
        return OPD_OUT_OF_MEMORY;
    }
    binding.weights = weights ? weights_add_user(weights) : NULL;
    unbind(op, &op->slots[index]);
    op->slots[index] = binding;
    return OPD_OK;
}

opd_status opd_op_set_tensor(opd_op *op, const char *slot, const opd_desc *desc)
{
    if (!op || !slot)
        return invalid("opd_op_set_tensor: op or slot is NULL");
    const int index = slot_find(op->type, slot);
    if (index < 0)
        return OPD_INVALID_ARGUMENT;
    if (!desc) {
        unbind(op, &op->slots[index]);
        return OPD_OK;
    }
    opd_desc checked;
    if (desc_import(&checked, desc, index >= op->type->input_capacity) != OPD_OK ||
        registry_check_place(&op->runtime->registry, &checked) != OPD_OK)
        return invalid("%s: %s: %s", op->type->name, slot, opd_last_error());
    return bind_slot(op, index, &checked, NULL);
}

opd_status opd_op_set_weights(opd_op *op, const char *slot, opd_weights *weights)
{
    if (!op || !slot || !weights)
        return invalid("opd_op_set_weights: op, slot or weights is NULL");
    const int index = slot_find(op->type, slot);
    if (index < 0)
        return OPD_INVALID_ARGUMENT;
    if (index >= op->type->input_capacity)
        return invalid("%s: %s is an output, and cannot be constant", op->type->name, slot);
    if (weights->runtime != op->runtime)
        return invalid("%s: %s: the weights belong to another context", op->type->name, slot);
    return bind_slot(op, index, &weights->desc, weights);
}

static opd_status replace_text(const opd_op *op, char **kept, const char *text)
{
    char *copy = text ? duplicate(op, text, strlen(text) + 1) : NULL;
    if (text && !copy)
        return OPD_OUT_OF_MEMORY;
    heap_release(&op->runtime->options, *kept);
    *kept = copy;
    return OPD_OK;
}

opd_status opd_op_set_backends(opd_op *op, const char *backends)
{
    return op ? replace_text(op, &op->backends, backends)
              : invalid("opd_op_set_backends: op is NULL");
}

opd_status opd_op_set_favorite(opd_op *op, const char *kernel)
{
    if (!op)
        return invalid("opd_op_set_favorite: op is NULL");
    const char *colon = kernel ? strchr(kernel, ':') : NULL;
    const struct backend *backend =
        colon ? registry_find_backend(&op->runtime->registry, kernel) : NULL;
    const struct preference favorite = {backend, .kernel = colon ? colon + 1 : NULL};
    bool exists = !kernel;
    FOR_EACH (const struct kernel, other, &op->runtime->registry.kernels)
        exists = exists || (backend && preference_covers(&favorite, other));
    if (!exists)
        return invalid("%s: the favorite '%s' is no BACKEND:KERNEL of this context", op->type->name,
                       kernel);
    return replace_text(op, &op->favorite, kernel);
}

opd_status opd_op_set_memory_price(opd_op *op, double nanoseconds)
{
    if (!op)
        return invalid("opd_op_set_memory_price: op is NULL");
    if (!(nanoseconds >= 0 && nanoseconds <= 1e6))
        return invalid("%s: the price of memory is %g, but must be from 0 to 1e6", op->type->name,
                       nanoseconds);
    op->memory_price = nanoseconds;
    return OPD_OK;
}

opd_status opd_op_set_precision(opd_op *op, opd_dtype precision)
{
    if (!op)
        return invalid("opd_op_set_precision: op is NULL");
    TRY(precision_check(precision));
    op->precision = precision;
    return OPD_OK;
}
