/* The bounds of each kind of step. A chain passes them on from link to link. */
#ifndef CONFORMANCE_CONTRACT_BOUNDS_STEPS_H
#define CONFORMANCE_CONTRACT_BOUNDS_STEPS_H

#include "allowance.h"

/* A job of one operator, whose tensors are row-major f64. */
struct step {
    opd_context *context;
    const struct arithmetic *arithmetic;
    struct job job;
    const double *errors[OPD_MAX_SLOTS + 2]; /* By operand. NULL for one that is exact. */
};

/* bounds_sum.c: a sum or a `binary`, before any activation. It fills in one for each OUTPUT. */
bool bound_sums(const struct step *step, struct bounds *bounds);
/* bounds_functions.c. These turn the bounds of a function's argument into those of its result. */
bool bound_activation(const struct step *step, struct bounds *bounds);
bool bound_softmax(const struct step *step, struct bounds *bounds);

#endif
