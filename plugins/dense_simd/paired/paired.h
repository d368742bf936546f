/* Winograd's inner product of 1968, for processors whose adders are apart from their multipliers:
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * The last two terms belong to one row or one column, so two additions and an FMA do the work of
 * two FMAs. The other terms stay plain, to keep the multipliers as busy as the adders.
 *
 * It is accurate only if x and w are of like size. So powers of two, which are exact, scale each
 * input channel by its size in guard/survey.h, and then each column and each row to one 2-norm.
 * Every second pair has x0 and w0 negated, so that the last two terms cancel and do not pile up.
 *
 * The error then follows the product of the two norms, and not the terms. So a row takes this way
 * through a panel only if its spread, the square of its 1-norm over its 2-norm, passes the survey's
 * bound. For the others, the panel's scales are undone and the sum is plain. */
#pragma once

#include "../../common/util.h"
#include "../product/tile.h"

enum { PAIRED_VECTORS = 2 };

/* Each row of a panel is PAIRED_VECTORS wide. These two rows come first, and the weights follow,
 * padded with zeros to whole vectors of terms. */
enum { COLUMN_SCALES, COLUMN_TERMS, PANEL_HEAD };

/* The 2-norm that rows and columns get, within a factor of 1.6. It is so large that weights are
 * only ever scaled up, which can be undone even for those that are tiny beside their neighbours. */
#define PAIRED_NORM 0x1p20F

/* Rows that have been copied and scaled. A tile's are interleaved, so that one pointer walks them:
 *
 *     values[tile][vector][row][lane]
 */
struct paired_rows {
    float *values;
    float *scales, *terms, *spreads; /* One for each row. */
    /* Rows with a smaller spread are left out. 0 keeps them all. */
    float least_spread;
    int64_t depth;
    int64_t chunk;        /* The terms whose weights stay in half of L1 while the tiles pass. */
    float *partial;       /* Sums so far: a panel's width for each row. */
    int64_t ahead_floats; /* How many to prefetch, where a product has an `ahead`. */
    bool is_output_near;  /* It is in L1, and so not prefetched. */
};

struct paired_kernels {
    int tile_rows;
    /* `sizes` are the survey's, and `input_scales` the same with the signs of the pairs. */
    void (*sign_inputs)(const float *sizes, int64_t depth, float *input_scales);
    /* Scales a panel's weights in place. If its columns' `norms` show that this would lose bits, it
     * leaves the panel alone and returns false. */
    bool (*scale)(float *panel, int64_t depth, const float *input_scales, const float *norms);
    /* Copies the weights of a product's panel as they were, for tile.h. Without `input_scales` the
     * panel is one that was left alone. */
    void (*unscale)(const struct product *p, int64_t depth, const float *input_scales, float *to);
    /* The plain product of a few rows, as they lie, and a panel that is unscaled in registers. */
    void (*multiply_plainly)(const struct product *p, struct range terms,
                             const float *input_scales);
    /* Copies and scales a product's rows, and returns the least of their spreads. */
    float (*stage)(const struct product *p, const float *sizes, const float *input_scales,
                   const struct paired_rows *rows);
    /* Multiplies the staged rows by a product's panel. With `folds`, each instruction loads its own
     * input, which suits a processor that has more loads to spare than vector operations. */
    void (*multiply)(const struct product *p, const struct paired_rows *rows, bool folds);
};

ISA_DECLARE(struct paired_kernels, paired_kernels);

struct adders {
    double gain; /* The paired loop's speed over the plain one's. */
    bool folds;  /* The argument of that name to paired_kernels' `multiply`. */
};

struct adders adders_of(const opd_backend *backend);
