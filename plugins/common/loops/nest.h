/* The fewest loops that visit tensors that broadcast to one shape, in the output's memory order
 * unless its inner axes are very short. */
#pragma once

#include "../util.h"

struct loop {
    int64_t count;
    int64_t block;                  /* How many of its iterations a task does. */
    int64_t strides[OPD_MAX_SLOTS]; /* The inputs', then the output's. */
};

/* loops[0] is innermost. A task does a block of loops 0 and 1, which always exist. */
struct nest {
    int depth, tensors;
    struct loop loops[OPD_MAX_RANK];
};

/* An input may be NULL. The blocks suit a pass that streams through memory. */
void nest_over(struct nest *nest, const opd_desc *const *inputs, int input_count,
               const opd_desc *output);
/* The same for a setup with one output. */
void nest_build(struct nest *nest, const opd_setup *setup);
/* For a transposition: makes loop 1 the one along which that tensor is contiguous, and blocks both
 * loops to suit. False if there is none. */
bool nest_block_across(struct nest *nest, int tensor);
int64_t nest_tasks(const struct nest *nest);

struct patch {
    int64_t columns, rows;          /* Iterations of loops 0 and 1. */
    int64_t offsets[OPD_MAX_SLOTS]; /* Of the first element. */
};

void nest_patch(const struct nest *nest, int64_t task, struct patch *patch);

/* ---- For element-wise kernels, whose setup.data is a nest ---- */

/* For `query`: asks for layouts in which rows are contiguous, or with `broadcasts` constant. */
void nest_settle_layouts(opd_setup *setup, bool broadcasts);
/* A `query` that does only that, with broadcasts. */
opd_status nest_query(opd_setup *setup);
opd_status nest_prepare(opd_setup *setup);
/* An `execute` that shares the patches among threads. ON_PATCHES gives a kernel that, and the
 * function that it calls on each patch. */
opd_status nest_execute(const opd_call *call);
struct patch_work {
    void (*run)(const opd_call *call, const struct patch *patch);
};
#define ON_PATCHES(run) .execute = nest_execute, .user = OPD_LITERAL(struct patch_work, run)
/* Where a row of the patch starts in tensor `index`, or NULL if that slot is empty. */
char *nest_row(const opd_call *call, const struct patch *patch, int index, int64_t row);
