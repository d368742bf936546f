/* The vector microkernels. They know channels-last pixels and strides, which count floats. */
#ifndef DEPTHWISE_SIMD_MICRO_H
#define DEPTHWISE_SIMD_MICRO_H

#include "../common/isa.h"
#include "../common/util.h"

enum { MAX_STRIP_WIDTH = 8, MAX_LANES = 16 };

/* A few columns of the output, over any number of rows and channels, with no dilation.
 * Rows and columns of the input are counted from the first output's first tap. */
struct strip {
    const float *input; /* At that tap, which may lie in the padding. */
    ptrdiff_t in_row, in_column;
    struct range real_rows, real_columns; /* The rest is padding, and is not read. */

    float *output;
    ptrdiff_t out_row, out_column;
    int64_t rows;
    /* At least one vector of them. If that does not divide them, the last overlaps the one before. */
    int64_t channels;

    const float *filter; /* [vector][tap][lane] */
    const float *bias;   /* Or NULL. */
    int64_t taps_down, taps_across, stride_down, stride_across;
    bool clamps;
    float low, high;
    ptrdiff_t pf_in, pf_out;
};

typedef void strip_kernel(const struct strip *strip);

/* Copies pixels into a compact buffer, as the output's channels see them. */
struct staging {
    const float *from; /* At channel 0 of the first pixel. */
    ptrdiff_t from_row, from_column;
    int64_t rows, columns, in_channels;
    struct range channels; /* Of the output: channel c takes input channel c / multiplier. */
    int64_t multiplier;
    bool relu;
    float *to;
    ptrdiff_t to_column; /* Whole vectors. */
};

struct depthwise_micro {
    const char *name;
    int lanes;
    /* The kernel for a strip `width` columns wide, by the other arguments' values in the strip. */
    strip_kernel *(*pick)(int64_t taps_across, int64_t stride_across, int width, bool has_padding);
    void (*stage)(const struct staging *staging);
};

ISA_DECLARE(struct depthwise_micro, depthwise_micro);

#endif
