/* A plan under construction. */
#pragma once

#include "plan.h"

struct builder;

/* Adds the steps that solve `problem`, and settles its outputs that are OPD_ANY or UNPLACED.
 * `purpose` is "" for the problem that the caller posed. */
typedef opd_status solver(struct builder *builder, struct problem *problem, const char *purpose);

/* The planner's two ways in. A kernel may need a conversion, which needs a kernel in turn. */
struct solvers {
    solver *solve;  /* By the schema's `lower`, or else by `select`. */
    solver *select; /* By one selected kernel, and steps for what that kernel lacks. */
};

struct builder {
    opd_plan *plan;
    const struct registry *registry;
    struct arena *temp; /* Goes when the plan is finished. */
    struct solvers planner;
    int depth; /* How many lowerings the present step lies within. */
};

/* Gives steps to a new plan that has its problem. */
opd_status build_plan(opd_plan *plan, struct solvers planner, const char *purpose);

/* Gives an intermediate result its memory: in scratch, or on its device. */
opd_status place_temporary(opd_plan *plan, struct tensor *tensor);
struct operand reserve_scratch(opd_plan *plan, size_t bytes);
/* Where a step finds an input. Constant weights that have a reader are read, and kept. */
opd_status locate_input(opd_plan *plan, const struct tensor *input, struct operand *operand);
/* A step of that instance, with no operands yet. */
struct step instance_step(const struct instance *instance, const char *op);
/* Copies the step's operands and `purpose`. */
opd_status append_step(opd_plan *plan, struct step step, const char *purpose);
