/* The activations on vectors. Each keeps NaN, and is within a few parts in 10^7 of the truth. */
#pragma once

#include "vec.h"

#if defined(VEC_AVX512)
#include "x86/fine_powers.h"
#include "x86/normal_tail.h"
#else
#define fine_powers_of_two powers_of_two
#endif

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

/* Sigmoids are the bulk of some networks' activations, and each is a long chain of steps. Taking
 * each step on several vectors at once keeps the processor's queues from filling with one chain. */
enum { ABREAST = 4 };

SPECIALIZED void polynomials(vec *sum, const vec *x, int count, const float *coefficients,
                             int terms)
{
    UNROLL
    for (int i = 0; i < count; i++)
        sum[i] = vec_splat(coefficients[terms - 1]);
    UNROLL
    for (int k = terms - 2; k >= 0; k--) {
        UNROLL
        for (int i = 0; i < count; i++) {
            vec next = vec_fma(sum[i], x[i], vec_splat(coefficients[k]));
            KEEP_ORDER(next);
            sum[i] = next;
        }
    }
}

/* 2^(x[i] * scale) is power[i] * rest[i], where the power is that of the nearest integer. That must
 * be from -127, which gives 0, to 128, which gives infinity. */
SPECIALIZED void powers_of_two(vec *power, vec *rest, const vec *x, float scale, int count)
{
    static const float fit[] = {
        1, 0.693146978F, 0.240222421F, 0.0555073375F, 0.00967151286F, 0.00132647271F};
    const vec rounder = vec_splat(0x1.8p23F + 127);
    vec f[ABREAST];
    UNROLL
    for (int i = 0; i < count; i++)
        power[i] = vec_fma(x[i], vec_splat(scale), rounder);
    UNROLL
    for (int i = 0; i < count; i++)
        f[i] = vec_fma(x[i], vec_splat(scale), rounder - power[i]);
    polynomials(rest, f, count, fit, 6);
    UNROLL
    for (int i = 0; i < count; i++)
        power[i] = (vec)((uvec)power[i] << 23);
}

#define LOG2_E 1.44269504F

/* exp(x[i] * factor), for products of 0 or less. */
SPECIALIZED void vec_exponentials(vec *x, float factor, int count)
{
    vec power[ABREAST], rest[ABREAST];
    const vec end = vec_splat(-88 / factor);
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = factor > 0 ? vec_at_least(x[i], end) : vec_at_most(x[i], end);
    powers_of_two(power, rest, x, factor * LOG2_E, count);
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = power[i] * rest[i];
}

/* top[i] / (1 + exp(-x[i])). At the lower clamp, the exponential is infinite. */
SPECIALIZED void vec_logistic(vec *top, const vec *x, int count)
{
    vec inside[ABREAST] = {0}, power[ABREAST], rest[ABREAST];
    UNROLL
    for (int i = 0; i < count; i++)
        inside[i] = vec_clamp(x[i], -88.72F, 80);
    fine_powers_of_two(power, rest, inside, -LOG2_E, count);
    UNROLL
    for (int i = 0; i < count; i++)
        top[i] /= vec_fma(power[i], rest[i], vec_splat(1));
}

/* The normal distribution's tail beyond |x| is exp(-x^2 / 2) times a slowly varying factor, which
 * is fitted on [0, 13] as a polynomial in t = 1 / (1 + 0.3 |x|). `bell` gets that exponential. */
SPECIALIZED void normal_cdfs_and_bells(vec *cdf, vec *bell, const vec *x, int count)
{
    static const float fit[] = {0.119623224F,   0.120846097F, 0.0993436935F, 0.130427446F,
                                -0.0571875567F, 0.21013972F,  -0.159390343F, 0.0361976615F};
    vec t[ABREAST], factor[ABREAST];
    UNROLL
    for (int i = 0; i < count; i++) {
        t[i] = 1 / vec_fma(vec_abs(x[i]), vec_splat(0.3F), vec_splat(1));
        bell[i] = x[i] * x[i];
    }
    vec_exponentials(bell, -0.5F, count);
    polynomials(factor, t, count, fit, 8);
    UNROLL
    for (int i = 0; i < count; i++) {
        const vec tail = bell[i] * t[i] * factor[i];
        cdf[i] = vec_select(x[i] < 0, tail, 1 - tail);
    }
}

