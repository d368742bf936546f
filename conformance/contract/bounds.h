/* Works out the bounds on a job's results, in f64 on `reference`. */
#ifndef CONFORMANCE_CONTRACT_BOUNDS_H
#define CONFORMANCE_CONTRACT_BOUNDS_H

#include "allowance.h"

/* Whether the job's results are sums, or it is a chain of sums and steps that have bounds too. */
bool has_bounds(opd_context *context, const struct job *job);
/* For a job that has not run yet: one for each OUTPUT, at that operand's index. False if
 * `reference` cannot run it. */
bool find_bounds(opd_context *context, const struct job *job, const struct arithmetic *arithmetic,
                 struct bounds *bounds);

#endif
