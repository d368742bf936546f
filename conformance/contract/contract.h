/* The contract on sums: each result is judged on its own terms. docs/operators.md states it. */
#pragma once

#include "bounds.h"

/* Runs a plan of a job that has_bounds. NULL if every result is as the contract says, and otherwise
 * the fault in words, which last as the tensors do. A kernel without `keeps_nan` may lose a NaN
 * in an activation. */
const char *judge_contract(opd_context *context, const struct job *job, const opd_plan *plan,
                           bool keeps_nan);

/* Gives a copy of the job hard data, plans it on `backends`, and judges that. A fault names the
 * data. `judged` goes up by one, unless the backends decline. */
const char *judge_hard_data(opd_context *context, const struct job *job, const char *backends,
                            const opd_kernel_info *kernel, int *judged);
