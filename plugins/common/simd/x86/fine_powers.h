/* Powers of two on AVX-512, where one instruction looks up any of 32 floats. */
#pragma once

#include "../vec.h"

/* 2^(x[i] * scale) is power[i] * rest[i], where the power is that of the nearest multiple of 1/32.
 * That must be from -126 to 128, which gives infinity. */
SPECIALIZED void fine_powers_of_two(vec *power, vec *rest, const vec *x, float scale, int count)
{
    enum { MOST = 4, SHIFT = 23 - 5 };
    /* The bits of 2^(j / 32), less those that j itself will add. */
    static const uvec table[] = {
        {0x3f800000, 0x3f7ecd87, 0x3f7daac3, 0x3f7c980f, 0x3f7b95c2, 0x3f7aa43a, 0x3f79c3d3,
         0x3f78f4f0, 0x3f7837f0, 0x3f778d3a, 0x3f76f532, 0x3f767043, 0x3f75fed7, 0x3f75a15b,
         0x3f75583f, 0x3f7523f6},
        {0x3f7504f3, 0x3f74fbaf, 0x3f7508a4, 0x3f752c4d, 0x3f75672a, 0x3f75b9be, 0x3f76248c,
         0x3f76a81e, 0x3f7744fd, 0x3f77fbb8, 0x3f78ccdf, 0x3f79b907, 0x3f7ac0c7, 0x3f7be4ba,
         0x3f7d257d, 0x3f7e83b3}};
    /* Adding this rounds to a 32nd, and leaves their number in the low bits. */
    const vec rounder = vec_splat(0x1.8p18F);
    vec f[MOST];
    UNROLL
    for (int i = 0; i < count; i++)
        power[i] = vec_fma(x[i], vec_splat(scale), rounder);
    UNROLL
    for (int i = 0; i < count; i++) {
        f[i] = vec_fma(x[i], vec_splat(scale), rounder - power[i]);
        power[i] =
            (vec)(((uvec)power[i] << SHIFT) +
                  (uvec)_mm512_permutex2var_ps((vec)table[0], (__m512i)power[i], (vec)table[1]));
    }
    UNROLL
    for (int i = 0; i < count; i++)
        rest[i] = vec_fma(vec_fma(f[i], vec_splat(0.240226507F), vec_splat(0.693157344F)), f[i],
                          vec_splat(1));
}
