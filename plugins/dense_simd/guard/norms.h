/* The two norms of an input that survey.h's bound takes, and helpers for powers of two. Only
 * *_vec.c files include this. */
#pragma once

#include "../../common/simd/row_math.h"
#include "survey.h"

#include <float.h>

enum { EXPONENT_BITS = 0x7f800000, ONE_BITS = 0x3f800000, LARGEST_POWER_BITS = 0x7e800000 };

/* The largest power of two that is at most x, or 0 below the normal floats. */
SPECIALIZED vec power_below(vec x)
{
    return vec_at_most((vec)((ivec)x & EXPONENT_BITS), (vec)((ivec){0} + LARGEST_POWER_BITS));
}

/* One over a power of two, exactly. For 0 it gives 0. */
SPECIALIZED vec inverse_of(vec power)
{
    return (vec)((2 * ONE_BITS - (ivec)power) & (power != 0));
}

/* Lane i of each group of four gets the total of x[i]. */
SPECIALIZED vec totals_of_four(const vec *x)
{
    vec halves[2];
    UNROLL
    for (ptrdiff_t i = 0; i < 2; i++)
        halves[i] = SHUFFLE_QUADS(x[2 * i], x[2 * i + 1], 0, LANES, 1, LANES + 1) +
                    SHUFFLE_QUADS(x[2 * i], x[2 * i + 1], 2, LANES + 2, 3, LANES + 3);
    vec all = SHUFFLE_QUADS(halves[0], halves[1], 0, 1, LANES, LANES + 1) +
              SHUFFLE_QUADS(halves[0], halves[1], 2, 3, LANES + 2, LANES + 3);
    UNROLL
    for (int distance = 4; distance < LANES; distance *= 2)
        all += vec_swap_lanes(all, distance);
    return all;
}

/* The norms of four rows, in the lanes where totals_of_four puts them. */
struct norms {
    vec sums;    /* At most the 1-norm. */
    vec squares; /* At least the 2-norm squared, and 0 only if the row is. */
};

SPECIALIZED void add_to_norms(const float *const *rows, const float *sizes, int64_t at, int lanes,
                              vec *sums, vec *squares)
{
    const vec size = vec_load_some(sizes + at, lanes);
    UNROLL
    for (int i = 0; i < 4; i++) {
        const vec x = vec_abs(vec_load_some(rows[i] + at, lanes)) * size;
        sums[i] += x;
        squares[i] = vec_fma(x, x, squares[i]);
    }
}

/* The squares start from a floor, which stands for those that underflow and keeps the sums from
 * being denormal, which is slow. A NaN or an infinity in a row gets into its squares. */
SPECIALIZED struct norms norms_of_four(const float *const *rows, const float *sizes, int64_t length)
{
    const vec floor = vec_splat(0x1p-116F);
    vec sums[4] = {0}, squares[4] = {floor, floor, floor, floor};
    const int rest = (int)(length % LANES);
    for (int64_t at = 0; at < length - rest; at += LANES)
        add_to_norms(rows, sizes, at, LANES, sums, squares);
    if (rest)
        add_to_norms(rows, sizes, length - rest, rest, sums, squares);
    const vec all_sums = totals_of_four(sums), all_squares = totals_of_four(squares);
    const ivec is_zero = (all_sums == 0) & (all_squares == floor * LANES);
    return (struct norms){all_sums, (vec)((ivec)all_squares & ~is_zero)};
}

/* A row of zeros passes any bound, and one that is not finite none. */
SPECIALIZED vec spreads_of(struct norms n)
{
    const ivec is_usable = (n.squares <= MOST_INPUT_NORM * MOST_INPUT_NORM) & (n.sums > 0);
    return vec_select(n.squares == 0, vec_splat(FLT_MAX),
                      (vec)((ivec)(n.sums * n.sums / n.squares) & is_usable));
}
