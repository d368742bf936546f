/* Jobs in a row, with tensors that stay in their kernels' own form. */
#pragma once

#include "asserts.h"

/* A tensor in whatever form its writer chose. */
struct held {
    opd_desc desc;
    void *memory;
};

/* Runs the job on `held`, unless that is still empty, and puts its result there unless it is the
 * last. Returns its steps. */
const char *run_link(opd_context *context, struct job job, struct held *held, bool is_last);

/* Gives each job the output of the one before, and runs them on reference. Returns the last output,
 * and gives the last job a new one. */
const struct tensor *link_up(opd_context *context, struct job *links, int count);
