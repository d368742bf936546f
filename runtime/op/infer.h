/* Runs an op through its schema, which validates it and infers its outputs. */
#pragma once

#include "../runtime.h"
#include "op.h"

/* What kernels may point to goes in `arena`. */
opd_status problem_from_op(struct problem *problem, const opd_op *op, struct arena *arena);
/* The same op with other tensors. It points into `like`, and to `given`. */
opd_status problem_like(struct problem *problem, const struct problem *like,
                        const struct binding *given, const opd_host *host, struct arena *arena);
/* One of the problem's tensors, with its axes in the order that the op's caller lists them. */
opd_desc problem_caller_view(const struct problem *problem, int index);