SPECIALIZED void vec_normal_cdfs(vec *cdf, const vec *x, int count)
{
    vec bell[ABREAST] = {0};
    normal_cdfs_and_bells(cdf, bell, x, count);
}

#if defined(VEC_AVX512)
/* gelu(x) is relu(x) less |x| times the tail beyond it. */
SPECIALIZED void gelus_by_table(vec *x, int count, bool is_rough)
{
    vec a[ABREAST], tail[ABREAST];
    UNROLL
    for (int i = 0; i < count; i++)
        a[i] = vec_at_most(vec_abs(x[i]), vec_splat(TABLE_END));
    vec_normal_tails(tail, a, count, is_rough);
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = vec_fma(-a[i], tail[i], vec_at_least(x[i], vec_splat(0)));
}

/* Only the lanes below the table get the formula, so no result depends on its neighbours. */
__attribute__((noinline, cold, unused)) static vec gelu_of_any(vec x, bool is_rough)
{
    vec cdf, near = x;
    vec_normal_cdfs(&cdf, &x, 1);
    gelus_by_table(&near, 1, is_rough);
    return vec_select(x < -TABLE_END, x * cdf, near);
}

SPECIALIZED void vec_gelus(vec *x, int count, bool is_rough)
{
    vec least = vec_splat(0);
    UNROLL
    for (int i = 0; i < count; i++)
        least = vec_at_most(least, x[i]);
    if (__builtin_expect(!vec_true_lanes(least < -TABLE_END), true)) {
        gelus_by_table(x, count, is_rough);
        return;
    }
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = gelu_of_any(x[i], is_rough);
}
#else
SPECIALIZED void vec_gelus(vec *x, int count, bool is_rough)
{
    (void)is_rough;
    vec cdf[ABREAST] = {0};
    vec_normal_cdfs(cdf, x, count);
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] *= cdf[i];
}
#endif

/* Whether an activation's chain of steps is long enough to be taken on several vectors at once. */
static inline bool is_long(opd_activation kind)
{
    return kind == OPD_SIGMOID || kind == OPD_SWISH || kind == OPD_GELU_TANH || kind == OPD_GELU;
}

/* In gelu_tanh, (1 + tanh(u)) / 2 is sigmoid(2 u), with u = sqrt(2 / pi) (x + 0.044715 x^3). */
SPECIALIZED void vec_activate_long(vec *x, int count, opd_activation kind)
{
    vec u[ABREAST];
    if (kind == OPD_GELU) {
        vec_gelus(x, count, false);
        return;
    }
    UNROLL
    for (int i = 0; i < count; i++) {
        u[i] = x[i];
        if (kind == OPD_GELU_TANH)
            u[i] *= vec_fma(x[i] * x[i], vec_splat(0.0713548163F), vec_splat(1.59576912F));
        if (kind == OPD_SIGMOID)
            x[i] = vec_splat(1);
    }
    vec_logistic(x, u, count);
}

SPECIALIZED vec vec_sigmoid(vec x)
{
    vec_activate_long(&x, 1, OPD_SIGMOID);
    return x;
}

SPECIALIZED vec vec_tanh(vec x)
{
    const vec e = vec_expm1_nonpositive(-2 * vec_abs(x));
    return (vec)((ivec)vec_abs(e / (e + 2)) | ((ivec)x & INT32_MIN));
}

SPECIALIZED vec vec_normal_cdf(vec x)
{
    vec cdf;
    vec_normal_cdfs(&cdf, &x, 1);
    return cdf;
}

