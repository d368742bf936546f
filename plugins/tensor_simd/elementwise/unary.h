/* The functions of `unary` on vectors, each within a few parts in 10^7 of the truth. */
#pragma once

#include "../../common/simd/vec_math.h"

#include <math.h>

/* log((1 + s) / (1 - s)) by its series, for |s| <= 1/3. */
SPECIALIZED vec vec_log_ratio(vec s)
{
    static const float series[] = {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13};
    return s * vec_polynomial(s * s, series, 7);
}

/* x = 2^n m, with m from sqrt(1/2) to sqrt(2). A denormal is scaled up first. */
SPECIALIZED vec vec_log(vec x)
{
    enum { ROOT_HALF_BITS = 0x3f3504f3 };
    const ivec is_tiny = x < 0x1p-126F;
    const uvec bits = (uvec)vec_select(is_tiny, x * 0x1p23F, x);
    const ivec n = (ivec)(bits - ROOT_HALF_BITS) >> 23;
    const vec m = (vec)(bits - ((uvec)n << 23));
    const vec result = vec_fma(__builtin_convertvector(n - (is_tiny & 23), vec),
                               vec_splat((float)M_LN2), vec_log_ratio((m - 1) / (m + 1)));
    /* The root is NaN below 0, and keeps infinity. */
    return vec_select((x > 0) & (x < INFINITY), result,
                      vec_select(x == 0, vec_splat(-INFINITY), vec_sqrt(x)));
}

/* log(1 + x). Halving the least floats would lose them. */
SPECIALIZED vec vec_log1p(vec x)
{
    return vec_select(
        vec_abs(x) < 0x1p-30F, x,
        vec_select((x > -0.5F) & (x < 1), vec_log_ratio(x / (x + 2)), vec_log(x + 1)));
}

SPECIALIZED vec vec_expm1(vec x)
{
    const vec below = vec_expm1_nonpositive(-vec_abs(x));
    return vec_select(vec_abs(x) < 0x1p-30F, x, vec_select(x < 0, below, -below * vec_exp(x)));
}

SPECIALIZED vec vec_softplus(vec x)
{
    const vec e = vec_exp_nonpositive(-vec_abs(x));
    return vec_at_least(x, vec_splat(0)) + vec_log_ratio(e / (e + 2));
}

/* x = (n - phase) pi + r, with |r| <= pi / 2, and the phase 1/2 for a cosine. Doubles keep a
 * float's precision in r up to 2^16 or so, and the C library takes any x past that. */
