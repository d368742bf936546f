/* The one primitive of the int8 kernels: each 32-bit lane of a sum gains the dot product of the
 * same lane, a "unit", of two operands. Every variant is exact.
 *
 *     build                   a unit holds     instructions
 *     avx512_vnni, avx2_vnni  4 u8, by 4 s8    vpdpbusd
 *     neon_dot                4 s8, by 4 s8    sdot
 *     avx2_reduced            4 u8, by 4 s8    vpmaddubsw, vpmaddwd and vpaddd
 *     avx512, avx2, baseline  2 s16, by 2 s16  vpmaddwd and vpaddd
 *     neon                    2 s16, by 2 s16  smlal twice
 *
 * DOT_BYTES selects the first three rows, and with VEC_GENERIC_LANES plain C stands in for their
 * instructions, so that any machine can test them. vpmaddubsw saturates at 16 bits, so
 * DOT_REDUCED_RANGE is only for weights from -64 to 64, as a quantizer's "reduced range" gives. */
#pragma once

#include "bytes.h"

#ifdef DOT_BYTES
#define DOT_NAME DOT_BYTES_NAME
enum { DOT_DEPTH = 4 };
#else
#define DOT_NAME VEC_NAME
enum { DOT_DEPTH = 2 };
#endif

#ifndef DOT_OFFSET
#define DOT_OFFSET 0 /* The first operand is the input as u8, less this. */
#endif

#ifndef add_product
/* Sums wrap. Unless it is stopped, the compiler regroups the additions, and spills sums to hold the
 * products. */
SPECIALIZED ivec add_product(ivec sum, ivec product)
{
    sum = (ivec)((uvec)sum + (uvec)product);
    KEEP_ORDER(sum);
    return sum;
}
#endif

#ifndef dot_words
/* The primitive on units of two s16, which every build has. */
#define dot_words(sum, a, b) add_product(sum, word_products(a, b))
#endif

#ifndef add_words_from
/* Adds a vector of s16 from memory to another. */
#define add_words_from(x, memory) ((ivec)((wvec)(x) + (wvec)ints_load(memory)))
#endif

/* The primitive on units of DOT_DEPTH. */
SPECIALIZED ivec dot(ivec sum, ivec input, ivec weights)
{
    return DOT_DEPTH == 4 ? dot_bytes(sum, input, weights) : dot_words(sum, input, weights);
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
