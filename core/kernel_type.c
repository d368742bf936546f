#include "kernel_type.h"

opd_kernel_type default_key(const struct problem *problem)
{
    const opd_desc *first = &problem->tensors[0].desc;
    return (opd_kernel_type){.size = sizeof(opd_kernel_type),
                             .op = problem->type->schema.name,
                             .dtype = first->dtype,
                             .place = first->place,
                             .layout = first->layout};
}
