/* What follows an int8 convolution's sums, on some whole pixels in NHWC:
 *
 *     sum = the parts and slices + bias - zero_point * filter_sum
 *     real = activation(scale * sum + residual_weight * real residual)
 *
 * The output is that, or that quantized, or as s32 the sum alone. */
#pragma once

#include "../simd/isa.h"

/* Pointers are to whole tensors, and the block starts at element `first`. */
struct requantization {
    int64_t first, rows, channels;
    const int32_t *sums; /* [part][pixel][slice][channel] */
    int parts;
    int64_t slices;
    ptrdiff_t part_stride;
    const int32_t *bias; /* May be NULL, as may the residual. */
    const int32_t *filter_sums;
    int32_t zero_point;
    const float *scales;
    const opd_desc *residual_desc, *output_desc;
    const void *residual;
    double residual_weight;
    const opd_activation_params *activation;
    void *output;
    float *reals; /* Scratch for the block. */
};

struct requantizer {
    void (*run)(const struct requantization *block);
};

ISA_DECLARE(struct requantizer, requantizer);
