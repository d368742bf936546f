/* Softmax and normalization along rows. A row's passes each wait for the one before, so several
 * rows go abreast. For *_vec.c files. */
#pragma once

#include "vec_math.h"

#include <math.h>

/* Sums are floats on two levels, which stay within 1e-6 up to the longest row. */
enum { SUM_VECTORS = 64, LONGEST_ROW = 1 << 16 };

SPECIALIZED vec keep_first(vec x, int lanes, float others)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    return lanes == LANES ? x : vec_select(lane < lanes, x, vec_splat(others));
}

/* These two leave the result in every lane. */
SPECIALIZED vec lanes_sum(vec x)
{
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        x += vec_swap_lanes(x, distance);
    return x;
}

SPECIALIZED vec lanes_largest(vec x)
{
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        x = vec_at_least(x, vec_swap_lanes(x, distance));
    return x;
}

/* Rows `first` and on, of which the last stands in for any that are missing. */
SPECIALIZED struct abreast rows_from(const float *in, float *out, ptrdiff_t pitch, int64_t first,
                                     int64_t rows)
{
    struct abreast some;
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        some.in[i] = in + min64(first + i, rows - 1) * pitch;
        some.out[i] = out + min64(first + i, rows - 1) * pitch;
    }
    return some;
}

enum row_pass {
    FIND_LARGEST,
    SUM_UP,
    SUM_OFFSETS,     /* Sums x - origin, and the squares of those. */
    SUM_EXPONENTIALS /* Sums exp(x - origin), and stores each. */
};

struct row_sums {
    vec first[ABREAST], second[ABREAST];
};

SPECIALIZED void pass_column(struct row_sums *sums, const struct abreast *rows, const vec *origin,
                             int64_t at, int lanes, enum row_pass pass)
{
    vec x[ABREAST];
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        x[i] = vec_load_some(rows->in[i] + at, lanes);
        x[i] = pass >= SUM_OFFSETS ? x[i] - origin[i] : x[i];
    }
    if (pass == SUM_EXPONENTIALS)
        vec_exponentials(x, 1, ABREAST);
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        if (pass == SUM_EXPONENTIALS)
            vec_store_some(rows->out[i] + at, x[i], lanes);
        x[i] = keep_first(x[i], lanes, pass == FIND_LARGEST ? -INFINITY : 0);
        sums->first[i] =
            pass == FIND_LARGEST ? vec_at_least(sums->first[i], x[i]) : sums->first[i] + x[i];
        sums->second[i] =
            pass == SUM_OFFSETS ? vec_fma(x[i], x[i], sums->second[i]) : sums->second[i];
    }
}

SPECIALIZED struct row_sums pass_rows(const struct abreast *rows, int64_t length, const vec *origin,
                                      enum row_pass pass)
{
    const int rest = (int)(length % LANES);
    const vec start = vec_splat(pass == FIND_LARGEST ? -INFINITY : 0);
    struct row_sums total = {{start, start, start, start}, {{0}}};
    for (int64_t at = 0; at < length - rest;) {
        struct row_sums part = {{{0}}, {{0}}};
        for (const int64_t end = min64(length - rest, at + SUM_VECTORS * VEC_STEP); at < end;
             at += LANES)
            pass_column(pass == FIND_LARGEST ? &total : &part, rows, origin, at, LANES, pass);
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            total.first[i] += part.first[i];
            total.second[i] += part.second[i];
        }
    }
    if (rest)
        pass_column(&total, rows, origin, length - rest, rest, pass);
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        total.first[i] =
            pass == FIND_LARGEST ? lanes_largest(total.first[i]) : lanes_sum(total.first[i]);
        total.second[i] = lanes_sum(total.second[i]);
    }
    return total;
}

/* Writes softmax's numerators, and gives its denominators. */
SPECIALIZED struct row_sums exponentiate_rows(const struct abreast *rows, int64_t length)
{
    const struct row_sums largest = pass_rows(rows, length, NULL, FIND_LARGEST);
    return pass_rows(rows, length, largest.first, SUM_EXPONENTIALS);
}
