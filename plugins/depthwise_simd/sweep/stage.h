/* Copies a block of the input to scratch, as the output's channels see it. After that, a depth
 * multiplier, relu_before and too few channels for a vector are all the ordinary case, and so
 * are pixels that crowd into a few of the cache's sets. Merging is the way back, for the data pass.
 */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

/* Strides count elements. */
struct staging {
    const void *from; /* At channel 0 of the first pixel. */
    ptrdiff_t from_row, from_column;
    int64_t rows, columns, in_channels;
    struct range channels; /* Of the output: channel c takes input channel c / multiplier. */
    int64_t multiplier;
    bool relu;
    float *to;
    ptrdiff_t to_column; /* Room for whole vectors. Rows follow each other with no gap. */
    bool is_short;       /* `from` is in bf16. */
};

/* Sums each input channel's `multiplier` neighbouring values, along some pixels. */
struct merging {
    const float *from;
    ptrdiff_t from_column;
    int64_t columns, channels, multiplier;
    float *to;
    ptrdiff_t to_column;
    const float *gate; /* NULL, or laid out as `to`: the sum is 0 where this is not positive. */
    bool accumulate;
};

struct stager {
    void (*run)(const struct staging *staging);
    void (*merge)(const struct merging *merging);
};

ISA_DECLARE(struct stager, stager);
