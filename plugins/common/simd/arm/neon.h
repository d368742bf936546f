/* NEON, which every 64-bit Arm processor has, and its dot product of bytes. */
#pragma once

#include <arm_neon.h>

#define VEC_NEON
#define LANES 4
#define VEC_NAME "neon"

#include "../generic/primitives.h"

/* x86/sizes.h explains these. Each operand of a product of words takes two registers, which costs
 * the int8 tile a row. The blocks are AVX2's, as no Arm processor has been timed. */
#define VEC_REGISTERS 32
enum { TILE_ROWS = 6, TILE_VECTORS = 4, WIDEST_TILE = 4, STRIP_REGISTERS = 31, TAP_SUMS = 12 };
enum { DOT_ROWS = 5, DOT_VECTORS = 4, PAIRED_ROWS = 8, PAIRS = 1, PAIRED_WORDS = 0 };
enum { L1_KB = 32, L2_KB = 512 };
enum { STRIP_EIGHTHS = 4, WEIGHTS_EIGHTHS = 3, BLOCK_EIGHTHS = 2, INPUT_EIGHTHS = 4 };

#define vec_fma(a, b, c) ((vec)vfmaq_f32(c, a, b))
#define vec_at_least(x, low) ((vec)vmaxq_f32(low, x))
#define vec_at_most(x, high) ((vec)vminq_f32(high, x))
#define vec_sqrt(x) ((vec)vsqrtq_f32(x))
#define vec_true_lanes(mask) vaddvq_u32((uint32x4_t)((mask) & (ivec){1, 2, 4, 8}))
#define vec_permute(x, order) \
    ((vec)vqtbl1q_u8((uint8x16_t)(x), (uint8x16_t)(0x04040404 * (order) + 0x03020100)))
#define bytes_max(a, b) ((bvec)vmaxq_u8(a, b))

#define f16_widen(shorts) ((vec)vcvt_f32_f16((float16x4_t)(shorts)))

#define bytes_zip neon_bytes_zip
SPECIALIZED bvec bytes_zip(bvec a, bvec b, int width, bool high)
{
    const uint16x8_t x = (uint16x8_t)a, y = (uint16x8_t)b;
    if (width == 1)
        return high ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
    return (bvec)(high ? vzip2q_u16(x, y) : vzip1q_u16(x, y));
}

#define bytes_from_reals neon_bytes_from_reals
SPECIALIZED bvec bytes_from_reals(const vec x[4], const struct rounding *r)
{
    ivec whole[4];
    UNROLL
    for (int j = 0; j < 4; j++)
        whole[j] = vcvtnq_s32_f32(vminq_f32(x[j], r->high));
    return vqmovun_high_s16(
        vqmovun_s16(vqaddq_s16(vqmovn_high_s32(vqmovn_s32(whole[0]), whole[1]), r->zero_point)),
        vqaddq_s16(vqmovn_high_s32(vqmovn_s32(whole[2]), whole[3]), r->zero_point));
}

#define dot_words neon_dot_words
SPECIALIZED ivec dot_words(ivec sum, ivec a, ivec b)
{
    sum = vmlal_s16(sum, vmovn_s32(a), vmovn_s32(b));
    return vmlal_s16(sum, vshrn_n_s32(a, 16), vshrn_n_s32(b, 16));
}

#ifdef DOT_BYTES
#define DOT_BYTES_NAME "neon_dot"
#define DOT_OFFSET 128 /* Both operands of sdot are s8. */
#define dot_bytes(sum, input, weights) \
    ((ivec)vdotq_s32(sum, (int8x16_t)(input), (int8x16_t)(weights)))
#endif
