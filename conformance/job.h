/* An operator with its attributes and tensors, which any backend can be asked to run. */
#ifndef CONFORMANCE_JOB_H
#define CONFORMANCE_JOB_H

#include "random.h"
#include "tensor.h"

#include <stdio.h>
#include <stdlib.h>

struct operand {
    const char *slot;
    struct tensor *tensor;
    enum role { INPUT, CONSTANT, OUTPUT } role;
};

struct job {
    const char *op;
    char attrs[400]; /* NAME=VALUE, with spaces between. precision=bf16 is for any op. */
    struct operand operands[OPD_MAX_SLOTS + 2];
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `o`. */
#define EACH_OPERAND(o, job) for (const struct operand *o = (job)->operands; (o)->slot; (o)++)

void job_attr(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The last value that the job gives an attribute, until the next call. NULL if it gives none. */
const char *job_value(const struct job *job, const char *attr);
bool job_says(const struct job *job, const char *attr, const char *value);
/* Whether a boolean attribute is true. */
bool job_is_set(const struct job *job, const char *attr);
void job_drop(struct job *job, const char *attr);
/* Adds, replaces or (with NULL) removes an operand, and returns `tensor`. */
struct tensor *job_set(struct job *job, const char *slot, enum role role, struct tensor *tensor);
/* NULL if the slot is empty. */
struct tensor *job_get(const struct job *job, const char *slot);
/* For a report. Shapes are logical: channels come second in any layout. */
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
/* Adds an output with the shape that the operator gives it. */
opd_status job_add_output(opd_context *context, struct job *job, const char *slot,
                          opd_layout layout);
/* For a forward job: its gradient, with a random output_grad and every output that it has. */
struct job job_gradient(const struct job *forward);
/* With copies of its tensors. One that is in two slots stays one. */
struct job job_clone(const struct job *job);

#endif
