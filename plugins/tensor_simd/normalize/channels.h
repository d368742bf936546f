/* Batch and group normalization's four passes over pixels in NHWC. For each element:
 *
 *     d = input - mean
 *     z = d * factor + shift
 *     g = output_grad * activation'(z)
 */
#pragma once

#include "../../common/simd/isa.h"

struct pixels {
    int64_t count, channels;
    const void *input, *output_grad;
    void *out;
    bool is_short; /* All three are in bf16, which needs a build that has_bf16_code. */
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
    pixel_pass *input_grad;    /* out = g * factor - sums[0] - sums[1] * d */
};

ISA_DECLARE(struct channel_kernels, channel_kernels);

/* Writes a gradient's scale_grad and shift_grad. Each part is [2][the channels, in whole cache
 * lines], and they lie `pitch` apart. */
void total_vector_grads(const opd_call *call, const double *parts, int64_t count, ptrdiff_t pitch);
