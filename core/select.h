/* The priority walk: which kernel gets a problem, and why not the others. */
#ifndef CORE_SELECT_H
#define CORE_SELECT_H

#include "plan/plan.h"

/* A kernel that has accepted a problem, or the part of it that the kernel understands. */
struct offer {
    const struct kernel *kernel;
    struct problem part;
    const char *purpose;
};

/* Both add the steps that solve `problem`, and on failure leave the plan as it was. They settle
 * outputs that are OPD_ANY or UNPLACED. `purpose` is "" for the problem that the caller posed. */

/* By one kernel, or by several if the operator knows how to break the problem up. */
opd_status select_steps(struct builder *builder, struct problem *problem, const char *purpose);
/* By one kernel, and what that kernel lacks. */
opd_status select_kernel(struct builder *builder, struct problem *problem, const char *purpose);

#endif
