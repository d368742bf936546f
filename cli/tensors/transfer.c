#include "transfer.h"

#include "../report.h"

#include <stdlib.h>
#include <string.h>

/* A view's first element is this far into its memory. */
static size_t origin_of(const opd_desc *desc)
{
    int64_t elements = 0;
    for (int i = 0; desc->layout == OPD_STRIDED && i < desc->rank; i++)
        if (desc->strides[i] < 0 && desc->dims[i] > 0)
            elements -= desc->strides[i] * (desc->dims[i] - 1);
    return (size_t)opd_bytes_for(desc->dtype, elements);
}

void *memory_create(opd_context *context, const opd_desc *desc)
{
    void *memory = NULL;
    if (desc->place) {
        must(opd_memory_allocate(context, desc, &memory));
        return memory;
    }
    return (char *)memset(allocate(desc_bytes(desc)), 0xff, desc_bytes(desc)) + origin_of(desc);
}

void memory_destroy(opd_context *context, const opd_desc *desc, void *memory)
{
    if (desc->place)
        opd_memory_release(context, desc, memory);
    else
        free((char *)memory - origin_of(desc));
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
