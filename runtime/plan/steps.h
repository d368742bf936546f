/* Turns a chosen kernel into steps: the kernel, and the conversions and packings around it. */
#ifndef PLAN_STEPS_H
#define PLAN_STEPS_H

#include "builder.h"

/* A kernel that has accepted a problem, or the part of it that the kernel understands. */
struct offer {
    const struct kernel *kernel;
    struct problem part;
    const char *purpose;
};

/* Settles the offer's outputs if they are OPD_ANY or UNPLACED. */
opd_status steps_add_kernel(struct builder *builder, struct offer *offer);

#endif
