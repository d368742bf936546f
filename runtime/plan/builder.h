/* A plan under construction. */
#ifndef PLAN_BUILDER_H
#define PLAN_BUILDER_H

#include "plan.h"

struct builder;

/* Adds the steps that solve `problem`, and settles its outputs that are OPD_ANY or UNPLACED.
 * `purpose` is "" for the problem that the caller posed. */
typedef opd_status solver(struct builder *builder, struct problem *problem, const char *purpose);

struct builder {
    opd_plan *plan;
    const struct registry *registry;
    struct arena *temp; /* Goes when the plan is finished. */
    /* The planner. A kernel may need a conversion, which needs a kernel in turn. */
    solver *solve;
};

/* Gives steps to a new plan that has its problem. */
opd_status build_plan(opd_plan *plan, solver *solve, const char *purpose);

/* An intermediate result shaped like `like`, in whatever layout its writer prefers. */
struct tensor intermediate_tensor(const opd_desc *like);
/* Gives an intermediate result its memory: in scratch, or on its device. */
opd_status place_temporary(opd_plan *plan, struct tensor *tensor);
struct operand reserve_scratch(opd_plan *plan, size_t bytes);
/* Copies the step's operands and `purpose`. */
opd_status append_step(opd_plan *plan, struct step step, const char *purpose);

#endif
