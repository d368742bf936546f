/* Vector code for the operators between convolutions. */
#include "kernels.h"
#include "micro.h"

#include <stdio.h>

static opd_status start(opd_backend *self)
{
    snprintf(self->detail, sizeof self->detail, "%s", ISA_PICK(tensor_micro, self->isa)->name);
    return add_kernels(self, (const opd_kernel *[]){&reorder_kernel, &activation_kernel,
                                                    &activation_grad_kernel, &sum_kernel, NULL});
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
