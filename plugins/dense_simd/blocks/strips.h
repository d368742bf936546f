/* Weights with a scale for each block, as they stay in memory. A strip is two vectors of columns,
 * and has its blocks one after another:
 *
 *     scales[column]  zero points[column]  units[row of units][column]
 *
 * A unit of 32 bits has 4 unsigned weights of 8 bits, or 8 of 4 bits. Then its bytes have the first
 * four in their low halves and the next four in their high halves, so that one mask gives an
 * operand of simd/dot.h. Zeros fill the last strip and the last block. */
#pragma once

#include "../product/tile.h"

enum { STRIP_VECTORS = 2 };

struct strip_form {
    int64_t depth, block, blocks;
    bool has_nibbles;
    int zero_bytes; /* For each zero point: 1, or 4 for a float; or 0 if all are `middle`. */
    int middle;
    int64_t width;   /* In columns. */
    ptrdiff_t pitch; /* The bytes of a block. */
};

/* A block of a row that is rounded to 8 bits. */
struct rounded_block {
    float scale;
    int32_t term; /* What its sum and the zero points make a product start from. */
    int8_t values[];
};

/* A product's `in_at` is not used: its staged rows are `pitch` floats apart. Its weights are one
 * strip, and its `ahead` is to be prefetched, for as many bytes. */
typedef void strip_product(const struct strip_form *form, const struct product *product);

struct blocked_kernels {
    const char *name;
    int lanes, tile_rows;
    int most_bits; /* Of the weights that multiply_bytes takes, which may be none. */
    /* Copies a row, with zeros to the end of its last block. */
    void (*stage_floats)(const struct strip_form *form, const float *row, bool rounds, float *to);
    void (*stage_bytes)(const struct strip_form *form, const float *row, float *to);
    strip_product *multiply_floats,
        *multiply_bytes; /* The second takes no floats as zero points. */
    /* Writes the real weights of one of a strip's vectors, into a panel of that width. */
    void (*expand)(const struct strip_form *form, const char *strip, int vector, float *to,
                   int64_t width);
};

ISA_DECLARE(struct blocked_kernels, blocked_kernels);

/* ---- pack.c: for a call whose `data` starts with the form ---- */

opd_packer pack_strips;
