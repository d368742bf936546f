/* What follows a convolution, on a block of its output that is still in cache:
 *
 *     out = activation(in + bias + residual_weight * residual)
 */
#pragma once

#include "../simd/isa.h"

/* Rows are contiguous, and strides count elements. A NULL term is 0. `in` and `residual` may be
 * `out` itself. */
struct epilogue_block {
    int64_t rows, columns;
    void *out;
    const void *in, *bias, *residual;
    ptrdiff_t out_stride; /* The residual's too. */
    ptrdiff_t in_stride, bias_stride;
    bool bias_per_row; /* One value for a whole row, and not one for each column. */
    double residual_weight;
    const opd_activation_params *activation;  /* NULL: the identity. */
    bool short_in, short_residual, short_out; /* Those in bf16, as ../loops/shorts.h allows. */
};

struct epilogue {
    void (*run)(const struct epilogue_block *block);
};

ISA_DECLARE(struct epilogue, epilogue_f32);
extern const struct epilogue epilogue_f64;

static inline const struct epilogue *epilogue_for(opd_dtype dtype, opd_isa isa)
{
    return dtype == OPD_F64 ? &epilogue_f64 : ISA_PICK(epilogue_f32, isa);
}
