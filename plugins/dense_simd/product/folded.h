/* The product for a few columns that would leave lanes of a vector idle, or fill just one, so that
 * each multiplication would need a load of its own. Here a vector holds 2 or 4 neighbouring terms,
 * its `fold`, for a half or a quarter as many columns, and they are added up only at the end:
 *
 *     input      x0   x1   x0   x1   x0   x1  ...
 *     weights    w0a  w1a  w0b  w1b  w0c  w1c ...      for the columns a, b, c
 *
 * So 24 columns take three vectors of 16 lanes for two terms, and not four. */
#pragma once

#include "tile.h"

enum { MOST_FOLDED_VECTORS = 5 };

struct folding {
    int fold, vectors; /* Both are 0 if the plain tile is as good. */
    int lanes;
};

/* `terms` must be a multiple of the fold, and is that of a tap. */
static inline struct folding folding_for(int64_t columns, int64_t terms, int lanes)
{
    struct folding best = {.lanes = lanes};
    const double ONE_VECTOR = 1.35, GAIN = 0.92;
    double least = GAIN * (columns <= lanes ? ONE_VECTOR : (double)ceil_div(columns, lanes));
    for (int fold = 2; fold <= 4 && fold < lanes && lanes > 4 && terms % fold == 0; fold *= 2) {
        const int64_t vectors = ceil_div(columns * fold, lanes);
        const double cost = (vectors == 1 ? ONE_VECTOR : (double)vectors) / fold;
        if (vectors <= (lanes > 8 ? MOST_FOLDED_VECTORS : 3) && cost < least) {
            best = (struct folding){fold, (int)vectors, lanes};
            least = cost;
        }
    }
    return best;
}

/* The floats that one term's weights take. */
static inline int64_t folded_width(struct folding f)
{
    return (int64_t)f.vectors * f.lanes / max64(f.fold, 1);
}

/* Where a weight goes. Each `fold` vectors add up to one of results, and the order of the columns
 * lets them do so with shuffles that stay within groups of four lanes. */
static inline int64_t folded_offset(struct folding f, int64_t term, int64_t column)
{
    const int64_t first = column / f.lanes * f.fold, in_quad = 4 / f.fold;
    int64_t quad = column % f.lanes;
    const int64_t slot = take_digit(&quad, in_quad);
    const int64_t vector = first + take_digit(&quad, min64(f.fold, f.vectors - first));
    return (term / f.fold * f.vectors + vector) * f.lanes + 4 * quad + slot * f.fold +
           term % f.fold;
}

struct folded_kernels {
    /* Runs and steps start at whole folds, and a step is one. A sum has up to `fold` times
     * LONGEST_SUM terms. */
    void (*multiply)(const struct product *product, struct folding folding);
};

ISA_DECLARE(struct folded_kernels, folded_kernels);
