/* Depthwise convolution in int8. A task copies the input rows of a band of outputs, with their
 * padding, so that every window has its taps at the same offsets. The microkernel interleaves 2 or
 * 4 taps into units, and one dot product then does that many. */
#pragma once

#include "../../common/quantization/finish.h"
#include "../../common/simd/isa.h"

extern const opd_kernel int8_depthwise_kernel;

/* A chunk is four vectors of channels, in bytes.h's zipped order:
 *
 *     weights[chunk][unit][channel][the unit's taps]
 */
struct byte_band {
    const uint8_t *in; /* As the dot product takes it. A whole chunk can be read at any tap. */
    const ptrdiff_t *taps;
    int64_t tap_count;
    ptrdiff_t pixel_step, row_step; /* From one output's window to the next. */
    int64_t rows, columns, channels;
    const char *weights;
    const struct finish *finish;
    int64_t first_pixel;
};

/* Weights less their zero points need 9 bits, so a filter that has those takes `words`. */
struct byte_band_kernels {
    const char *name;
    int lanes, depth, offset;
    void (*native)(const struct byte_band *band);
    void (*words)(const struct byte_band *band);
    /* Evenly spaced pixels become neighbours, with `flip` applied. */
    void (*copy)(uint8_t *to, const uint8_t *from, int64_t pixels, int64_t channels,
                 ptrdiff_t pitch, int flip);
};

ISA_DECLARE(struct byte_band_kernels, byte_band_kernels);
