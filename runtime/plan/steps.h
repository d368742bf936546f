/* Turns a chosen kernel into steps: the kernel, and the conversions and packings around it. */
#pragma once

#include "builder.h"

/* `queried` has accepted the problem. This settles its tensors that are OPD_ANY or UNPLACED. */
opd_status steps_add_kernel(struct builder *builder, const struct instance *queried,
                            struct problem *problem, const char *purpose);
