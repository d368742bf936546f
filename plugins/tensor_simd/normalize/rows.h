/* Layer normalization as it is trained: the rows of a matrix, whose statistics are kept. */
#pragma once

#include "../../common/simd/isa.h"

struct norm_rows {
    int64_t count, length;
    const void *input, *output_grad;
    void *out;
    bool is_short; /* All three are in bf16, which needs a build that has_bf16_code. */
    float epsilon;
    const float *scale, *shift;
    float *mean, *variance;         /* By row. The gradient only reads them. */
    float *scale_grad, *shift_grad; /* It adds to these, which have room for whole vectors. */
};

struct row_kernels {
    void (*normalize)(const struct norm_rows *rows);
    void (*differentiate)(const struct norm_rows *rows);
};

ISA_DECLARE(struct row_kernels, row_kernels);
