/* The vector types, and in plain C every operation that some instruction set does better than the
 * compiler would. A set's header defines LANES, includes this, and then replaces the functions that
 * it has instructions for, each by a macro of the same name. */
#pragma once

#include "../../util.h"

#include <string.h>

enum { BYTE_LANES = 4 * LANES, WORD_LANES = 2 * LANES };

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES))); /* Also a comparison's result. */
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef double dvec __attribute__((vector_size(8 * LANES))); /* For the totals of long sums. */
typedef uint8_t bvec __attribute__((vector_size(BYTE_LANES)));
typedef int16_t wvec __attribute__((vector_size(BYTE_LANES)));
typedef uint8_t half_bvec __attribute__((vector_size(WORD_LANES)));
typedef uint16_t half_wvec __attribute__((vector_size(WORD_LANES)));

/* ---- Floats ---- */

SPECIALIZED vec vec_select(ivec mask, vec yes, vec no)
{
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* The first `count` lanes, where 0 < count <= LANES. Memory beyond them is not touched. */
SPECIALIZED vec vec_load_first(const float *from, int count)
{
    vec value = {0};
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < count)
            value[i] = from[i];
    return value;
}

SPECIALIZED void vec_store_first(float *to, vec value, int count)
{
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < count)
            to[i] = value[i];
}

/* Four floats from each of LANES / 4 places, `stride` apart. */
SPECIALIZED vec vec_load_quads(const float *from, ptrdiff_t stride)
{
    vec value;
    for (ptrdiff_t i = 0; i < LANES / 4; i++)
        memcpy((float *)&value + 4 * i, from + i * stride, 4 * sizeof(float));
    return value;
}

SPECIALIZED vec vec_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

/* These two keep a NaN in `x`. */
SPECIALIZED vec vec_at_least(vec x, vec low)
{
    return vec_select(x < low, low, x);
}

SPECIALIZED vec vec_at_most(vec x, vec high)
{
    return vec_select(x > high, high, x);
}

SPECIALIZED vec vec_sqrt(vec x)
{
    for (int i = 0; i < LANES; i++)
        x[i] = __builtin_sqrtf(x[i]);
    return x;
}

/* Bit i is lane i of a comparison's result. */
SPECIALIZED unsigned vec_true_lanes(ivec mask)
{
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= (unsigned)mask[i] & 1U << i;
    return bits;
}

/* Lane i of the result is lane order[i] of `x`. */
SPECIALIZED vec vec_permute(vec x, ivec order)
{
    vec result = x;
    for (int i = 0; i < LANES; i++)
        result[i] = x[order[i]];
    return result;
}

/* ---- Bytes. bytes.h explains the zipped order. ---- */

/* The first `count` bytes, which are fewer than BYTE_LANES, and then zeros. */
SPECIALIZED bvec bytes_load_first(const void *from, int count)
{
    bvec value = {0};
    memcpy(&value, from, (size_t)count);
    return value;
}

/* Stores `count` of the bytes, from number `first` on. */
SPECIALIZED void bytes_store(void *to, bvec value, int first, int count)
{
    const char *from = (const char *)&value + first;
    if (__builtin_constant_p(count) || count == BYTE_LANES) {
        memcpy(to, from, __builtin_constant_p(count) ? (size_t)count : BYTE_LANES);
        return;
    }
    UNROLL
    for (int piece = BYTE_LANES / 2; piece > 0; piece /= 2)
        if (count & piece)
            memcpy((char *)to + (count & -2 * piece), from + (count & -2 * piece), (size_t)piece);
}

SPECIALIZED bvec bytes_max(bvec a, bvec b)
{
    return (a & (bvec)(a > b)) | (b & (bvec)(a <= b));
}

/* a0 b0 a1 b1..., in elements of `width` 1 or 2, from the low or the high half of each 16 bytes. */
SPECIALIZED bvec bytes_zip(bvec a, bvec b, int width, bool high)
{
    bvec result = {0};
    for (int i = 0; i < BYTE_LANES; i++) {
        const int element = i % 16 / width;
        const int from = i / 16 * 16 + 8 * high + element / 2 * width + i % width;
        result[i] = element % 2 ? b[from] : a[from];
    }
    return result;
}

/* Loads up to LANES of u8, each into a lane of its own, in order. */
SPECIALIZED ivec bytes_to_ints(const uint8_t *from, int count)
{
    uint8_t bytes __attribute__((vector_size(LANES))) = {0};
    memcpy(&bytes, from, (size_t)count);
    return __builtin_convertvector(bytes, ivec);
}

/* Widens u8 or s8 to 16 bits, in order. */
SPECIALIZED wvec bytes_to_words(half_bvec bytes, bool is_signed)
{
    typedef int8_t signed_bytes __attribute__((vector_size(WORD_LANES)));
    return is_signed ? __builtin_convertvector((signed_bytes)bytes, wvec)
                     : __builtin_convertvector(bytes, wvec);
}

/* How reals become bytes: a byte_form, with each of its numbers in every lane. */
struct rounding {
    vec high; /* The upper bound, before the zero point is added. */
    wvec zero_point;
    bvec low, flip;
};

