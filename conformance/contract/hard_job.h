/* Hard data for a whole job: for each operand, and for the two factors of a product together. */
#ifndef CONFORMANCE_CONTRACT_HARD_JOB_H
#define CONFORMANCE_CONTRACT_HARD_JOB_H

#include "allowance.h"

/* Gives a job that has_bounds other values, and makes its weights constant or changing. Returns a
 * line of words for each operand, which last until the next call. */
const char *harden(opd_context *context, struct job *job, const struct arithmetic *arithmetic);

#endif
