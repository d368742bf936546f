/* A task takes some rows through one key head's keys, a block at a time. A row is one head's query,
 * and the heads that share the keys are neighbouring rows.
 *
 * The softmax is online: each row keeps its largest score so far, and the total and the sums of its
 * weights relative to that one. So nothing grows with the number of keys. */
#pragma once

#include "../../common/util.h"
#include "../product/format.h"
#include "multiply.h"
#include "paired_scores.h"

struct row {
    const float *query, *bias; /* The bias and the mask are NULL if there is none. */
    const void *mask;
    float *output;
    struct range window;
};

/* Keys and their values: the past ones, the new ones, or a block of either. */
struct keys {
    struct range range;
    struct matrix keys, values;
};

struct task {
    const opd_attention_params *p;
    struct keys past, recent;
    ptrdiff_t bias_step, mask_step; /* From key to key: 1, or 0 where they broadcast. */
    bool mask_is_bool, mask_replaces;
    float fill;                /* The term where such a mask is false. */
    const struct format *bf16; /* NULL in f32. */
    const struct block_multiplier *multiplier;
    struct paired_scores *paired; /* NULL, or with the keys staged. Then none are past. */
    int count;
    struct row rows[MOST_ROWS];

    /* The results, by row. The output is the row's sums times its share. */
    float largest[MOST_ROWS], total[MOST_ROWS], share[MOST_ROWS];

    /* In the thread's scratch: */
    float *sums;    /* [MOST_ROWS][value_pitch] */
    float *queries; /* [MOST_ROWS][depth_pitch] */
    float *turned;  /* [depth][ROW_PITCH]: the queries again. */
    float *scores;  /* [MOST_KEYS][ROW_PITCH], or [FEW_ROWS][KEY_PITCH] */
    float *terms;   /* [MOST_ROWS][KEY_PITCH]: what is added to the scores. */
    float *copy;    /* [MOST_ROWS][either pitch]: values, or in bf16 keys or queries too. */
    ptrdiff_t depth_pitch, value_pitch;
};

/* The block of up to `most` keys that starts `range`. It is empty if that is. */
static inline struct keys first_block(const struct task *t, struct range range, int64_t most)
{
    struct keys block = range.begin < t->past.range.end ? t->past : t->recent;
    const int64_t skipped = range.begin - block.range.begin;
    const int64_t left = min64(range.end, block.range.end) - range.begin;
    if (left <= 0)
        return (struct keys){0};
    const int64_t even = ceil_div(left, ceil_div(left, most));
    block.range = (struct range){
        range.begin, range.begin + min64(left, round_up(even, t->paired ? KEY_STEP : 1))};
    block.keys.at += skipped * block.keys.pitch;
    block.values.at += skipped * block.values.pitch;
    return block;
}

struct task_kernels {
    /* These two find the results over those keys. The first takes up to FEW_ROWS, and for one row
     * its result is finite wherever the true one is. */
    void (*attend_few)(struct task *task, struct range keys);
    void (*attend_many)(struct task *task, struct range keys);
    /* Writes the outputs. Lists the rows whose output is not all finite, and returns how many. */
    int (*store)(const struct task *task, int *unsettled);
    /* Whether the bias and the mask shut out all the window of a task's one row. */
    bool (*is_blind)(const struct task *task);
};

ISA_DECLARE(struct task_kernels, task_kernels);
