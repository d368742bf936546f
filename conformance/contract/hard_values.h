/* Values that are hard for a kernel whose error follows the largest term nearby. */
#pragma once

#include "bounds.h"

/* hard_job.c: gives a job that has_bounds other values, and makes its weights constant or changing.
 * Returns a line of words for each operand, which last as the tensors do. */
const char *harden(opd_context *context, struct job *job, const struct arithmetic *arithmetic);

/* A tensor's next values, and the words for them. */
struct draft {
    const struct arithmetic *arithmetic;
    struct tensor *tensor;
    double *values; /* In row-major order. */
    int depth_axis; /* The one that is summed over: its channels. */
    int width_axis; /* The other axis of the matrix that it is, or has at each tap. */
    const char *words;
};

/* Bell-shaped around 0, like learned weights, and about as large as the tensor's present values. */
struct draft draft_ordinary(const struct arithmetic *arithmetic, struct tensor *tensor,
                            int depth_axis, int width_axis);
/* Into its tensor, as numbers that the kernel holds exactly. */
void draft_store(const struct draft *d);
void draft_note(struct draft *d, const char *words);
/* The coordinate on that axis of element `index`. */
int64_t draft_place(const struct draft *d, int64_t index, int axis);
/* 10 to the power of `share` times the most decades that one pattern spans. */
double draft_span(const struct draft *d, double share);

/* Each of these draws one pattern of its kind. */
void make_one_signed(struct draft *d);
void make_whole(struct draft *d);
void add_zeros(struct draft *d);
void spread_magnitudes(struct draft *d);
void add_huge(struct draft *d);
void add_nonfinite(struct draft *d);
/* And these are one pattern each. */
void make_zero(struct draft *d);
void make_one_hot(struct draft *d);
void shrink_a_few(struct draft *d);
/* What attention adds to its scores: 0, or far below it. */
void make_score_mask(struct draft *d);
