/* Long attention takes its scores by the inner product of paired/paired.h. A head's keys are that
 * product's rows, staged once for several tasks, and a task's queries are its panels.
 *
 * The softmax turns a score's absolute error into its weight's relative one. So the guard needs no
 * lower bound on the terms, but only a limit on the norms. A task past that gets plain sums. */
#pragma once

#include "../paired/paired.h"
#include "multiply.h"

struct paired_scores {
    const struct paired_kernels *kernels;
    bool folds;
    int64_t width; /* Of a panel. */
    struct paired_rows keys;
    const float *staged_from; /* The keys that those are, or NULL. */
    float largest_key; /* At least their largest norm. It is infinite if any is not finite. */
    float *ones, *signs, *panels;
    ptrdiff_t score_at[MOST_KEYS];
};

/* For that many keys, and tasks of up to `rows`. Returns the floats that it needs of `scratch`,
 * which may be NULL to count them. */
int64_t paired_scores_open(struct paired_scores *s, const opd_setup *setup, int64_t rows,
                           float *scratch);
/* It does nothing if they are the last call's keys. */
void paired_scores_stage(struct paired_scores *s, struct matrix keys, int64_t count);
/* Takes queries that lie side by side, with zeros up to a whole vector. Their scores will be
 * multiplied by `scale`. Returns whether the guard lets them be paired. */
bool paired_scores_take(struct paired_scores *s, struct matrix turned, int64_t rows, double scale);
/* Writes to[key * ROW_PITCH + row]. The first key is a multiple of KEY_STEP. */
void paired_scores_run(const struct paired_scores *s, struct range keys, int64_t rows, float *to);

enum { KEY_STEP = 8, MOST_PAIRED_DEPTH = 256 };
