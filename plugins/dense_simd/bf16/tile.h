/* Products in bf16. Two neighbouring terms of a sum make a unit of 32 bits, the first in its low
 * half. A unit takes a float's place in product/tile.h, so the same tiles multiply half as deep:
 *
 *     sum += x.low * w.low + x.high * w.high
 *
 * Products are exact and sums are f32. Rounding is to the nearest even, and keeps NaN. As in the
 * instructions, an operand below the normal floats becomes 0. An odd last term is joined by a 0. */
#pragma once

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
    /* Makes units of each row's neighbours. It may write a vector of zeros past a row's end. */
    void (*round_along)(struct rows rows, float *to, ptrdiff_t pitch);
    /* Makes units of each even row and the next, in whole vectors. Only this takes a ZERO_ROW. */
    void (*round_across)(struct rows rows, float *to, ptrdiff_t pitch);
};

/* The baseline build does in plain vector code what the instructions do. */
ISA_DECLARE(struct bf16_kernels, bf16_kernels);
