/* Winograd's inner product of 1968, for processors whose adders are apart from their multipliers:
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * The last two terms belong to one row or one column, so two additions and an FMA do the work of
 * two FMAs. The other terms stay plain, to keep the multipliers as busy as the adders.
 *
 * It is accurate only if x and w are of like size. So powers of two, which are exact, scale first
 * each input channel by its largest weight, and then each column and each row to about 1. Where one
 * column is far larger than the rest, its chance small weights leave the others' standing out: a
 * second round on the input channels evens those. Every second pair has x0 and w0 negated, so that
 * the last two terms cancel and do not pile up. */
#ifndef DENSE_SIMD_PAIRED_H
#define DENSE_SIMD_PAIRED_H

#include "../common/util.h"
#include "tile.h"

enum { PAIRED_VECTORS = 2 };

/* A panel is rows of PAIRED_VECTORS: these two, and then the weights, for whole vectors of inputs.
 */
enum { COLUMN_SCALES, COLUMN_TERMS, PANEL_HEAD };

/* Rows that have been copied and scaled. A tile's are interleaved, so that one pointer walks them:
 *
 *     values[tile][vector][row][lane]
 */
struct paired_rows {
    float *values;
    float *scales, *terms; /* One for each row. */
    int64_t depth;
    float *partial;       /* A panel's width for each. */
    int64_t ahead_floats; /* How many to prefetch, where a product has an `ahead`. */
};

struct paired_kernels {
    int tile_rows;
    /* For `inputs` of all the panels, which are `panel_floats` apart. The second round needs each
     * panel measured. */
    void (*scale_inputs)(float *panels, int64_t count, ptrdiff_t panel_floats, struct range inputs,
                         bool again, float *input_scales);
    void (*measure_columns)(float *panel, int64_t depth);
    void (*scale_columns)(float *panel, int64_t depth);
    /* These two take a product's rows, and the second its columns, weights and fusion too. */
    void (*stage)(const struct product *p, const float *input_scales,
                  const struct paired_rows *rows);
    /* `folds` is for a processor that has more loads to spare than vector operations. */
    void (*multiply)(const struct product *p, const struct paired_rows *rows, bool folds);
};

ISA_DECLARE(struct paired_kernels, paired_kernels);

#endif
