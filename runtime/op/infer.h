/* Runs an op through its schema, which validates it and infers its outputs. */
#pragma once

#include "../plan/problem.h"

/* What kernels may point to goes in `arena`. */
opd_status problem_from_op(struct problem *problem, const opd_op *op, struct arena *arena);
/* One of the problem's tensors, with its axes in the order that the op's caller lists them. */
opd_desc problem_caller_view(const struct problem *problem, const opd_op *op, int index);