SPECIALIZED vec vec_with_sign_of(vec magnitude, vec x)
{
    return (vec)(((ivec)magnitude & INT32_MAX) | ((ivec)x & INT32_MIN));
}

/* It is the square of exp(x / 2), and so reaches the largest floats and the denormal ones. */
SPECIALIZED vec vec_exp(vec x)
{
    const vec e = vec_exp_nonpositive(-0.5F * vec_abs(x)), root = vec_select(x > 0, 1 / e, e);
    return root * root;
}

/* Near 0 the distribution would cancel, and Taylor's series takes over. */
SPECIALIZED vec vec_erf(vec x)
{
    static const float series[] = {1, -1.0F / 3, 0.1F, -1.0F / 42, 1.0F / 216, -1.0F / 1320};
    const vec far = 1 - 2 * vec_normal_cdf(-1.41421356F * vec_abs(x));
    return vec_select(vec_abs(x) < 0.5F, 1.12837917F * x * vec_polynomial(x * x, series, 6),
                      vec_with_sign_of(far, x));
}

/* From 2^23 on, every float is whole. */
SPECIALIZED vec vec_trunc(vec x)
{
    const ivec small = vec_abs(x) < 0x1p23F;
    const ivec whole = __builtin_convertvector((vec)((ivec)x & small), ivec);
    return vec_select(small, vec_with_sign_of(__builtin_convertvector(whole, vec), x), x);
}

SPECIALIZED vec vec_floor(vec x)
{
    const vec whole = vec_trunc(x);
    return vec_select(whole > x, whole - 1, whole);
}

/* Adding 2^23 rounds to the nearest even integer. */
SPECIALIZED vec vec_round(vec x)
{
    return vec_select(vec_abs(x) < 0x1p23F, vec_with_sign_of(vec_abs(x) + 0x1p23F - 0x1p23F, x), x);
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
    case OPD_TANH:
        return vec_tanh(x);
    case OPD_ELU:
        return vec_select(x < 0, alpha * vec_expm1_nonpositive(-vec_abs(x)), x);
    case OPD_GELU:

    case OPD_SIGMOID:
    case OPD_GELU_TANH:
    case OPD_SWISH:
        vec_activate_long(&x, 1, kind);
        return x;
    case OPD_HARD_SIGMOID:
        return vec_clamp(vec_fma(x, vec_splat(alpha), vec_splat(beta)), 0, 1);
    case OPD_HARD_SWISH:
        return x * vec_clamp(vec_fma(x, vec_splat(1.0F / 6), vec_splat(0.5F)), 0, 1);
    default:
        return x;
    }
}

/* Rows that are activated together. One may be listed several times, and be its own output. */
struct abreast {
    const float *in[ABREAST];
    float *out[ABREAST];
};

SPECIALIZED void activate_column(const struct abreast *rows, int64_t at, int lanes,
                                 opd_activation kind)
{
    vec x[ABREAST];
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        x[i] = vec_load_some(rows->in[i] + at, lanes);
    vec_activate_long(x, ABREAST, kind);
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        vec_store_some(rows->out[i] + at, x[i], lanes);
}

/* For a kind that is_long. */
SPECIALIZED void activate_abreast(const struct abreast *rows, int64_t columns, opd_activation kind)
{
    const int rest = (int)(columns % LANES);
    for (int64_t at = 0; at < columns - rest; at += LANES)
        activate_column(rows, at, LANES, kind);
    if (rest)
        activate_column(rows, columns - rest, rest, kind);
}

SPECIALIZED vec vec_sigmoid_slope(vec x)
{
    const vec e = vec_exp_nonpositive(-vec_abs(x));
    return e / ((1 + e) * (1 + e));
}

SPECIALIZED vec vec_swish_slope(vec x, vec sigmoid)
{
    return vec_fma(x * sigmoid, 1 - sigmoid, sigmoid);
}

