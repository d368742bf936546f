/* What a plan has to get right. A fault is put in words, which last as the tensors do. */
#pragma once

#include "job.h"

/* The coordinates of an element, as in [0][3]. */
const char *position_text(const opd_desc *desc, int64_t index);

/* After a run. `before` is a job_clone from before it. NULL if only the outputs have changed. */
const char *judge_memory(const struct job *job, const struct job *before);
/* NULL if that output is within `tolerance` of the one in `expected`. For floats that is a share of
 * the largest expected value, or of `least_scale` if that is more. */
const char *judge_output(const struct job *job, const struct job *expected, const char *slot,
                         double tolerance, double least_scale);

struct plan_test {
    opd_context *context;
    const struct job *job;
    const opd_plan *plan;
    void (*tick)(void);         /* Before each run. */
    bool is_large;              /* One run lasts long enough to overlap another thread's. */
    const struct job *expected; /* With the true results; NULL if they are not known. */
    /* An output of no more elements than this may have cancelled, if they are all below 0.25. */
    int64_t most_that_cancel;
    bool starts_on_other_inputs; /* This finds what a plan wrongly keeps from its first run. */
    bool compared;               /* Set if any output was held to its own scale. */
};

/* Runs it several times, for every kind of fault but a crash or a hang. NULL if it has none. */
const char *judge_plan(struct plan_test *plan_test);
