/* The steps of attention between its two products, on a block of rows. */
#pragma once

#include "../../common/simd/isa.h"

enum { MOST_MASKS = 2, LONGEST_SCORES = 1 << 16 };

struct scores {
    float *values;
    int64_t rows, length;
    ptrdiff_t pitch;
    float early_scale, scale; /* They apply in turn, as their product could overflow. */
    int mask_count;
    const float *masks[MOST_MASKS];
    const ptrdiff_t *mask_at[MOST_MASKS]; /* By row. */
};

struct score_kernels {
    /* Scales, adds the masks, and leaves softmax's numerators. `shares` gets one over each row's
     * sum, and needs room for three more. */
    void (*exponentiate)(const struct scores *scores, float *shares);
    /* Multiplies each row by its share. Returns false if a row whose share is finite holds a value
     * that is not. */
    bool (*share_out)(float *rows, int64_t count, int64_t length, ptrdiff_t pitch,
                      const float *shares);
    /* to[i] = from[i] * first * second */
    void (*scale)(float *to, const float *from, int64_t length, float first, float second);
};

ISA_DECLARE(struct score_kernels, score_kernels);
