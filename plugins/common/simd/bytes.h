/* The vector layer for u8 and s8. A bvec has as many bytes as four vecs have lanes.
 *
 * x86 unpacks and packs within each 16 bytes, and crossing those costs an instruction more. So
 * where it can, a kernel leaves its four vectors in the order that this gives, here called zipped:
 *
 *     lane 4 g + i of vector j  <->  byte 16 g + 4 j + i
 */
#pragma once

#include "../quantization/byte_form.h"
#include "vec.h"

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
    return bytes_load_first(from, count);
}

/* Gives each lane one byte of each of the four, in the zipped order. */
SPECIALIZED void bytes_interleave(bvec a, bvec b, bvec c, bvec d, ivec lanes[4])
{
    UNROLL
    for (int j = 0; j < 4; j++)
        lanes[j] = (ivec)bytes_zip(bytes_zip(a, b, 1, j / 2), bytes_zip(c, d, 1, j / 2), 2, j % 2);
}

/* Widens u8 to 32 bits, in the zipped order. */
SPECIALIZED void bytes_spread(bvec bytes, ivec lanes[4])
{
    bytes_interleave(bytes, (bvec){0}, (bvec){0}, (bvec){0}, lanes);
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

SPECIALIZED struct rounding rounding_to(struct byte_form form)
{
    return (struct rounding){vec_splat((float)(form.high - form.zero_point)),
                             (wvec){0} + (int16_t)form.zero_point, bytes_splat(form.low),
                             bytes_splat(form.flip)};
}

/* Rounds four zipped vectors to even, adds the zero point and clamps. A NaN gives some byte. */
SPECIALIZED bvec bytes_round(const vec x[4], const struct rounding *r)
{
    return bytes_max(bytes_from_reals(x, r), r->low) ^ r->flip;
}

/* The same for vectors that are in order. */
SPECIALIZED bvec bytes_round_in_order(const vec x[4], const struct rounding *r)
{
    const ivec quad = {QUADS(0, 1, 2, 3)};
    const vec zipped = (vec)bytes_round(x, r);
    return (bvec)(LANES == 4 ? zipped
                             : vec_permute(zipped, quad % (LANES / 4) * 4 + quad / (LANES / 4)));
}
