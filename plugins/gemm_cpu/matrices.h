/* A convolution's three tensors as matrices. For each group, with depth = in channels * taps:
 *
 *   channels first:  y[channel][pixel] = w[channel][depth] patches[depth][pixel]
 *   channels last:   y[pixel][channel] = patches[pixel][depth] w[channel][depth]^T
 *
 * where the patches are x, unfolded. Each pass solves this for one of the three. */
#pragma once

#include "../common/epilogue/epilogue.h"
#include "blas.h"
#include "tiling.h"

struct matrices {
    opd_conv_params p; /* For a transposed convolution, those of its reverse. */
    opd_dtype dtype;
    bool channels_last;
    struct products products;
    const struct epilogue *epilogue;
};

struct matrices matrices_of(const opd_setup *setup, bool transposed);

/* For `prepare`: declines if a float would take so many additions that their rounding shows. */
opd_status check_additions(const opd_setup *setup, int64_t additions);

/* Part of x or y. With channels last, the image is 0 and the pixels run on through the batch. */
struct tile {
    int64_t image;
    struct range pixels;
    struct range channels; /* Counted from the first of all groups. */
};

/* Where a tile lies in its tensor, in elements. */
struct placement {
    int64_t rows, columns, stride, offset;
};
struct placement place_in_x(const struct matrices *m, struct tile tile);
struct placement place_in_y(const struct matrices *m, struct tile tile);

/* The address of element `offset`, or NULL if `memory` is NULL. */
void *element_at(const struct matrices *m, const void *memory, int64_t offset);

static inline struct range range_shifted(struct range range, int64_t by)
{
    return (struct range){range.begin + by, range.end + by};
}

/* The patches of a tile of y, along part of the depth: x itself for a 1x1 filter, or `scratch`. */
struct matrix patches_of(const struct matrices *m, const void *x, struct tile tile,
                         struct range depth, void *scratch);

/* A tile of a forward operator's output, with the bias and residual that it starts as. */
struct epilogue_block addends_of(const opd_call *call, const struct matrices *m, struct tile tile,
                                 struct placement place);
void activate_block(const struct matrices *m, struct epilogue_block block);

/* The host's parallel_for, for tasks that call blas_multiply. */
opd_status run_products(const opd_call *call, int64_t count, opd_task *task, const void *arg);