/* Caps four zipped vectors at r->high, rounds to even, adds the zero point and saturates at 0. */
SPECIALIZED bvec bytes_from_reals(const vec x[4], const struct rounding *r)
{
    bvec bytes = {0};
    for (int j = 0; j < 4; j++) {
        const vec inside = vec_at_least(vec_select(x[j] < r->high, x[j], r->high),
                                        (float)-r->zero_point[0] - (vec){0});
        const ivec whole = __builtin_convertvector(inside + 0x1.8p23F - 0x1.8p23F, ivec);
        for (int i = 0; i < LANES; i++)
            bytes[i / 4 * 16 + 4 * j + i % 4] = (uint8_t)(whole[i] + r->zero_point[0]);
    }
    return bytes;
}

/* ---- Dot products. Each 32-bit lane holds a "unit" of 2 or 4 terms: see dot.h. ---- */

SPECIALIZED ivec unit_splat(const char *from)
{
    int32_t unit = 0;
    memcpy(&unit, from, sizeof unit);
    return (ivec){0} + unit;
}

/* The dot products of units of two s16. */
SPECIALIZED ivec word_products(ivec a, ivec b)
{
    const ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    return (ivec)((uvec)low + (uvec)((a >> 16) * (b >> 16)));
}

/* Adds the dot products of units of four u8 and of four s8. Sums wrap. */
SPECIALIZED ivec dot_bytes(ivec sum, ivec input, ivec weights)
{
    for (int bit = 0; bit < 32; bit += 8)
        sum = (ivec)((uvec)sum + (uvec)((input >> bit & UINT8_MAX) *
                                        ((ivec)((uvec)weights << (24 - bit)) >> 24)));
    return sum;
}

/* Adds the dot products of units of two bf16. With `is_half`, only half the lanes matter. */
SPECIALIZED vec dot_bf16(vec sum, vec x, vec w, bool is_half)
{
    (void)is_half;
    sum += (vec)((uvec)x & 0xffff0000) * (vec)((uvec)w & 0xffff0000);
    return sum + (vec)((uvec)x << 16) * (vec)((uvec)w << 16);
}

/* The same with one unit from memory in all the lanes of `x`. */
SPECIALIZED vec dot_bf16_from(vec sum, const float *x, vec w)
{
    return dot_bf16(sum, (vec)unit_splat((const char *)x), w, false);
}

/* ---- Numbers of 16 bits ---- */

/* Rounds to s16 all of `low`, and then all of `high`. They must be in its range. */
SPECIALIZED wvec words_round(vec low, vec high)
{
    const vec shift = 0x1.8p23F - (vec){0}; /* It leaves the whole number in the lowest bits. */
    const half_wvec halves[] = {__builtin_convertvector((uvec)(low + shift), half_wvec),
                                __builtin_convertvector((uvec)(high + shift), half_wvec)};
    wvec both;
    memcpy(&both, halves, sizeof both);
    return both;
}

SPECIALIZED wvec words_abs(wvec x)
{
    return (x ^ x >> 15) - (x >> 15);
}

/* The first `count` of LANES, where 0 < count, and then zeros. Memory beyond is not touched. */
SPECIALIZED half_wvec shorts_load(const void *from, int count)
{
    half_wvec shorts = {0};
    memcpy(&shorts, from, count == LANES ? sizeof shorts : 2 * (size_t)count);
    return shorts;
}

SPECIALIZED void shorts_store(void *to, half_wvec shorts, int count)
{
    memcpy(to, &shorts, count == LANES ? sizeof shorts : 2 * (size_t)count);
}

SPECIALIZED vec bf16_widen(half_wvec shorts)
{
    return (vec)(__builtin_convertvector(shorts, uvec) << 16);
}

SPECIALIZED vec f16_widen(half_wvec shorts)
{
    const ivec bits = __builtin_convertvector(shorts, ivec), size = bits & 0x7fff;
    const vec finite = vec_select(size < 0x400, __builtin_convertvector(size, vec) * 0x1p-24F,
                                  (vec)((size << 13) + (112 << 23)));
    return (vec)((uvec)(bits - size) << 16 |
                 (uvec)vec_select(size < 0x7c00, finite, (vec)(size << 13 | 0x7f800000)));
}

/* To the nearest even. NaN stays, and what is below the normal floats becomes 0. In the avx512
 * build this and bf16_round need OPD_CPU_AVX512_BF16. */
SPECIALIZED half_wvec bf16_narrow(vec x)
{
    enum { INFINITE = 0x7f800000, SMALLEST = 0x00800000, QUIET = 1 << 22 };
    const uvec bits = (uvec)x;
    const ivec size = (ivec)x & INT32_MAX;
    const vec rounded = vec_select(size < SMALLEST, (vec)(bits - (uvec)size),
                                   (vec)(bits + 0x7fff + (bits >> 16 & 1)));
    return __builtin_convertvector(
        (uvec)vec_select(size > INFINITE, (vec)(bits | QUIET), rounded) >> 16, half_wvec);
}

/* So rounds all of `low`, and then all of `high`. */
SPECIALIZED wvec bf16_round(vec low, vec high)
{
    const half_wvec halves[] = {bf16_narrow(low), bf16_narrow(high)};
    wvec both;
    memcpy(&both, halves, sizeof both);
    return both;
}

/* Unit i of the result has word i of the first half of `x`, and word i of its second half. */
SPECIALIZED vec words_interleave(wvec x)
{
    wvec units;
    for (int i = 0; i < WORD_LANES; i++)
        units[i] = x[i / 2 + i % 2 * LANES];
    return (vec)units;
}
