/* The conformance suite's tensors, problems and judges, as assertions. */
#pragma once

#include "../../conformance/problems/others.h"
#include "context.h"

void assert_values(const struct tensor *actual, const double *expected, double tolerance);

void job_run(opd_context *context, const struct job *job, const char *backends);
/* Whether those backends take it. Any other failure than declining fails the test. */
bool job_is_taken(opd_context *context, const struct job *job, const char *backends);

/* The plan's steps as "OP:BACKEND" with spaces between, but for those that run only once. */
const char *steps_text(const opd_plan *plan);
/* Asserts that the job would run on this backend, and returns steps_text. */
const char *assert_selects(opd_context *context, const struct job *job, const char *backend);

/* Runs the job on `backends`, and asserts that it gives what `reference` does and changes nothing
 * else. The tolerance is on relative_error, or on difference for integers. */
void assert_matches_reference(opd_context *context, const struct job *job, const char *backends,
                              double tolerance);

/* For a job with tensors in 16 bits: asserts that `backends` gives what `reference` does with the
 * same values in f32, rounded once, and changes nothing else. */
void assert_rounds_once(opd_context *context, const struct job *job, const char *backends);

/* Runs the job on `backends`, and asserts that each result meets the contract on sums. */
void assert_meets_contract(opd_context *context, const struct job *job, const char *backends);

static inline double tolerance_of(opd_dtype dtype)
{
    return allowed_error("output", dtype, OPD_ACCURACY_FULL);
}

/* Filter gradients are long sums, and are allowed more. */
static inline double gradient_tolerance(const struct job *job)
{
    const bool alone = job_get(job, "filter_grad") && !job_get(job, "input_grad");
    return allowed_error(alone ? "filter_grad" : "input_grad", job_get(job, "input")->desc.dtype,
                         OPD_ACCURACY_FULL);
}

static inline double int8_tolerance(const struct job *job)
{
    return tolerance_of(job_get(job, "output")->desc.dtype);
}
