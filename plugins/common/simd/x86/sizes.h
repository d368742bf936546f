/* Tile shapes and block sizes for x86's vectors. Every instruction set defines these names. They
 * are for *_vec.c files, and planning code gets them through blocking.h.
 *
 * - TILE_ROWS by TILE_VECTORS: dense_simd's register tile. Its sums take three quarters of the
 *   registers, which leaves room for a row of weights and one input.
 * - WIDEST_TILE, in vectors: a wider tile has fewer rows, and takes an odd last vector.
 * - DOT_ROWS by DOT_VECTORS: the register tile in int8. A product of words needs one more register.
 * - PAIRED_ROWS, by two vectors: the paired inner product's tile. It needs eight more registers.
 * - PAIRS: how many pairs that product makes of a vector of terms. Five of 16 keep adders and
 *   multipliers equally busy. With AVX2's few registers, half the terms are best left plain.
 * - PAIRED_WORDS: whether int8 pairs its terms too, in a build with no dot product of bytes.
 * - STRIP_REGISTERS: a depthwise tile's sums and weights may take all registers but the input's.
 * - TAP_SUMS: a depthwise filter gradient's sums. Two FMA units of latency 4 need about 10.
 * - L1_KB, L2_KB: the caches of a usual core, for where the system does not say.
 *
 * The rest are blocks, in eighths of a cache:
 * - STRIP_EIGHTHS of L1, for a depthwise tile or the weights of narrow groups. Lines that only
 *   pass through need the rest.
 * - WEIGHTS_EIGHTHS of L2: weights up to this size stay in the cache, beside a block of rows.
 * - BLOCK_EIGHTHS of L2, for that block's input and output, and for any other buffer that has to
 *   stay while two more like it pass.
 * - INPUT_EIGHTHS of L2, for a block's input alone, where the weights pass by it. */
#pragma once

#if LANES == 16
#define VEC_REGISTERS 32
enum { TILE_ROWS = 6, TILE_VECTORS = 4, WIDEST_TILE = 4, STRIP_REGISTERS = 31, TAP_SUMS = 12 };
enum { DOT_ROWS = 6, DOT_VECTORS = 4, PAIRED_ROWS = 8, PAIRS = 5, PAIRED_WORDS = 0 };
enum { L1_KB = 32, L2_KB = 1024 };
#else
#define VEC_REGISTERS 16
enum { TILE_ROWS = 6, TILE_VECTORS = 2, WIDEST_TILE = 3, STRIP_REGISTERS = 15, TAP_SUMS = 12 };
enum { DOT_ROWS = 6, DOT_VECTORS = 2, PAIRED_ROWS = 4, PAIRS = LANES / 4 };
enum { PAIRED_WORDS = LANES == 8, L1_KB = 32, L2_KB = 512 };
#endif
enum { STRIP_EIGHTHS = 4, WEIGHTS_EIGHTHS = 3, BLOCK_EIGHTHS = 2, INPUT_EIGHTHS = 4 };
