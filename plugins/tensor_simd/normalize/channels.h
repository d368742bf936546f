/* Batch normalization's four passes over pixels in NHWC. For each element:
 *
 *     d = input - mean
 *     z = d * factor + shift
 *     g = output_grad * activation'(z)
 */
#pragma once

#include "../../common/simd/isa.h"

struct pixels {
    int64_t count, channels;
    const float *input, *output_grad;
    float *out;
    /* One value for each channel: */
    const float *mean, *factor, *shift;
    float *sums[2];
    const opd_activation_params *activation;
};

typedef void pixel_pass(const struct pixels *pixels);

struct channel_kernels {
    pixel_pass *add_moments;   /* sums += d, d * d */
    pixel_pass *normalize;     /* out = activation(z) */
    pixel_pass *add_gradients; /* sums += g, g * d */
    pixel_pass *input_grad;    /* out = (g - sums[0] - sums[1] * d) * factor */
};

ISA_DECLARE(struct channel_kernels, channel_kernels);
