/* Kernel selection: the walk down a priority order. It hands out candidates, best first, and its
 * caller tries them:
 *
 *     selection_start(&s);
 *     while (selection_next(&s, &candidate) == OPD_OK && candidate && !prepares(candidate))
 *         selection_judge(&s, candidate, OPD_UNABLE, why); */
#pragma once

#include "order.h"

/* What a kernel that accepts a problem says of it. */
struct answer {
    double cost;            /* Nanoseconds. It ranks only the kernels of one preference. */
    const char *reluctance; /* Why it would be slow, or NULL. */
    void *user;
};

struct candidate {
    opd_verdict verdict;
    const struct kernel *kernel;         /* NULL if the verdict is on a whole backend. */
    const struct preference *preference; /* NULL if it is not in the order. */
    bool usable;                         /* Nothing has ruled it out so far. */
    bool asked;
    double cost;
    void *answer; /* The `user` of its answer. */
};

struct selection {
    /* For the caller to set: */
    struct arena *arena;
    const struct op_type *type; /* Whose kernels. */
    const opd_kernel_type *key;
    bool may_widen; /* The key's type has 16 bits, and f32 kernels are candidates too. */
    uint64_t features;
    struct list order; /* struct preference */
    /* Any failure but OPD_OUT_OF_MEMORY means that the kernel declines, with the last error. */
    opd_status (*query)(void *user, const struct kernel *kernel, struct answer *answer);
    void *user;
    bool is_quiet; /* Nobody will read the verdicts, so kernels that cannot run are not listed. */

    struct list candidates;  /* struct candidate: every kernel of `type`, in the order. */
    struct candidate *tuned; /* NULL, or one that the caller puts ahead of the order. */
    bool went_on_for_bf16;   /* The last candidate is in bf16, and passed an earlier one in f32. */
};

/* Lists the candidates, and rules out those of the wrong kernel type. No kernel is asked yet. */
opd_status selection_start(struct selection *selection);
/* The best candidate that accepts and is still usable, or NULL. Later backends are not asked,
 * except for their bf16 kernels if its own is reluctant. */
opd_status selection_next(struct selection *selection, struct candidate **next);
/* Asks its kernel, unless that has been done or ruled out. */
opd_status selection_ask(const struct selection *selection, struct candidate *candidate);
void selection_judge(const struct selection *selection, struct candidate *candidate,
                     opd_outcome outcome, const char *reason);

bool candidate_is_bf16(const struct candidate *candidate);

/* NULL if no candidate has those names. */
struct candidate *selection_find(const struct selection *selection, const char *backend,
                                 const char *kernel);
