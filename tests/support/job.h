/* An operator with its attributes and tensors, which any backend can be asked to run. */
#ifndef TESTS_JOB_H
#define TESTS_JOB_H

#include "context.h"
#include "random.h"
#include "tensor.h"

struct operand {
    const char *slot;
    struct tensor *tensor;
    enum role { INPUT, CONSTANT, OUTPUT } role;
};

struct job {
    const char *op;
    char attrs[400]; /* NAME=VALUE, with spaces between. */
    struct operand operands[12];
};

void job_attr(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Adds, replaces or (with NULL) removes an operand, and returns `tensor`. */
struct tensor *job_set(struct job *job, const char *slot, enum role role, struct tensor *tensor);
/* NULL if the slot is empty. */
struct tensor *job_get(const struct job *job, const char *slot);
/* For a failed assertion's message. */
const char *job_text(const struct job *job);

struct job_memory {
    const void *inputs[OPD_MAX_SLOTS];
    void *outputs[OPD_MAX_SLOTS];
};
struct job_memory job_memory(const opd_context *context, const struct job *job);

/* `backends` may be NULL. The op is to be destroyed even on failure. */
opd_status job_op(opd_context *context, const struct job *job, const char *backends, opd_op **op);
opd_status job_plan(opd_context *context, const struct job *job, const char *backends,
                    opd_plan **plan);
opd_status job_try(opd_context *context, const struct job *job, const char *backends);
void job_run(opd_context *context, const struct job *job, const char *backends);

/* Whether those backends take it. Any other failure than declining fails the test. */
bool job_is_taken(opd_context *context, const struct job *job, const char *backends);
/* For a forward job: its gradient, with a random output_grad and every output that it has. */
struct job job_gradient(const struct job *forward);

/* The plan's steps as "OP:BACKEND" with spaces between, but for those that run only once. */
const char *steps_text(const opd_plan *plan);
/* Asserts that the job would run on this backend, and returns steps_text. */
const char *assert_selects(opd_context *context, const struct job *job, const char *backend);

/* Runs the job on `backends`, and asserts that it gives what `reference` does and changes nothing
 * else. The tolerance is on relative_error, or on difference for integers. */
void assert_matches_reference(opd_context *context, const struct job *job, const char *backends,
                              double tolerance);

static inline double tolerance_of(opd_dtype dtype)
{
    return dtype == OPD_F64 ? 1e-12 : 2e-5;
}

#endif
