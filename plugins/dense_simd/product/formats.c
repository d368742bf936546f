#include "format.h"

#include "../../common/simd/bf16.h"
#include "../matrix_units/matrix_units.h"

/* Every Zen has two adders beside its two multipliers. Elsewhere they share ports, and pairing only
 * adds instructions. Builds that just test the code pair on any processor. */
static const struct format *int16_for(const opd_backend *backend)
{
    const struct format *paired = DOT_PICK(paired_int16_format, backend);
    return cpu_is_amd() || paired == &paired_int16_format_baseline
               ? paired
               : DOT_PICK(int16_format, backend);
}

const struct format *format_for(const opd_backend *backend, enum number_type type)
{
    switch (type) {
    case IN_PARTS:
        return float_matrices_of(backend).in_parts;
    case IN_BF16:
        if (float_matrices_of(backend).bf16)
            return float_matrices_of(backend).bf16;
        return ISA_PICK_FROM(BF16_BUILDS, bf16_format, backend, &bf16_format_baseline);
    case ON_F16:
        return ISA_PICK(f16_format, backend->isa);
    case IN_INT16:
        return int16_for(backend);
    default:
        return ISA_PICK(f32_format, backend->isa);
    }
}

void format_weigh(opd_setup *setup, const struct format *format)
{
    if (is_rounded(format) && !float_matrices_of(setup->backend).bf16)
        bf16_weigh_vectors(setup);
    if (format->deviation > 0 && format->cycles.unit >= 1)
        setup->reluctance = "this processor multiplies floats as fast as 16-bit integers";
}
