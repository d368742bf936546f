/* The int8 microkernels. Operands are rows of units, as simd/dot.h defines them. A panel holds
 * the weights of a few vectors of output channels:
 *
 *     panel[unit][channel, rounded up to whole vectors][the unit's 2 or 4 weights]
 *
 * Where a step adds two units, a channel's two lie together.
 *
 * tile_vec.c has the entries that work on vectors, and ../matrix_units/ has the others.
 */
#pragma once

#include "../../common/quantization/finish.h"
#include "../product/format.h"

enum { UNIT_BYTES = 4 };
/* Staging may read this far past a run, and write twice as far past a row. */
enum { STAGE_SLACK = 32 };

/* Copies the windows of evenly spaced outputs into rows of units. A window is runs of bytes. */
struct staging {
    const uint8_t *in;
    ptrdiff_t step;
    int64_t rows;
    const ptrdiff_t *runs;
    int64_t run_count, run_bytes;
    int flip;
    char *to; /* The block, in which these rows start at `first`. */
    int64_t first;
    ptrdiff_t pitch;
};

struct dots {
    const char *in;
    ptrdiff_t pitch;
    int64_t rows, units;
    int channels;
    const char *panel;
    const char *ahead; /* The weights that come next, to be prefetched. */
    int64_t ahead_bytes;
    bool is_first, is_last;   /* Of a task's panels. Only after the last is all its output done. */
    const int32_t *row_terms; /* From pair_rows. */
};

/* Where the sums of a product go. */
struct destination {
    const struct finish *finish;
    int64_t pixel, channel;  /* The first. */
    const int32_t *row_sums; /* For the filter's zero points; NULL if those are 0 as s8. */
};

/* An entry of product/format.h's table, with the functions that sums in integers need instead of
 * those for floats. One that takes whole tiles stages its rows in a layout of its own, and may read
 * up to a step past a panel. */
struct dot_kernels {
    struct format format;
    int lanes, word_rows;        /* The last is multiply_words' tile. */
    int offset;                  /* DOT_OFFSET. */
    int least_rows, least_depth; /* Vectors are as fast on a smaller product. */
    size_t scratch_bytes;        /* For `multiply`, which finds them as it left them. */
    void (*stage)(const struct staging *staging);
    void (*sum_rows)(const struct dots *d, int32_t *row_sums);
    /* If it is not NULL, `multiply` needs what it finds. That takes room for three more rows. */
    void (*pair_rows)(const struct dots *d, int32_t *row_terms);
    /* The panel is s8. With a depth of 2 it is first widened into `scratch`. */
    void (*multiply)(const struct dots *d, const struct destination *to, char *scratch);

    /* These two are for Winograd, on vectors. Both operands are s16. The sums are [row][channel,
     * rounded up to whole vectors]. */
    void (*multiply_words)(const struct dots *d, int32_t *sums);
    /* From such sums, with a pixel's number for each row. */
    void (*finish)(const struct destination *to, int channels, const int32_t *sums,
                   const int64_t *pixels, int64_t rows);
};

ISA_DECLARE(struct dot_kernels, dot_kernels);

/* ---- winograd_vec.c ---- */

struct int8_transforms {
    /* From the pixels of a patch, row by row, to one row of s16 in each plane. */
    void (*input)(const uint8_t *const *pixels, int64_t channels, int flip, char *to,
                  ptrdiff_t plane_bytes);
    /* From one row in each plane to the sums of the tile's pixels, which it may add to. */
    void (*output)(const int32_t *from, ptrdiff_t plane_ints, int vectors, int32_t *const *pixels,
                   bool adds);
};

/* For tiles of 2 and of 4. */
struct int8_winograd {
    struct int8_transforms of_size[2];
};

ISA_DECLARE(struct int8_winograd, int8_winograd);
