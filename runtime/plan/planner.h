/* The planner: from a problem, through selection, to a plan's steps. */
#ifndef PLAN_PLANNER_H
#define PLAN_PLANNER_H

#include "steps.h"

/* How a built-in operator runs as more than one kernel. Any member may be NULL. */
struct lowering {
    /* Stands in for planner_select, and poses the problem as others. */
    solver *lower;
    /* For its separable_features: rewrites `part`, a copy of the problem, to lack `missing`. */
    opd_status (*unfuse)(struct arena *arena, struct problem *part, uint64_t missing);
    /* Then adds the offer's kernel, and the steps that make its part up to `whole`. */
    opd_status (*add_unfused)(struct builder *builder, struct problem *whole, struct offer *offer);
};

/* Both are solvers, and on failure leave the plan as it was. */

/* By the operator's lowering, or else by planner_select. */
opd_status planner_solve(struct builder *builder, struct problem *problem, const char *purpose);
/* By one selected kernel, and steps for what that kernel lacks. */
opd_status planner_select(struct builder *builder, struct problem *problem, const char *purpose);

#endif
