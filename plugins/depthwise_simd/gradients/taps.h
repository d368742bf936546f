/* The filter pass's microkernels. One holds the sums of a few rows and columns of the filter in
 * registers, a vector of channels at a time, and walks a block of outputs. Along a row there is no
 * dilation. Strides count floats. */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

enum { MOST_TAP_ROWS = 3, MOST_TAP_COLUMNS = 7, HAS_OUTPUT = 1 << MOST_TAP_COLUMNS };

/* Step j of a row takes output j's gradient, and `fresh` input columns from column j * stride. */
struct tap_shape {
    int rows, columns;
    int fresh;       /* The stride if that is 1 or 2, and otherwise all the columns. */
    bool is_careful; /* It is a little slower, and right on values that are not finite too. */
};

/* How many steps use one gradient. */
SPECIALIZED int tap_window(struct tap_shape shape)
{
    return (shape.columns - 1) / shape.fresh + 1;
}

struct tap_block {
    const float *input; /* The first output's first tap. Its column may lie in the padding. */
    ptrdiff_t tap_down, tap_across;
    ptrdiff_t in_down, in_across; /* From one output to the next. */
    const float *gradient;
    ptrdiff_t gradient_down, gradient_across;
    int64_t rows;
    struct range channels; /* Whole vectors. */

    /* Every tap is in a real row. Each step has a byte, whose bit i says whether fresh column i is
     * real, and HAS_OUTPUT whether the output is. The inner ones have all, and are whole windows.
     * For the careful kernel, bit i says whether column i of the filter has a term there. */
    const uint8_t *real, *inner_begin, *inner_end, *end;

    float *sums; /* The first tap's sums, to which the kernel adds. */
    ptrdiff_t sums_down, sums_across;

    ptrdiff_t next_input, next_gradient; /* From this block to the next, for prefetching. */
    bool is_distant;                     /* The tensors are too large for the caches. */
};

/* Returns the channel at which it stopped. That is the last one's end, unless a kernel that is not
 * careful met a value that is not finite. It then has added nothing from that vector on. */
typedef int64_t tap_kernel(const struct tap_block *block);

struct tap_kernels {
    int lanes;
    /* NULL if the shape does not fit the registers. One row always does. */
    tap_kernel *(*pick)(struct tap_shape shape);
};

ISA_DECLARE(struct tap_kernels, tap_kernels);
