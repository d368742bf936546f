/* What the contract on sums allows a kernel, and each of its results. The bounds are worked out in
 * f64, on `reference`. */
#pragma once

#include "../chain.h"

/* What a kernel's declarations let it do. */
struct arithmetic {
    double share;     /* Of a sum's S: the most that its error may be. */
    double rounding;  /* The relative error of a step that sums nothing, such as an activation. */
    double underflow; /* What may be lost below the range of its numbers. */
    double least, largest; /* The normal magnitudes that it can hold. */
    double whole;          /* Every whole number up to this is an exact result. */
    bool is_coarse;        /* Its operands keep only 8 significant bits. */
    bool keeps_nan;
};

/* For one output. The arrays are in row-major order, and last until tensors_release(). */
struct bounds {
    struct tensor *expected; /* In f64. */
    double *error;           /* The most that is allowed. Infinite where nothing is promised. */
    double *products;        /* The summed magnitudes of a result's finite products. */
    double *magnitude;       /* S: those, and its bias and residual. */
    bool is_whole;           /* Its weights are constant, and all its terms are whole numbers. */
};

/* Whether the job's results are sums, or it is a chain of sums and steps that have bounds too. */
bool has_bounds(opd_context *context, const struct job *job);
/* For a job that has not run yet: one for each OUTPUT, at that operand's index. False if
 * `reference` cannot run it. */
bool find_bounds(opd_context *context, const struct job *job, const struct arithmetic *arithmetic,
                 struct bounds *bounds);

/* ---- The bounds of each kind of step. A chain passes them on from link to link. ---- */

/* A job of one operator, whose tensors are row-major f64. */
struct step {
    opd_context *context;
    const struct arithmetic *arithmetic;
    struct job job;
    const double *errors[OPD_MAX_SLOTS + 2]; /* By operand. NULL for one that is exact. */
};

/* bounds_sum.c: a sum or a `binary`, before any activation. It fills in one for each OUTPUT. */
bool bound_sums(const struct step *step, struct bounds *bounds);
/* bounds_attention.c. Attention has bounds if it is only products, arithmetic and a softmax. The
 * second function goes through those steps, as chain_visit does. */
bool is_plain_attention(const struct job *job);
struct tensor *attention_visit(const struct job *job, link_visitor *visit, void *arg);
/* bounds_functions.c. These turn the bounds of a function's argument into those of its result. */
bool bound_activation(const struct step *step, struct bounds *bounds);
bool bound_softmax(const struct step *step, struct bounds *bounds);
