/* A convolution's bias pass: the sum of each channel of output_grad. */
#pragma once

#include "../simd/isa.h"

/* For f32 or f64, compact, with channels first or last. It accumulates, and needs no `prepare`. */
opd_status bias_grad_execute(const opd_call *call);

/* The bits of the input slots that it can also read in bf16. */
static inline uint64_t bias_grad_reads_bf16(const opd_setup *setup)
{
    return (uint64_t)(setup->inputs[OPD_CONV_OUTPUT_GRAD]->layout == OPD_NHWC)
           << OPD_CONV_OUTPUT_GRAD;
}

enum { MOST_BIAS_COLUMNS = 1024 };

struct bias_block {
    const char *data;
    int64_t rows, columns, stride;
    opd_dtype dtype;
};

struct bias_kernel {
    /* Adds each column of floats or of bf16 to its sum. */
    void (*add_rows)(const struct bias_block *block, double *sums);
};

ISA_DECLARE(struct bias_kernel, bias_kernel);
