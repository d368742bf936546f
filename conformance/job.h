/* An operator with its attributes and tensors, which any backend can be asked to run. */
#pragma once

#include "names.h"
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
    /* NAME=VALUE, with spaces between. Any operator also takes precision=bf16. */
    char attrs[1024];
    struct operand operands[OPD_MAX_SLOTS + 2];
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `o`. */
#define EACH_OPERAND(o, job) for (const struct operand *o = (job)->operands; (o)->slot; (o)++)

/* The generators and the judges tell a standard operator by its bare name. So they write a plugin's
 * as BACKEND:NAME, and a check first makes bare names mean the standard operators, even those that
 * a plugin has taken over. */
const char *job_name_of(const opd_op_info *op);
void jobs_prefer_standard_ops(void);
/* NULL if there is no such operator. */
const opd_op_info *job_info(const opd_context *context, const struct job *job);

static inline bool job_is_standard(const struct job *job)
{
    return bare_name(job->op) == job->op;
}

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
/* After a run: zeroes what a result with an OPD_SLOT_TRUE_SHAPE does not fill, so that it can be
 * compared as a whole. It fails if that shape does not fit. */
opd_status job_trim(const opd_context *context, const struct job *job);

/* `backends` may be NULL. The op is to be destroyed even on failure. */
opd_status job_op(opd_context *context, const struct job *job, const char *backends, opd_op **op);
opd_status job_plan(opd_context *context, const struct job *job, const char *backends,
                    opd_plan **plan);
opd_status job_try(opd_context *context, const struct job *job, const char *backends);
/* What the operator makes of an output. The second adds that output to the job. */
opd_status job_infer(opd_context *context, const struct job *job, const char *slot,
                     opd_layout layout, opd_desc *desc);
opd_status job_add_output(opd_context *context, struct job *job, const char *slot,
                          opd_layout layout);
/* For a forward job: its gradient, with a random output_grad and every output that it has. */
struct job job_gradient(const struct job *forward);
/* With copies of its tensors. One that is in two slots stays one. */
struct job job_clone(const struct job *job);
/* A copy in which the f32, bf16 and f16 operands that have a bit in `operands` are in `dtype`. */
struct job job_retyped(const struct job *job, uint64_t operands, opd_dtype dtype);