SPECIALIZED vec vec_zero_outside(vec x, float low, float high, vec value)
{
    return vec_select((x <= low) | (x >= high), vec_splat(0), value);
}

/* `gradient` times the slope at x. At a corner, that is the slope of the flatter side. */
SPECIALIZED vec vec_activation_gradient(vec x, vec gradient, opd_activation kind, float alpha,
                                        float beta)
{
    switch (kind) {
    case OPD_RELU:
        return vec_select(x <= 0, vec_splat(0), gradient);
    case OPD_LEAKY_RELU:
        return vec_select(x <= 0, alpha * gradient, gradient);
    case OPD_RELU6:
        return vec_zero_outside(x, 0, 6, gradient);
    case OPD_CLIP:
        return vec_zero_outside(x, alpha, beta, gradient);
    case OPD_SIGMOID:
        return gradient * vec_sigmoid_slope(x);
    case OPD_TANH:
        return gradient * 4 * vec_sigmoid_slope(2 * x);
    case OPD_ELU:
        return vec_select(x <= 0, gradient * alpha * vec_exp_nonpositive(-vec_abs(x)), gradient);
    case OPD_GELU: {
        vec cdf, bell;
        normal_cdfs_and_bells(&cdf, &bell, &x, 1);
        return gradient * vec_fma(0.398942280F * x, bell, cdf);
    }
    case OPD_GELU_TANH: {
        x = vec_clamp(x, -100, 100); /* The slope is flat by then, and the cube could overflow. */
        const vec u = x * vec_fma(x * x, vec_splat(0.0713548163F), vec_splat(1.59576912F));
        const vec u_slope = vec_fma(x * x, vec_splat(3 * 0.0713548163F), vec_splat(1.59576912F));
        return gradient * vec_fma(x * vec_sigmoid_slope(u), u_slope, vec_sigmoid(u));
    }
    case OPD_SWISH:
        return gradient * vec_swish_slope(x, vec_sigmoid(x));
    case OPD_HARD_SIGMOID:
        return vec_zero_outside(vec_fma(x, vec_splat(alpha), vec_splat(beta)), 0, 1,
                                alpha * gradient);
    case OPD_HARD_SWISH:
        return vec_select(x >= 3, gradient,
                          vec_select(x <= -3, vec_splat(0), gradient * (x * (1.0F / 3) + 0.5F)));
    default:
        return gradient;
    }
}

/* Calls function(..., kind) with the kind as a constant. */
/* clang-format off */
#define WITH_ACTIVATION(kind, function, ...) \
    switch (kind) { \
    case OPD_IDENTITY: function(__VA_ARGS__, OPD_IDENTITY); break; \
    case OPD_RELU: function(__VA_ARGS__, OPD_RELU); break; \
    case OPD_LEAKY_RELU: function(__VA_ARGS__, OPD_LEAKY_RELU); break; \
    case OPD_RELU6: function(__VA_ARGS__, OPD_RELU6); break; \
    case OPD_CLIP: function(__VA_ARGS__, OPD_CLIP); break; \
    case OPD_SIGMOID: function(__VA_ARGS__, OPD_SIGMOID); break; \
    case OPD_TANH: function(__VA_ARGS__, OPD_TANH); break; \
    case OPD_ELU: function(__VA_ARGS__, OPD_ELU); break; \
    case OPD_GELU: function(__VA_ARGS__, OPD_GELU); break; \
    case OPD_GELU_TANH: function(__VA_ARGS__, OPD_GELU_TANH); break; \
    case OPD_SWISH: function(__VA_ARGS__, OPD_SWISH); break; \
    case OPD_HARD_SIGMOID: function(__VA_ARGS__, OPD_HARD_SIGMOID); break; \
    case OPD_HARD_SWISH: function(__VA_ARGS__, OPD_HARD_SWISH); break; \
    }
/* clang-format on */
