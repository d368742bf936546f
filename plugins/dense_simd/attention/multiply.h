/* The product of two blocks that are small enough for the first cache, and need no packing:
 *
 *     c[r][j] = kept[r] * c[r][j] + the sum over k of a[r][k] * b[k][j]
 *
 * In bf16, `a` and `b` hold the units of product/format.h, and `depth` counts those. Where the
 * format takes whole tiles, `a_step` is 1, and `a` and `c` have room to the end of a tile of rows.
 */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

/* A task's rows and a block's keys. */
enum { FEW_ROWS = 8, MOST_ROWS = 128, MOST_KEYS = 96 };
_Static_assert(MOST_KEYS <= MOST_ROWS, "room for the rows is room for the keys");
/* Odd numbers of cache lines, with room for that many rows or keys. */
enum { ROW_PITCH = MOST_ROWS + LINE_FLOATS, KEY_PITCH = MOST_KEYS + LINE_FLOATS };

/* Rows of floats that are neighbours in memory. */
struct matrix {
    const float *at;
    ptrdiff_t pitch;
};

enum { MOST_AHEAD = 4 };

struct block_product {
    int64_t rows, depth, columns; /* The columns are read and written in whole vectors. */
    struct matrix a;
    ptrdiff_t a_step; /* Between its values of k. */
    struct matrix b;
    float *c;
    ptrdiff_t c_pitch;
    const float *kept; /* With NULL, `c` is only written. */
    struct matrix
        ahead[MOST_AHEAD]; /* To prefetch, unless `at` is NULL. They are as large as `b`. */
};

struct block_multiplier {
    void (*run)(const struct block_product *product);
};

ISA_DECLARE(struct block_multiplier, f32_blocks);
ISA_DECLARE(struct block_multiplier, bf16_blocks);
