/* What x86's instruction sets have in common. Each one's header first defines X86_INT, which puts
 * the prefix of its width on an intrinsic's name, and `xvec`, the intrinsics' vector of integers.
 */
#pragma once

#include "../generic/primitives.h"
#include "sizes.h"

#define X86(operation) X86_INT(operation##_ps)
#define KEEP_ORDER(vector) __asm__ volatile("" : "+v"(vector))

#define vec_sqrt(x) ((vec)X86(sqrt)(x))
#if LANES < 16
#define vec_true_lanes(mask) ((unsigned)X86(movemask)((vec)(mask)))
#endif
#define bytes_max(a, b) ((bvec)X86_INT(max_epu8)((xvec)(a), (xvec)(b)))
#define word_products(a, b) ((ivec)X86_INT(madd_epi16)((xvec)(a), (xvec)(b)))

/* If either operand is NaN, these instructions give the second. */
#define vec_at_least x86_at_least
SPECIALIZED vec vec_at_least(vec x, vec low)
{
    return X86(max)(low, x);
}

#define vec_at_most x86_at_most
SPECIALIZED vec vec_at_most(vec x, vec high)
{
    return X86(min)(high, x);
}

#define bytes_zip x86_bytes_zip
SPECIALIZED bvec bytes_zip(bvec a, bvec b, int width, bool high)
{
    const xvec x = (xvec)a, y = (xvec)b;
    if (width == 1)
        return (bvec)(high ? X86_INT(unpackhi_epi8)(x, y) : X86_INT(unpacklo_epi8)(x, y));
    return (bvec)(high ? X86_INT(unpackhi_epi16)(x, y) : X86_INT(unpacklo_epi16)(x, y));
}

#define bytes_from_reals x86_bytes_from_reals
SPECIALIZED bvec bytes_from_reals(const vec x[4], const struct rounding *r)
{
    ivec whole[4];
    UNROLL
    for (int j = 0; j < 4; j++)
        whole[j] = (ivec)X86_INT(cvtps_epi32)(X86(min)(x[j], r->high));
    const xvec zero_point = (xvec)r->zero_point;
    return (bvec)X86_INT(packus_epi16)(
        X86_INT(adds_epi16)(X86_INT(packs_epi32)((xvec)whole[0], (xvec)whole[1]), zero_point),
        X86_INT(adds_epi16)(X86_INT(packs_epi32)((xvec)whole[2], (xvec)whole[3]), zero_point));
}

#if LANES > 4
/* ---- AVX2 and AVX-512 ---- */

/* Products of u8 and s8, added in twos. They saturate at 16 bits. */
#define byte_products(a, b) ((wvec)X86_INT(maddubs_epi16)((xvec)(a), (xvec)(b)))
#define words_abs(x) ((wvec)X86_INT(abs_epi16)((xvec)(x)))

/* Each 16 bytes have four of `low`, and then four of `high`. */
SPECIALIZED xvec words_round_zipped(vec low, vec high)
{
    return X86_INT(packs_epi32)(X86_INT(cvtps_epi32)(low), X86_INT(cvtps_epi32)(high));
}

#define vec_fma(a, b, c) ((vec)X86(fmadd)(a, b, c))

/* Left to choose among the three forms of FMA, GCC shuffles a tile's sums between registers and
 * loads operands several times over. */
#define vec_accumulate x86_accumulate
SPECIALIZED vec vec_accumulate(vec sum, vec a, vec b)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#define vec_repeat x86_repeat
SPECIALIZED vec vec_repeat(const float *from, int count)
{
    vec x;
    if (count == 2)
        __asm__("vbroadcastsd %1, %0" : "=v"(x) : "m"(*(const float(*)[2])from));
    else if (LANES == 8)
        __asm__("vbroadcastf128 %1, %0" : "=x"(x) : "m"(*(const float(*)[4])from));
    else
        __asm__("vbroadcastf32x4 %1, %0" : "=v"(x) : "m"(*(const float(*)[4])from));
    return x;
}

#define add_product x86_add_product
SPECIALIZED ivec add_product(ivec sum, ivec product)
{
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(product));
    return sum;
}

/* A broadcast straight from memory needs no vector port. */
#define unit_splat x86_unit_splat
SPECIALIZED ivec unit_splat(const char *from)
{
    ivec units;
    __asm__ volatile("vpbroadcastd %1, %0" : "=v"(units) : "m"(*(const char(*)[4])from));
    return units;
}
#endif

#if defined(DOT_BYTES) && !defined(DOT_REDUCED_RANGE)
/* ---- VNNI. With its intrinsics GCC 12 copies each sum twice, and loses half the speed. ---- */

#define DOT_BYTES_NAME VEC_NAME "_vnni"

#define dot_words vnni_dot_words
SPECIALIZED ivec dot_words(ivec sum, ivec a, ivec b)
{
    VNNI("vpdpwssd", sum, a, b);
    return sum;
}

#define dot_bytes vnni_dot_bytes
SPECIALIZED ivec dot_bytes(ivec sum, ivec input, ivec weights)
{
    VNNI("vpdpbusd", sum, input, weights);
    return sum;
}
#else
#define DOT_ADDS_APART /* A product and its addition are separate instructions. */
#endif
