/* The microkernels, each on one contiguous row. `out` may be any input's own memory. */
#ifndef TENSOR_SIMD_MICRO_H
#define TENSOR_SIMD_MICRO_H

#include "../common/isa.h"
#include "../common/util.h"

struct term {
    const void *values;
    double scale;
    bool constant; /* values[0] stands for them all. */
};

struct tensor_micro {
    const char *name;
    void (*sum)(void *out, int64_t length, const struct term *terms, int count);
    /* Of the terms, input and output_grad, it uses only the values. */
    void (*activation_grad)(void *out, int64_t length, const struct term *terms,
                            const opd_activation_params *activation);
};

ISA_DECLARE(struct tensor_micro, tensor_micro);
extern const struct tensor_micro tensor_micro_f64;

#endif
