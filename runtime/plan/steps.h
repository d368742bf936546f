/* Turns a chosen kernel into steps: the kernel, and the conversions and packings around it. */
#ifndef RUNTIME_PLAN_STEPS_H
#define RUNTIME_PLAN_STEPS_H

#include "builder.h"

/* The kernel has accepted the problem. This settles its tensors that are OPD_ANY or UNPLACED. */
opd_status steps_add_kernel(struct builder *builder, const struct kernel *kernel,
                            struct problem *problem, const char *purpose);

#endif
