/* The filter pass's microkernels. One holds the sums of a few rows and columns of the filter in
 * registers, a vector of channels at a time, and walks a block of outputs. Strides count floats. */
#ifndef DEPTHWISE_SIMD_TAPS_H
#define DEPTHWISE_SIMD_TAPS_H

#include "../common/isa.h"
#include "../common/util.h"

enum { MOST_TAP_ROWS = 3, MOST_TAP_COLUMNS = 7, MOST_TAPS = 12 };

struct tap_block {
    const float *input; /* The first output's first tap. Its column may lie in the padding. */
    ptrdiff_t tap_down, tap_across;
    ptrdiff_t in_down, in_across; /* From one output to the next. */
    const float *gradient;
    ptrdiff_t gradient_down, gradient_across;
    int64_t rows, columns;
    int64_t channels; /* Whole vectors. */

    /* Every tap is in a real row. For the columns outside `inner`, bit k of `real` says whether
     * tap k is in a real column. */
    struct range inner;
    const uint8_t *real;

    float *sums; /* The first tap's. They are added to. */
    ptrdiff_t sums_down, sums_across;
    const float *input_ahead, *gradient_ahead;
    ptrdiff_t input_pace;
};

typedef void tap_kernel(const struct tap_block *block);

struct tap_kernels {
    int lanes;
    tap_kernel *by_size[2][MOST_TAP_ROWS][MOST_TAP_COLUMNS]; /* Each less one. */
};

ISA_DECLARE(struct tap_kernels, tap_kernels);

#endif
