/* Depthwise convolution in NHWC, with the channels across the lanes of a vector. */
#include "forward.h"
#include "strip.h"

#include <stdio.h>

static opd_status start(opd_backend *self)
{
    snprintf(self->detail, sizeof self->detail, "%s", ISA_PICK(strip_kernels, self->isa)->name);
    return self->host->add_kernel(self, &forward_kernel);
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
