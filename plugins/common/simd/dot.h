/* The one primitive of the int8 kernels: each 32-bit lane of a sum gains the dot product of the
 * same lane, a "unit", of two operands. Every variant is exact.
 *
 *     build                   a unit holds     instructions
 *     avx512_vnni, avx2_vnni  4 u8, by 4 s8    vpdpbusd
 *     neon_dot                4 s8, by 4 s8    sdot
 *     avx2_narrow             4 u8, by 4 s8    vpmaddubsw, vpmaddwd and vpaddd
 *     avx512, avx2, baseline  2 s16, by 2 s16  vpmaddwd and vpaddd
 *     neon                    2 s16, by 2 s16  smlal twice
 *
 * DOT_BYTES selects the first three rows, and with VEC_GENERIC_LANES plain C stands in for their
 * instructions, so that any machine can test them. vpmaddubsw saturates at 16 bits, so DOT_NARROW
 * is only for weights from -64 to 64, which is what a quantizer's "reduced range" gives. */
#ifndef COMMON_DOT_H
#define COMMON_DOT_H

#include "bytes.h"

#if defined(DOT_BYTES) && defined(VEC_NEON)
#define DOT_NAME VEC_NAME "_dot"
enum { DOT_DEPTH = 4, DOT_OFFSET = 128 }; /* The first operand is a u8 less the offset. */
#elif defined(DOT_NARROW)
#define DOT_NAME VEC_NAME "_narrow"
enum { DOT_DEPTH = 4, DOT_OFFSET = 0 };
#elif defined(DOT_BYTES)
#define DOT_NAME VEC_NAME "_vnni"
enum { DOT_DEPTH = 4, DOT_OFFSET = 0 };
#else
#define DOT_NAME VEC_NAME
enum { DOT_DEPTH = 2, DOT_OFFSET = 0 };
#endif

/* With the intrinsics GCC 12 copies each sum before and after, which loses over half the speed. */
#if defined(VEC_AVX512)
#define VNNI(name, sum, a, b) __asm__(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#else
#define VNNI(name, sum, a, b) __asm__("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#endif

#if defined(X86) && (!defined(DOT_BYTES) || defined(DOT_NARROW))
#define DOT_ADDS_APART
#endif

/* Sums wrap. In C the compiler would regroup the additions, and spill sums to hold the products. */
SPECIALIZED ivec add_product(ivec sum, ivec product)
{
#if defined(VEC_AVX2) || defined(VEC_AVX512)
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sum) : "v"(product));
#else
    sum = (ivec)((uvec)sum + (uvec)product);
    KEEP_ORDER(sum);
#endif
    return sum;
}

/* Of units of two s16. */
SPECIALIZED ivec word_products(ivec a, ivec b)
{
#if defined(X86)
    return (ivec)X86_INT(madd_epi16)((xvec)a, (xvec)b);
#else
    const ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    return (ivec)((uvec)low + (uvec)((a >> 16) * (b >> 16)));
#endif
}

/* Units of two s16, in any build. */
SPECIALIZED ivec dot_words(ivec sum, ivec a, ivec b)
{
#if defined(X86) && !defined(DOT_ADDS_APART)
    VNNI("vpdpwssd", sum, a, b);
#elif defined(VEC_NEON)
    sum = vmlal_s16(sum, vmovn_s32(a), vmovn_s32(b));
    sum = vmlal_s16(sum, vshrn_n_s32(a, 16), vshrn_n_s32(b, 16));
#else
    sum = add_product(sum, word_products(a, b));
#endif
    return sum;
}

/* Units of DOT_DEPTH. */
SPECIALIZED ivec dot(ivec sum, ivec input, ivec weights)
{
#if !defined(DOT_BYTES)
    sum = dot_words(sum, input, weights);
#elif defined(VEC_GENERIC_LANES)
    for (int bit = 0; bit < 32; bit += 8)
        sum = add_product(sum,
                          (input >> bit & UINT8_MAX) * ((ivec)((uvec)weights << (24 - bit)) >> 24));
#elif defined(DOT_NARROW)
    static const wvec ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    ivec pairs = (ivec)_mm256_maddubs_epi16((xvec)input, (xvec)weights);
    __asm__("vpmaddwd %1, %0, %0" : "+x"(pairs) : "m"(ones)); /* No register is free for them. */
    sum = add_product(sum, pairs);
#elif defined(VEC_NEON)
    sum = vdotq_s32(sum, (int8x16_t)input, (int8x16_t)weights);
#else
    VNNI("vpdpbusd", sum, input, weights);
#endif
    return sum;
}

/* One input by `count` vectors of weights. Where the addition is an instruction of its own, two
 * multiplications go before their two additions, which is 4% faster on a Zen 3. */
SPECIALIZED void dot_row(ivec *sums, ivec input, const ivec *weights, int count, bool words)
{
    int twos = 0;
#if defined(DOT_ADDS_APART)
    twos = words || DOT_DEPTH == 2 ? count / 2 * 2 : 0;
    UNROLL
    for (int v = 0; v < twos; v += 2) {
        ivec first = word_products(input, weights[v]);
        KEEP_ORDER(first);
        ivec second = word_products(input, weights[v + 1]);
        KEEP_ORDER(second);
        sums[v] = add_product(sums[v], first);
        sums[v + 1] = add_product(sums[v + 1], second);
    }
#endif
    UNROLL
    for (int v = twos; v < count; v++)
        sums[v] = words ? dot_words(sums[v], input, weights[v]) : dot(sums[v], input, weights[v]);
}

/* Straight from memory, where x86 needs no vector port for it. */
SPECIALIZED ivec unit_splat(const char *from)
{
#if defined(VEC_AVX2) || defined(VEC_AVX512)
    ivec units;
    __asm__ volatile("vpbroadcastd %1, %0" : "=v"(units) : "m"(*(const char(*)[4])from));
    return units;
#else
    int32_t unit = 0;
    memcpy(&unit, from, sizeof unit);
    return (ivec){0} + unit;
#endif
}

#endif
