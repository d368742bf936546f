/* The vector layer for u8 and s8. A bvec has as many bytes as four vecs have lanes.
 *
 * x86 widens and narrows within each 16 bytes, and crossing those costs an instruction more. So
 * where it can, a kernel leaves its four vectors in the order that this gives, here called zipped:
 *
 *     lane 4 g + i of vector j  <->  byte 16 g + 4 j + i
 */
#ifndef COMMON_BYTES_H
#define COMMON_BYTES_H

#include "../quantization/byte_form.h"
#include "vec.h"

#if defined(VEC_AVX512)
#define X86_INT(operation) _mm512_##operation
typedef __m512i xvec;
#elif defined(VEC_AVX2)
#define X86_INT(operation) _mm256_##operation
typedef __m256i xvec;
#elif defined(X86)
#include <emmintrin.h>
#define X86_INT(operation) _mm_##operation
typedef __m128i xvec;
#endif

enum { BYTE_LANES = 4 * LANES, WORD_LANES = 2 * LANES };

typedef uint8_t bvec __attribute__((vector_size(BYTE_LANES)));
typedef int16_t wvec __attribute__((vector_size(BYTE_LANES)));
typedef uint8_t half_bvec __attribute__((vector_size(WORD_LANES)));
typedef int8_t signed_half_bvec __attribute__((vector_size(WORD_LANES)));

SPECIALIZED bvec bytes_splat(int value)
{
    return (bvec){0} + (uint8_t)value;
}

SPECIALIZED ivec ints_load(const void *from)
{
    ivec value;
    memcpy(&value, from, sizeof value);
    return value;
}

SPECIALIZED void ints_store(void *to, ivec value)
{
    memcpy(to, &value, sizeof value);
}

/* The first `count` bytes, and zeros. Memory beyond them is not touched. */
SPECIALIZED bvec bytes_load(const void *from, int count)
{
    if (count == BYTE_LANES)
        return (bvec)ints_load(from);
#if defined(VEC_AVX512)
    return (bvec)_mm512_maskz_loadu_epi8((UINT64_C(1) << count) - 1, from);
#else
#if defined(VEC_AVX2)
    if (count % 4 == 0)
        return (bvec)vec_load_first(from, count / 4);
#endif
    bvec value = {0};
    memcpy(&value, from, (size_t)count);
    return value;
#endif
}

/* `count` of the bytes, from number `first` on. */
SPECIALIZED void bytes_store(void *to, bvec value, int first, int count)
{
#if defined(VEC_AVX512)
    if (!__builtin_constant_p(count)) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the masked bytes may lie before the tensor. */
        _mm512_mask_storeu_epi8((void *)((uintptr_t)to - (uintptr_t)first),
                                UINT64_MAX >> (BYTE_LANES - count) << first, (xvec)value);
        return;
    }
#endif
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
#if defined(X86)
    return (bvec)X86_INT(max_epu8)((xvec)a, (xvec)b);
#elif defined(VEC_NEON)
    return vmaxq_u8(a, b);
#else
    return (a & (bvec)(a > b)) | (b & (bvec)(a <= b));
#endif
}

/* a0 b0 a1 b1..., in elements of `width` 1 or 2, from the low or the high half of each 16 bytes. */
SPECIALIZED bvec zip(bvec a, bvec b, int width, bool high)
{
#if defined(X86)
    const xvec x = (xvec)a, y = (xvec)b;
    if (width == 1)
        return (bvec)(high ? X86_INT(unpackhi_epi8)(x, y) : X86_INT(unpacklo_epi8)(x, y));
    return (bvec)(high ? X86_INT(unpackhi_epi16)(x, y) : X86_INT(unpacklo_epi16)(x, y));
#elif defined(VEC_NEON)
    const uint16x8_t x = (uint16x8_t)a, y = (uint16x8_t)b;
    if (width == 1)
        return high ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
    return (bvec)(high ? vzip2q_u16(x, y) : vzip1q_u16(x, y));
#else
    bvec result = {0};
    for (int i = 0; i < BYTE_LANES; i++) {
        const int element = i % 16 / width;
        const int from = i / 16 * 16 + 8 * high + element / 2 * width + i % width;
        result[i] = element % 2 ? b[from] : a[from];
    }
    return result;
#endif
}

/* Zipped: each lane gets one byte of each of the four. */
SPECIALIZED void bytes_interleave(bvec a, bvec b, bvec c, bvec d, ivec lanes[4])
{
    UNROLL
    for (int j = 0; j < 4; j++)
        lanes[j] = (ivec)zip(zip(a, b, 1, j / 2), zip(c, d, 1, j / 2), 2, j % 2);
}

