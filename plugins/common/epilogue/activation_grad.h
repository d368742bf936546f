/* A row of gradients, each times an activation's slope at its input. */
#pragma once

#include "../simd/isa.h"

struct activation_grad {
    /* `out` may be either of the others. */
    void (*run)(float *out, const float *input, const float *gradient, int64_t length,
                const opd_activation_params *activation);
    /* The same with all three in bf16, for a build that has_bf16_code. */
    void (*run_short)(void *out, const void *input, const void *gradient, int64_t length,
                      const opd_activation_params *activation);
};

ISA_DECLARE(struct activation_grad, activation_grad_f32);
