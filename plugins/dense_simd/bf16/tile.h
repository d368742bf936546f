/* Products in bf16. Two neighbouring terms of a sum make a pair, the first in the low half of 32
 * bits. A pair takes the place of a float in tile.h, so the same tiles multiply half as deep:
 *
 *     sum += x.low * w.low + x.high * w.high
 *
 * Products are exact and sums are f32. Rounding is to the nearest even, and keeps NaN. As in the
 * instructions, an operand below the normal floats becomes 0. An odd last term is paired with 0. */
#ifndef DENSE_SIMD_BF16_TILE_H
#define DENSE_SIMD_BF16_TILE_H

#include "../product/tile.h"

/* Some floats of each of several rows. */
struct rows {
    int64_t count, length;
    const float *from;
    const ptrdiff_t *at; /* Where each starts, or ZERO_ROW. */
};

#define ZERO_ROW PTRDIFF_MIN

struct bf16_kernels {
    const char *name;
    void (*multiply)(const struct product *product);
    /* Pairs the neighbours within each row. It may write zeros for a vector past a row's end. */
    void (*round_along)(struct rows rows, float *to, ptrdiff_t pitch);
    /* Pairs each even row with the next, in whole vectors. Only this one takes a ZERO_ROW. */
    void (*round_across)(struct rows rows, float *to, ptrdiff_t pitch);
};

/* The baseline's does in plain vector code what the instructions do. */
extern const struct bf16_kernels bf16_kernels_baseline, bf16_kernels_avx512_bf16;

#endif
