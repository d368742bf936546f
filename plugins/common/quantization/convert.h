/* `reorder` with a cast or quantization, between host tensors of any strides:
 *
 *     real = (from - its zero point) * its scale
 *     to   = saturate(round_to_even(real / its scale) + its zero point)
 *
 * The steps are ONNX's, in its order and in f32. Multiplying by the inverse of the scale, or adding
 * the zero point before rounding, would move the ties. */
#pragma once

#include "../simd/isa.h"

#define CONVERTIBLE                                                            \
    (OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_S32) | OPD_DTYPE_BIT(OPD_S8) | \
     OPD_DTYPE_BIT(OPD_U8) | OPD_DTYPE_BIT(OPD_S16) | OPD_DTYPE_BIT(OPD_U16))

/* A `query`, for an input that is CONVERTIBLE. */
opd_status convert_query(opd_setup *setup);
/* For `prepare`. NULL means that memory ran out, and comes with a message. */
const struct conversion *convert_plan(opd_setup *setup, const opd_desc *from, const opd_desc *to);
void convert_run(const opd_call *call, const struct conversion *conversion, const void *from,
                 void *to);

/* ---- convert_vec.c ---- */

struct row_end {
    opd_dtype dtype;
    void *memory;
    ptrdiff_t stride;
    const float *scales, *zero_points;
    bool varies; /* Each element of the row has its own scale and zero point. */
};

struct converter {
    void (*row)(const struct row_end *from, const struct row_end *to, int64_t length);
};

ISA_DECLARE(struct converter, converter);
