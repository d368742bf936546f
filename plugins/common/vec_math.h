/* The activations on vectors. Each keeps NaN, and is within a few parts in 10^7 of the truth. */
#ifndef COMMON_VEC_MATH_H
#define COMMON_VEC_MATH_H

#include "vec.h"

SPECIALIZED vec vec_abs(vec x)
{
    return (vec)((ivec)x & INT32_MAX);
}

SPECIALIZED vec vec_polynomial(vec x, const float *coefficients, int count)
{
    vec sum = vec_splat(coefficients[count - 1]);
    UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = vec_fma(sum, x, vec_splat(coefficients[i]));
    return sum;
}

/* exp(x) = power * (1 + fraction), for x <= 0. With x = n ln 2 + r and |r| <= ln 2 / 2, the power
 * is 2^n, or 0 below the normal floats, and the fraction is a minimax fit to expm1(r). */
struct exponential {
    vec power, fraction;
};

SPECIALIZED struct exponential vec_exponential(vec x)
{
    static const float fit[] = {0.499999982F, 0.166665438F, 0.0416672002F, 0.00836649448F,
                                0.00138824235F};
    /* Adding 1.5 * 2^23 rounds to an integer in the low bits; the 127 is the exponent's bias. */
    const vec rounder = vec_splat(0x1.8p23F + 127);
    x = vec_at_least(x, vec_splat(-88));
    const vec biased = vec_fma(x, vec_splat(1.44269504F), rounder), n = biased - rounder;
    /* ln 2 in two parts, the first short enough to multiply exactly. */
    const vec r = vec_fma(n, vec_splat(2.12194440e-4F), vec_fma(n, vec_splat(-0.693359375F), x));
    return (struct exponential){(vec)((uvec)biased << 23),
                                vec_fma(r * r, vec_polynomial(r, fit, 5), r)};
}

SPECIALIZED vec vec_exp_nonpositive(vec x)
{
    const struct exponential e = vec_exponential(x);
    return vec_fma(e.power, e.fraction, e.power);
}

SPECIALIZED vec vec_expm1_nonpositive(vec x)
{
    const struct exponential e = vec_exponential(x);
    return vec_fma(e.power, e.fraction, e.power - 1);
}

SPECIALIZED vec vec_sigmoid(vec x)
{
    const vec e = vec_exp_nonpositive(-vec_abs(x));
    return vec_select(x < 0, e, vec_splat(1)) / (1 + e);
}

SPECIALIZED vec vec_tanh(vec x)
{
    const vec e = vec_expm1_nonpositive(-2 * vec_abs(x));
    return (vec)((ivec)vec_abs(e / (e + 2)) | ((ivec)x & INT32_MIN));
}

/* The normal distribution's tail beyond |x| is exp(-x^2 / 2) times a slowly varying factor, which
 * is fitted on [0, 13] as a polynomial in t = 1 / (1 + 0.3 |x|). */
SPECIALIZED vec vec_normal_cdf(vec x)
{
    static const float fit[] = {0.119623224F,   0.120846097F, 0.0993436935F, 0.130427446F,
                                -0.0571875567F, 0.21013972F,  -0.159390343F, 0.0361976615F};
    const vec t = 1 / vec_fma(vec_abs(x), vec_splat(0.3F), vec_splat(1));
    const vec tail = vec_exp_nonpositive(-0.5F * x * x) * t * vec_polynomial(t, fit, 8);
    return vec_select(x < 0, tail, 1 - tail);
}

SPECIALIZED vec vec_activate(vec x, opd_activation kind, float alpha, float beta)
{
    switch (kind) {
    case OPD_RELU:
        return vec_at_least(x, vec_splat(0));
    case OPD_LEAKY_RELU:
        return vec_select(x < 0, alpha * x, x);
    case OPD_RELU6:
        return vec_clamp(x, 0, 6);
    case OPD_CLIP:
        return vec_clamp(x, alpha, beta);
    case OPD_SIGMOID:
        return vec_sigmoid(x);
    case OPD_TANH:
        return vec_tanh(x);
    case OPD_ELU:
        return vec_select(x < 0, alpha * vec_expm1_nonpositive(-vec_abs(x)), x);
    case OPD_GELU:
        return x * vec_normal_cdf(x);
    case OPD_GELU_TANH: /* (1 + tanh(u)) / 2 is sigmoid(2 u), with u = sqrt(2 / pi) (x + 0.044715
                           x^3). */
        return x *
               vec_sigmoid(x * vec_fma(x * x, vec_splat(0.0713548163F), vec_splat(1.59576912F)));
    case OPD_SWISH:
        return x * vec_sigmoid(x);
    case OPD_HARD_SIGMOID:
        return vec_clamp(vec_fma(x, vec_splat(alpha), vec_splat(beta)), 0, 1);
    case OPD_HARD_SWISH:
        return x * (vec_clamp(x + 3, 0, 6) * (1.0F / 6));
    default:
        return x;
    }
}

#endif
