/* Arm's products of small matrices. An operand of 16 bytes has two rows, or two columns, of 8 bytes
 * each. A product does twice the work of a dot product, and adds to four sums:
 *
 *     row 0 by column 0, row 0 by column 1, row 1 by column 0, row 1 by column 1
 *
 * Other processors get them in plain C, for the tests. There, as in SVE, a wider vector has more
 * columns, and the same two rows in each 16 bytes. */
#pragma once

#include "../bytes.h"

enum { MMLA_ROW_BYTES = 8, MMLA_BYTES = 2 * MMLA_ROW_BYTES };

#ifdef VEC_NEON
#define MMLA_NAME(extension) "neon_" extension

/* Older compilers and assemblers do not know these instructions, so they are given by their codes.
 * The symbols turn a register's name into its number. */
__asm__(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,"
        "30,31\n.set .Lnumber_q\\n, \\n\n.endr");
#define MMLA(code, sums, x, w)                                                                     \
    __asm__ volatile(".inst " #code " | .Lnumber_%q0 | (.Lnumber_%q1 << 5) | (.Lnumber_%q2 << 16)" \
                     : "+w"(sums)                                                                  \
                     : "w"(x), "w"(w))

/* usmmla: rows of eight u8, by columns of eight s8. Sums wrap. */
SPECIALIZED ivec mmla_bytes(ivec sums, ivec x, ivec w)
{
    MMLA(0x4e80ac00, sums, x, w);
    return sums;
}

/* bfmmla: four bf16 by four. It rounds each addition to odd, and takes denormals for 0. */
SPECIALIZED ivec mmla_bf16(ivec sums, ivec x, ivec w)
{
    MMLA(0x6e40ec00, sums, x, w);
    return sums;
}

/* bfdot, which comes with it, is generic/primitives.h's dot_bf16. */
SPECIALIZED vec mmla_dot_bf16(vec sum, vec x, vec w)
{
    MMLA(0x6e40fc00, sum, x, w);
    return sum;
}

/* bfcvtn and bfcvtn2 would keep denormals. */
#define bf16_round mmla_bf16_round
SPECIALIZED wvec bf16_round(vec low, vec high)
{
    const vec least = vec_splat(0x1p-126F);
    wvec both;
    __asm__(".inst 0x0ea16800 | .Lnumber_%q0 | (.Lnumber_%q1 << 5)\n"
            ".inst 0x4ea16800 | .Lnumber_%q0 | (.Lnumber_%q2 << 5)"
            : "=&w"(both)
            : "w"((uvec)low & ~vcaltq_f32(low, least)), "w"((uvec)high & ~vcaltq_f32(high, least)));
    return both;
}

#define words_interleave mmla_words_interleave
SPECIALIZED vec words_interleave(wvec x)
{
    return (vec)vzip1q_s16(x, vextq_s16(x, x, LANES));
}

SPECIALIZED ivec mmla_load_rows(const char *first, const char *second)
{
    return (ivec)vcombine_u8(vld1_u8((const uint8_t *)first), vld1_u8((const uint8_t *)second));
}

/* One of the two rows, from the sums of neighbouring columns. */
SPECIALIZED ivec mmla_row(ivec left, ivec right, int row)
{
    const int64x2_t a = (int64x2_t)left, b = (int64x2_t)right;
    return (ivec)(row ? vzip2q_s64(a, b) : vzip1q_s64(a, b));
}
#else
#include "../generic/mmla.h"
#endif
