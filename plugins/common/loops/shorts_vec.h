/* The vector side of shorts.h. */
#pragma once

#include "../simd/stored.h"
#include "../simd/vec_math.h"

enum { HAS_SHORTS = LANES == 16 };

#if defined(VEC_AVX512)
SPECIALIZED void rough_sigmoids(vec *x, int count, bool times_x)
{
    static const float fit[] = {0.99992522F, 0.69583354F, 0.22606716F, 0.078024523F};
    vec exponent[ABREAST], fraction[ABREAST], power[ABREAST];
    UNROLL
    for (int i = 0; i < count; i++) {
        /* A power that underflows would be very slow on Intel's cores. */
        exponent[i] = vec_at_least(x[i] * -LOG2_E, vec_splat(-64));
        fraction[i] = _mm512_reduce_ps(exponent[i], _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    }
    polynomials(power, fraction, count, fit, 4);
    UNROLL
    for (int i = 0; i < count; i++) {
        const vec sigmoid = _mm512_rcp14_ps(_mm512_scalef_ps(power[i], exponent[i]) + 1);
        x[i] = times_x ? x[i] * sigmoid : sigmoid;
    }
}
#endif

/* An activation that is_long, on any number of results that are rounded to bf16 next. A sigmoid may
 * then be off by 1.5e-4 of itself, which spares a third of its steps and its division. A
 * gelu gets a shorter polynomial. */
SPECIALIZED void activate_for_bf16(vec *x, int count, opd_activation kind)
{
    UNROLL
    for (int i = 0; i < count; i += ABREAST) {
        const int some = count - i < ABREAST ? count - i : ABREAST;
#if defined(VEC_AVX512)
        if (kind == OPD_SIGMOID || kind == OPD_SWISH) {
            rough_sigmoids(x + i, some, kind == OPD_SWISH);
            continue;
        }
#endif
        if (kind == OPD_GELU)
            vec_gelus(x + i, some, true);
        else
            vec_activate_long(x + i, some, kind);
    }
}
