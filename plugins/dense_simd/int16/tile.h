/* Products in 16-bit integers, two to a unit, which x86 multiplies at twice the rate of floats.
 *
 * Each row of the input and each column of the weights is scaled to a fixed 2-norm, and rounded.
 * The two norms multiply to less than 2^31, so by Cauchy and Schwarz every sum fits 32 bits. The
 * error follows those norms, as a guarded format's may.
 *
 * Where adders are apart from multipliers, units are paired as in paired/paired.h:
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * That is exact here, as sums wrap, but it takes a bit of range from the operands. Of each whole
 * vector of units, the first 2 * INT16_PAIRS are paired. */
#pragma once

#include "../../common/simd/dot.h"
#include "../product/format.h"

/* Five pairs to six single units keep adders and multipliers equally busy. */
enum { INT16_PAIRS = 5 };
#if LANES == 16 && (defined(DOT_BYTES) || defined(VEC_GENERIC_LANES))
enum { CAN_PAIR = true };
#else
enum { CAN_PAIR = false };
#endif

/* A panel's head. By column: the factor back to its weights, the start of its sums, its norm
 * as it was scaled, and the factor that it was scaled by. */
enum { COLUMN_SCALES, COLUMN_STARTS, COLUMN_NORMS, COLUMN_FACTORS, INT16_HEAD };

/* Pairs read weights half as fast again, which L2 cannot keep up with. So there a tile is taller
 * and narrower. */
enum {
    INT16_ROWS = CAN_PAIR ? 8 : DOT_ROWS,
    INT16_VECTORS = CAN_PAIR ? 2 : TILE_VECTORS,
    INT16_WIDEST = WIDEST_TILE - CAN_PAIR
};

void ISA_SYMBOL(multiply_int16)(const struct product *product, bool pairs);
void ISA_SYMBOL(stage_across_int16)(struct rows rows, bool is_b, float *to);
int64_t ISA_SYMBOL(correlate_int16)(const struct correlation *correlation, ptrdiff_t *refused);
