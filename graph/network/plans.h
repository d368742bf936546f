/* A plan as networks share it. It carries all that a schedule reads of it, and the tensors that it
 * is for. So a node that has not changed is recognized without a look at the plan itself, which a
 * run has long since pushed out of the processor's caches. */
#pragma once

#include "../model/frozen.h"

#include <stdatomic.h>

struct shared_plan {
    atomic_long references;
    opd_plan *plan;
    int step_count; /* Those that every execution runs, and not those that worked once on weights.
                     */
    bool fell_back; /* None of the caller's backends took it, which may differ at other sizes. */
    size_t scratch_bytes, bytes;
    bool has_rows; /* It can be cut into bands. */
    int64_t tasks; /* 0 if it does not say, or is too short to be worth a thread. */
    int word_count;
    int64_t words[]; /* Its signature, and then a descriptor for each output. */
};

/* What tells one node's plans apart: its open attributes, and its tensors but for weights. */
struct signature {
    int count, attr_count; /* The attributes' words come first. */
    int64_t words[MOST_ELEMENTS + OPD_MAX_SLOTS * (3 + 2 * OPD_MAX_RANK)];
};

void sign(struct signature *signature, const struct posing *posing);
/* Whether the plan starts with the signature's first `count` words. */
bool plan_matches(const struct shared_plan *shared, const struct signature *signature, int count);

/* With one reference. It takes the plan over, even if it gives up. */
struct shared_plan *plan_share(struct scope *scope, opd_plan *plan, const struct frozen_node *node,
                               const struct signature *signature);
void plan_release(struct scope *scope, struct shared_plan *shared); /* It ignores NULL. */

/* An output's descriptor as the kernel has settled it, without quantization. */
static inline const opd_desc *plan_output(const struct shared_plan *shared, int output)
{
    return (const opd_desc *)(shared->words + shared->word_count) + output;
}
