/* Turns an opd_step, whose tensors are handles, into a problem and back. */
#pragma once

#include "builder.h"

static inline struct tensor *tensor_of(opd_tensor *handle)
{
    return (struct tensor *)handle;
}

/* Its handles point to the problem's own tensors. */
void step_from_problem(opd_step *step, const struct problem *problem, const char *purpose);

/* For a step that was made from `problem`, and then changed: takes over the changes. */
opd_status problem_amend(struct builder *builder, struct problem *problem, const opd_step *step);
/* For a new step that a schema of `type` adds for `whole`. */
opd_status problem_pose(struct builder *builder, struct problem *problem, const opd_step *step,
                        const struct op_type *type, const struct problem *whole);
/* Once the problem is solved: passes on to the handles what its steps have settled. */
opd_status step_settle(opd_plan *plan, const opd_step *step, const struct problem *problem);

/* Gives it a layout and memory, if no step has. */
opd_status tensor_settle(opd_plan *plan, struct tensor *tensor);
