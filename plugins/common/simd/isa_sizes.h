/* Tile shapes and block sizes: one table for each instruction set. For *_vec.c files; planning code
 * gets them through blocking.h.
 *
 * - TILE_ROWS by TILE_VECTORS: dense_simd's register tile. Its sums take three quarters of the
 *   registers, which leaves room for a row of weights and one input.
 * - WIDEST_TILE, in vectors: a wider tile has fewer rows, and takes an odd last vector.
 * - DOT_ROWS by DOT_VECTORS: the same in int8. A product of words needs one more register, and on
 *   NEON each operand needs two.
 * - PAIRED_ROWS: by two vectors, for the paired inner product, which needs eight more registers.
 * - PAIRS: in each vector of its terms. Five of 16 keep adders and multipliers equally busy. With
 *   AVX2's few registers, half the terms are best left plain.
 * - STRIP_REGISTERS: a depthwise tile's sums and weights may take all but the input's.
 * - TAP_SUMS: a depthwise filter gradient's sums. Two FMA units of latency 4 need about 10.
 * - L1_KB, L2_KB: the caches of a usual core, for where the system does not say.
 *
 * The rest are blocks, in eighths of a cache:
 * - STRIP_EIGHTHS of L1, for a depthwise tile or the weights of narrow groups. Lines that only
 *   pass through need the rest.
 * - WEIGHTS_EIGHTHS of L2: up to here a layer's weights stay, beside a block of rows.
 * - BLOCK_EIGHTHS of L2, for that block's input and output, and for any other buffer that has to
 *   stay while two more like it pass.
 * - INPUT_EIGHTHS of L2, for a block's input alone, where the weights pass by it. */
#ifndef COMMON_ISA_SIZES_H
#define COMMON_ISA_SIZES_H

#include "vec.h"

#if LANES == 16
/* AVX-512. */
enum { TILE_ROWS = 6, TILE_VECTORS = 4, WIDEST_TILE = 4, STRIP_REGISTERS = 31, TAP_SUMS = 12 };
enum { DOT_ROWS = 6, DOT_VECTORS = 4, PAIRED_ROWS = 8, PAIRS = 5 };
enum { L1_KB = 32, L2_KB = 1024 };
enum { STRIP_EIGHTHS = 4, WEIGHTS_EIGHTHS = 3, BLOCK_EIGHTHS = 2, INPUT_EIGHTHS = 4 };
#elif defined(VEC_NEON)
/* The blocks are AVX2's, as no Arm processor has been timed. */
enum { TILE_ROWS = 6, TILE_VECTORS = 4, WIDEST_TILE = 4, STRIP_REGISTERS = 31, TAP_SUMS = 12 };
enum { DOT_ROWS = 5, DOT_VECTORS = 4, PAIRED_ROWS = 8, PAIRS = 1 };
enum { L1_KB = 32, L2_KB = 512 };
enum { STRIP_EIGHTHS = 4, WEIGHTS_EIGHTHS = 3, BLOCK_EIGHTHS = 2, INPUT_EIGHTHS = 4 };
#else
/* AVX2, and the baseline, which has as many registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = 2, WIDEST_TILE = 3, STRIP_REGISTERS = 15, TAP_SUMS = 12 };
enum { DOT_ROWS = 6, DOT_VECTORS = 2, PAIRED_ROWS = 4, PAIRS = LANES / 4 };
enum { L1_KB = 32, L2_KB = 512 };
enum { STRIP_EIGHTHS = 4, WEIGHTS_EIGHTHS = 3, BLOCK_EIGHTHS = 2, INPUT_EIGHTHS = 4 };
#endif

enum { TILE_SUMS = TILE_ROWS * TILE_VECTORS };

#endif