/* Zipped, and as u8. */
SPECIALIZED void bytes_spread(bvec bytes, ivec lanes[4])
{
    bytes_interleave(bytes, (bvec){0}, (bvec){0}, (bvec){0}, lanes);
}

/* In order, and as u8. */
SPECIALIZED ivec bytes_to_ints(const uint8_t *from, int count)
{
#if defined(VEC_AVX512)
    return (ivec)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from));
#elif defined(VEC_AVX2)
    __m128i bytes = _mm_setzero_si128();
    if (count == LANES)
        bytes = _mm_loadl_epi64((const __m128i *)from);
    else
        memcpy(&bytes, from, (size_t)count);
    return (ivec)_mm256_cvtepu8_epi32(bytes);
#else
    uint8_t bytes __attribute__((vector_size(LANES))) = {0};
    memcpy(&bytes, from, (size_t)count);
    return __builtin_convertvector(bytes, ivec);
#endif
}

SPECIALIZED half_bvec half_load(const void *from, int count)
{
    half_bvec half;
    if (count == WORD_LANES) {
        memcpy(&half, from, sizeof half);
        return half;
    }
    const bvec whole = bytes_load(from, count);
    memcpy(&half, &whole, sizeof half);
    return half;
}

/* In order. */
SPECIALIZED wvec bytes_to_words(half_bvec bytes, bool is_signed)
{
#if defined(VEC_AVX512)
    return (wvec)(is_signed ? _mm512_cvtepi8_epi16((__m256i)bytes)
                            : _mm512_cvtepu8_epi16((__m256i)bytes));
#elif defined(VEC_AVX2)
    return (wvec)(is_signed ? _mm256_cvtepi8_epi16((__m128i)bytes)
                            : _mm256_cvtepu8_epi16((__m128i)bytes));
#else
    return is_signed ? __builtin_convertvector((signed_half_bvec)bytes, wvec)
                     : __builtin_convertvector(bytes, wvec);
#endif
}

/* A byte_form, ready for bytes_round. */
struct rounding {
    vec high; /* Before the zero point. */
    wvec zero_point;
    bvec low, flip;
};

SPECIALIZED struct rounding rounding_to(struct byte_form form)
{
    return (struct rounding){vec_splat((float)(form.high - form.zero_point)),
                             (wvec){0} + (int16_t)form.zero_point, bytes_splat(form.low),
                             bytes_splat(form.flip)};
}

/* Zipped. Rounds to even, adds the zero point and clamps. A NaN gives some byte. */
SPECIALIZED bvec bytes_round(const vec x[4], const struct rounding *r)
{
    ivec whole[4];
#if defined(X86)
    UNROLL
    for (int j = 0; j < 4; j++)
        whole[j] = (ivec)X86_INT(cvtps_epi32)(X86(min)(x[j], r->high));
    const xvec zero_point = (xvec)r->zero_point;
    const bvec bytes = (bvec)X86_INT(packus_epi16)(
        X86_INT(adds_epi16)(X86_INT(packs_epi32)((xvec)whole[0], (xvec)whole[1]), zero_point),
        X86_INT(adds_epi16)(X86_INT(packs_epi32)((xvec)whole[2], (xvec)whole[3]), zero_point));
#elif defined(VEC_NEON)
    UNROLL
    for (int j = 0; j < 4; j++)
        whole[j] = vcvtnq_s32_f32(vminq_f32(x[j], r->high));
    const bvec bytes = vqmovun_high_s16(
        vqmovun_s16(vqaddq_s16(vqmovn_high_s32(vqmovn_s32(whole[0]), whole[1]), r->zero_point)),
        vqaddq_s16(vqmovn_high_s32(vqmovn_s32(whole[2]), whole[3]), r->zero_point));
#else
    bvec bytes = {0};
    for (int j = 0; j < 4; j++) {
        const vec inside = vec_at_least(vec_select(x[j] < r->high, x[j], r->high),
                                        vec_splat((float)-r->zero_point[0]));
        whole[j] = __builtin_convertvector(inside + 0x1.8p23F - 0x1.8p23F, ivec);
        for (int i = 0; i < LANES; i++)
            bytes[i / 4 * 16 + 4 * j + i % 4] = (uint8_t)(whole[j][i] + r->zero_point[0]);
    }
#endif
    return bytes_max(bytes, r->low) ^ r->flip;
}

/* The same for vectors that are in order. */
SPECIALIZED bvec bytes_round_in_order(const vec x[4], const struct rounding *r)
{
    const ivec quad = {QUADS(0, 1, 2, 3)};
    const vec zipped = (vec)bytes_round(x, r);
    return (bvec)(LANES == 4 ? zipped
                             : vec_permute(zipped, quad % (LANES / 4) * 4 + quad / (LANES / 4)));
}

#endif