SPECIALIZED vec vec_sine(vec x, bool is_cosine)
{
    static const float series[] = {1,
                                   -1.0F / 6,
                                   1.0F / 120,
                                   -1.0F / 5040,
                                   1.0F / 362880,
                                   -1.0F / 39916800,
                                   1.0F / 6227020800.0F};
    const double phase = is_cosine ? 0.5 : 0;
    const ivec is_near = vec_abs(x) < 0x1p16F;
    const dvec wide = __builtin_convertvector((vec)((ivec)x & is_near), dvec);
    const dvec n = wide * M_1_PI + phase + 0x1.8p52 - 0x1.8p52;
    const vec r = __builtin_convertvector(wide - (n - phase) * M_PI, vec);
    const uvec sign = (uvec) __builtin_convertvector(n, ivec) << 31;
    vec result = (vec)((uvec)(r * vec_polynomial(r * r, series, 7)) ^ sign);
    int all_near = -1;
    UNROLL
    for (int i = 0; i < LANES; i++)
        all_near &= is_near[i];
    for (int i = 0; !all_near && i < LANES; i++)
        result[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
    return result;
}

/* atan(x) = pi / 2 - atan(1 / x) = pi / 4 + atan((x - 1) / (x + 1)), and one of the three arguments
 * is within tan(pi / 8) of 0. */
SPECIALIZED vec vec_atan(vec x)
{
    static const float series[] = {1,        -1.0F / 3,  1.0F / 5,  -1.0F / 7,
                                   1.0F / 9, -1.0F / 11, 1.0F / 13, -1.0F / 15};
    const vec a = vec_abs(x), zero = {0};
    const ivec is_large = a > 2.41421356F, is_middling = a > 0.41421356F;
    const vec t = vec_select(is_large, -1 / a, vec_select(is_middling, (a - 1) / (a + 1), a));
    const vec base = vec_select(is_large, vec_splat((float)M_PI_2),
                                vec_select(is_middling, vec_splat((float)M_PI_4), zero));
    return vec_with_sign_of(vec_fma(t, vec_polynomial(t * t, series, 8), base), x);
}

/* The root of 1 - x^2, with no cancellation near either end. */
SPECIALIZED vec other_side(vec x)
{
    return vec_sqrt((1 - x) * (1 + x));
}

/* e^|x| / 2, which overflows only where sinh and cosh do. */
SPECIALIZED vec half_exp(vec x)
{
    const vec root = vec_exp(0.5F * vec_abs(x));
    return 0.5F * root * root;
}

SPECIALIZED vec vec_sinh(vec x)
{
    static const float series[] = {1, 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880};
    const vec half = half_exp(x);
    return vec_select(vec_abs(x) < 1, x * vec_polynomial(x * x, series, 5),
                      vec_with_sign_of(half - 0.25F / half, x));
}

/* log(1 + near), or where x is so large that `near` might overflow, log(2 x). */
SPECIALIZED vec inverse_hyperbolic(vec x, vec near)
{
    const ivec is_large = x > 0x1p12F;
    return vec_log1p(vec_select(is_large, x - 1, near)) +
           (vec)(is_large & (ivec)vec_splat((float)M_LN2));
}

SPECIALIZED vec vec_asinh(vec x)
{
    const vec a = vec_abs(x);
    return vec_with_sign_of(inverse_hyperbolic(a, a + a * a / (1 + vec_sqrt(1 + a * a))), x);
}

SPECIALIZED vec vec_acosh(vec x)
{
    return inverse_hyperbolic(x, x - 1 + vec_sqrt(x - 1) * vec_sqrt(x + 1));
}

SPECIALIZED vec vec_atanh(vec x)
{
    const vec a = vec_abs(x);
    return vec_select(a <= 1, vec_with_sign_of(0.5F * vec_log1p(2 * a / (1 - a)), x),
                      vec_splat(NAN));
}

/* The kernel takes the functions up to this one, so each of those needs a case below. */
enum { LAST_UNARY = OPD_EXPM1 };

SPECIALIZED vec apply_unary(vec x, opd_unary function)
{
    switch (function) {
    case OPD_EXP:
        return vec_exp(x);
    case OPD_ERF:
        return vec_erf(x);
    case OPD_SQRT:
        return vec_sqrt(x);
    case OPD_FLOOR:
        return vec_floor(x);
    case OPD_CEIL:
        return -vec_floor(-x);
    case OPD_TRUNC:
        return vec_trunc(x);
    case OPD_ROUND:
        return vec_round(x);
    case OPD_ABS:
        return vec_abs(x);
    case OPD_SIGN:
        return vec_select(vec_abs(x) > 0, vec_with_sign_of(vec_splat(1), x), x);
    case OPD_LOG:
        return vec_log(x);
    case OPD_SOFTPLUS:
        return vec_softplus(x);
    case OPD_SIN:
    case OPD_COS:
        return vec_sine(x, function == OPD_COS);
    case OPD_TAN:
        return vec_sine(x, false) / vec_sine(x, true);
    case OPD_ATAN:
        return vec_atan(x);
    case OPD_ASIN:
        return vec_atan(x / other_side(x));
    case OPD_ACOS:
        return 2 * vec_atan(vec_sqrt((1 - x) / (1 + x)));
    case OPD_SINH:
        return vec_sinh(x);
    case OPD_COSH:
        return half_exp(x) + 0.25F / half_exp(x);
    case OPD_ASINH:
        return vec_asinh(x);
    case OPD_ACOSH:
        return vec_acosh(x);
    case OPD_ATANH:
        return vec_atanh(x);
    case OPD_LOG1P:
        return vec_log1p(x);
    default:
        return vec_expm1(x);
    }
}
