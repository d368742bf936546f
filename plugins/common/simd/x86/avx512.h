/* AVX-512 F, VL, BW and DQ, with VNNI and bf16 for the builds that are picked only if they exist.
 */
#pragma once

#include <immintrin.h>

#define VEC_AVX512
#define LANES 16
#define VEC_NAME "avx512"
#define BF16_NAME "avx512_bf16"
#define VEC_PASSES (__builtin_cpu_is("amdfam19h") ? 2 : 1) /* A Zen 4 works in two halves. */
#define X86_INT(operation) _mm512_##operation
#define VNNI(name, sum, a, b) __asm__(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
typedef __m512i xvec;

#include "shared.h"

#define FIRST_LANES(count) ((__mmask16)((1U << (count)) - 1))
#define vec_load_first(from, count) ((vec)_mm512_maskz_loadu_ps(FIRST_LANES(count), from))
#define vec_store_first(to, value, count) _mm512_mask_storeu_ps(to, FIRST_LANES(count), value)
#define vec_true_lanes(mask) ((unsigned)_mm512_movepi32_mask((xvec)(mask)))
#define vec_permute(x, order) ((vec)_mm512_permutexvar_ps((xvec)(order), x))
#define bytes_load_first(from, count) \
    ((bvec)_mm512_maskz_loadu_epi8((UINT64_C(1) << (count)) - 1, from))
#define bytes_to_ints(from, count) \
    ((ivec)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(FIRST_LANES(count), from)))
#define bytes_to_words(bytes, is_signed)                         \
    ((wvec)((is_signed) ? _mm512_cvtepi8_epi16((__m256i)(bytes)) \
                        : _mm512_cvtepu8_epi16((__m256i)(bytes))))

#define words_round(low, high)                                                 \
    ((wvec)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), \
                                    words_round_zipped(low, high)))
#define bf16_widen(shorts) ((vec)((uvec)_mm512_cvtepu16_epi32((__m256i)(shorts)) << 16))
#define f16_widen(shorts) ((vec)_mm512_cvtph_ps((__m256i)(shorts)))

#define shorts_load avx512_shorts_load
SPECIALIZED half_wvec shorts_load(const void *from, int count)
{
    return (half_wvec)(__builtin_constant_p(count) && count == LANES
                           ? _mm256_loadu_si256(from)
                           : _mm256_maskz_loadu_epi16(FIRST_LANES(count), from));
}

#define shorts_store avx512_shorts_store
SPECIALIZED void shorts_store(void *to, half_wvec shorts, int count)
{
    if (__builtin_constant_p(count) && count == LANES)
        _mm256_storeu_si256(to, (__m256i)shorts);
    else
        _mm256_mask_storeu_epi16(to, FIRST_LANES(count), (__m256i)shorts);
}

#define vec_load_quads avx512_load_quads
SPECIALIZED vec vec_load_quads(const float *from, ptrdiff_t stride)
{
    vec value = _mm512_castps128_ps512(_mm_loadu_ps(from));
    value = _mm512_insertf32x4(value, _mm_loadu_ps(from + stride), 1);
    value = _mm512_insertf32x4(value, _mm_loadu_ps(from + 2 * stride), 2);
    return _mm512_insertf32x4(value, _mm_loadu_ps(from + 3 * stride), 3);
}

/* The instruction broadcasts the float itself. */
#define vec_accumulate_from avx512_accumulate_from
SPECIALIZED vec vec_accumulate_from(vec sum, const float *a, vec b)
{
    __asm__("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(b), "m"(*a));
    return sum;
}

#define bytes_store avx512_bytes_store
SPECIALIZED void bytes_store(void *to, bvec value, int first, int count)
{
    if (!__builtin_constant_p(count)) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the masked bytes may lie before the tensor. */
        _mm512_mask_storeu_epi8((void *)((uintptr_t)to - (uintptr_t)first),
                                UINT64_MAX >> (BYTE_LANES - count) << first, (xvec)value);
        return;
    }
    memcpy(to, (const char *)&value + first, (size_t)count);
}

#define dot_bf16 avx512_dot_bf16
SPECIALIZED vec dot_bf16(vec sum, vec x, vec w, bool is_half)
{
    if (is_half)
        __asm__("vdpbf16ps %t2, %t1, %t0" : "+v"(sum) : "v"(x), "v"(w));
    else
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
    return sum;
}

#define dot_bf16_from avx512_dot_bf16_from
SPECIALIZED vec dot_bf16_from(vec sum, const float *x, vec w)
{
    __asm__("vdpbf16ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(w), "m"(*(const char(*)[4])x));
    return sum;
}

#define bf16_narrow avx512_bf16_narrow
SPECIALIZED half_wvec bf16_narrow(vec x)
{
    half_wvec shorts;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(shorts) : "v"(x));
    return shorts;
}

#define bf16_round avx512_bf16_round
SPECIALIZED wvec bf16_round(vec low, vec high)
{
    wvec both;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(low), "v"(high));
    return both;
}

#define words_interleave avx512_words_interleave
SPECIALIZED vec words_interleave(wvec x)
{
    const uvec lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vec)_mm512_permutexvar_epi16((xvec)(lane | (lane + LANES) << 16), (xvec)x);
}
