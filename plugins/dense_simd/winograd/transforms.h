/* Winograd's F(m x m, r x r) gets a tile of m x m outputs from side x side products, where
 * side = m + r - 1, instead of m * m * r * r:
 *
 *     tile = A' [(G filter G') . (B' patch B)] A
 *
 * Summed over the input channels, each of the side * side planes is one matrix product. The
 * transforms here work across channels, a vector at a time. */
#pragma once

#include "../../common/util.h"
#include "../product/tile.h"

enum { MOST_SIDE = 8, MOST_PLANES = MOST_SIDE * MOST_SIDE, TRANSFORM_KINDS = 13 };
#define OUTSIDE PTRDIFF_MIN /* The offset of a pixel that lies outside the image. */

/* A square of arrays, row by row. Those that a transform writes get whole vectors. */
struct planes {
    float *first;
    ptrdiff_t stride;
};

/* Transforms some channels of a square of pixels. */
typedef void pixel_transform(const float *const *pixels, struct range channels, struct planes to);

/* Where a tile goes. */
struct outlet {
    float *out;
    const ptrdiff_t *at; /* The offsets of its pixels, column by column. */
    bool is_whole;       /* None of them is OUTSIDE. */
    const struct fusion *fusion;
};

struct transforms {
    int tile, kernel, side;
    bool is_flat;           /* For a filter of one row or column: each square is a single line. */
    pixel_transform *input; /* B' patch B */
    void (*filter)(const float *const *taps, struct planes to, int64_t floats); /* G filter G' */
    /* A' sums A, with the fusion but for its `activation`. */
    void (*output)(struct planes sums, int64_t channels, const struct outlet *to);

    /* The adjoints of `output` and `filter`, for the filter pass. NULL where there is none. */
    pixel_transform *output_grad;
    void (*filter_grad)(struct planes sums, struct planes taps, int64_t floats);
};

struct transform_table {
    struct transforms kinds[TRANSFORM_KINDS];
};

ISA_DECLARE(struct transform_table, transform_table);
