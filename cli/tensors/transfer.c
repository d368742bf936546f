#include "../report.h"
#include "tensor.h"

/* A view's first element is this far into its memory. */
static size_t origin_of(const opd_desc *desc)
{
    int64_t elements = 0;
    for (int i = 0; desc->layout == OPD_STRIDED && i < desc->rank; i++)
        if (desc->strides[i] < 0 && desc->dims[i] > 0)
            elements -= desc->strides[i] * (desc->dims[i] - 1);
    return (size_t)opd_bytes_for(desc->dtype, elements);
}

const opd_desc *output_desc(const opd_plan *plan, int slot)
{
    return opd_plan_tensor(plan, opd_plan_describe(plan)->op_info->outputs[slot]->name);
}

void outputs_create(opd_context *context, const opd_plan *plan, void **outputs)
{
    for (int i = 0; opd_plan_describe(plan)->op_info->outputs[i]; i++) {
        const opd_desc *desc = output_desc(plan, i);
        if (desc && desc->place)
            must(opd_memory_allocate(context, desc, &outputs[i]));
        else if (desc)
            outputs[i] = (char *)memset(allocate(desc_bytes(desc)), 0xff, desc_bytes(desc)) +
                         origin_of(desc);
    }
}

void outputs_destroy(opd_context *context, const opd_plan *plan, void *const *outputs)
{
    for (int i = 0; i < OPD_MAX_SLOTS; i++)
        if (outputs[i] && output_desc(plan, i)->place)
            opd_memory_release(context, output_desc(plan, i), outputs[i]);
        else if (outputs[i])
            free((char *)outputs[i] - origin_of(output_desc(plan, i)));
}

static void reorder(opd_context *context, const opd_desc *from_desc, const void *from,
                    const opd_desc *to_desc, void *to)
{
    opd_op *op = NULL;
    must(opd_op_create(context, "reorder", &op));
    must(opd_op_set_tensor(op, "input", from_desc));
    must(opd_op_set_tensor(op, "output", to_desc));
    must(opd_op_run(op, &from, &to));
    must(opd_context_synchronize(context));
    opd_op_destroy(op);
}

void memory_write(opd_context *context, const opd_desc *desc, void *memory, const void *row_major)
{
    const opd_desc plain = opd_on_host(desc, OPD_ROW_MAJOR);
    reorder(context, &plain, row_major, desc, memory);
}

struct tensor memory_read(opd_context *context, const opd_desc *desc, const void *memory)
{
    struct tensor plain = {opd_on_host(desc, OPD_ROW_MAJOR), NULL};
    plain.data = allocate(desc_bytes(&plain.desc));
    reorder(context, desc, memory, &plain.desc, plain.data);
    return plain;
}
