/* AVX2 with FMA, and AVX-VNNI. Its masked store goes unused, as on AMD's processors that is slower
 * than storing lane by lane. */
#pragma once

#include <immintrin.h>

#define VEC_AVX2
#define LANES 8
#define VEC_NAME "avx2"
#define X86_INT(operation) _mm256_##operation
#define VNNI(name, sum, a, b) __asm__("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
typedef __m256i xvec;

#include "shared.h"

#define vec_load_first(from, count) \
    ((vec)_mm256_maskload_ps(from, (xvec)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int)(count))))
#define vec_permute(x, order) ((vec)_mm256_permutevar8x32_ps(x, (xvec)(order)))
#define bytes_to_words(bytes, is_signed)                         \
    ((wvec)((is_signed) ? _mm256_cvtepi8_epi16((__m128i)(bytes)) \
                        : _mm256_cvtepu8_epi16((__m128i)(bytes))))

#define words_round(low, high) ((wvec)_mm256_permute4x64_epi64(words_round_zipped(low, high), 0xd8))
#define bf16_widen(shorts) ((vec)((uvec)_mm256_cvtepu16_epi32((__m128i)(shorts)) << 16))

/* It needs OPD_CPU_F16C. */
#define f16_widen avx2_f16_widen
SPECIALIZED vec f16_widen(half_wvec shorts)
{
    vec x;
    __asm__("vcvtph2ps %1, %0" : "=x"(x) : "xm"(shorts));
    return x;
}

#define vec_load_quads avx2_load_quads
SPECIALIZED vec vec_load_quads(const float *from, ptrdiff_t stride)
{
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)),
                                _mm_loadu_ps(from + stride), 1);
}

SPECIALIZED bvec avx2_bytes_load_first(const void *from, int count)
{
    if (count % 4 == 0)
        return (bvec)vec_load_first(from, count / 4);
    return bytes_load_first(from, count);
}
#define bytes_load_first avx2_bytes_load_first

#define bytes_to_ints avx2_bytes_to_ints
SPECIALIZED ivec bytes_to_ints(const uint8_t *from, int count)
{
    __m128i bytes = _mm_setzero_si128();
    if (count == LANES)
        bytes = _mm_loadl_epi64((const __m128i *)from);
    else
        memcpy(&bytes, from, (size_t)count);
    return (ivec)_mm256_cvtepu8_epi32(bytes);
}

/* In C the compiler would load the words once for all of a tile's rows, and no register is free. */
#define add_words_from avx2_add_words_from
SPECIALIZED ivec add_words_from(ivec x, const char *memory)
{
    ivec sum;
    __asm__ volatile("vpaddw %2, %1, %0"
                     : "=x"(sum)
                     : "x"(x), "m"(*(const char(*)[sizeof sum])memory));
    return sum;
}

#ifdef DOT_REDUCED_RANGE
#define DOT_BYTES_NAME "avx2_reduced"

#define dot_bytes reduced_dot_bytes
SPECIALIZED ivec dot_bytes(ivec sum, ivec input, ivec weights)
{
    static const wvec ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    ivec halves = (ivec)_mm256_maddubs_epi16((xvec)input, (xvec)weights);
    __asm__("vpmaddwd %1, %0, %0" : "+x"(halves) : "m"(ones)); /* No register is free for them. */
    return add_product(sum, halves);
}
#endif
