/* A format's four ways to make units of bf16, for the *_vec.c file of each. */
#pragma once

#include "../../common/simd/bytes.h"
#include "../../common/simd/stored.h"
#include "../product/format.h"

/* What a row has left, up to a vector. */
SPECIALIZED vec load_rest(const float *from, int64_t left)
{
    return left > 0 ? vec_load_first(from, (int)min64(left, LANES)) : (vec){0};
}

static void copy_along(struct rows rows, float *to, ptrdiff_t pitch)
{
    const int64_t rest = rows.length % WORD_LANES, whole = rows.length - rest;
    for (int64_t r = 0; r < rows.count; r++, to += pitch) {
        const float *row = element_at(rows.from, rows.at[r], true);
        for (int64_t unit = 0; unit < whole / 2; unit += LANES) {
            ints_store(to + unit, ints_load(row + unit));
            FORGET_ORIGIN(unit); /* Or it becomes a call of memcpy, for a vector or two. */
        }
        if (rest)
            vec_store(to + whole / 2, (vec)bytes_load_first(row + whole / 2, 2 * (int)rest));
    }
}

static void round_along(struct rows rows, float *to, ptrdiff_t pitch)
{
    const int64_t whole = rows.length / (2 * VEC_STEP) * 2 * VEC_STEP, rest = rows.length - whole;
    for (int64_t r = 0; r < rows.count; r++, to += pitch) {
        const float *row = rows.from + rows.at[r];
        for (int64_t c = 0; c < whole; c += 2 * VEC_STEP)
            vec_store(to + c / 2, (vec)bf16_round(vec_load(row + c), vec_load(row + c + LANES)));
        if (rest)
            vec_store(to + whole / 2,
                      (vec)bf16_round(load_rest(row + whole, rest),
                                      load_rest(row + whole + LANES, rest - LANES)));
    }
}

SPECIALIZED vec load_column(const struct rows *rows, int64_t r, int64_t c)
{
    if (r == rows->count || rows->at[r] == ZERO_ROW)
        return (vec){0};
    return vec_load_some(rows->from + rows->at[r] + c, (int)min64(LANES, rows->length - c));
}

static void round_across(struct rows rows, float *to, ptrdiff_t pitch)
{
    for (int64_t r = 0; r < rows.count; r += 2, to += pitch) {
        int64_t c = 0;
        if (r + 1 < rows.count && rows.at[r] != ZERO_ROW && rows.at[r + 1] != ZERO_ROW)
            for (const float *even = rows.from + rows.at[r], *odd = rows.from + rows.at[r + 1];
                 c + LANES <= rows.length; c += LANES)
                vec_store(to + c,
                          words_interleave(bf16_round(vec_load(even + c), vec_load(odd + c))));
        for (; c < rows.length; c += LANES)
            vec_store(to + c, words_interleave(bf16_round(load_column(&rows, r, c),
                                                          load_column(&rows, r + 1, c))));
    }
}

SPECIALIZED uvec load_halves(const struct rows *rows, int64_t r, int64_t c, int lanes)
{
    if (r == rows->count || rows->at[r] == ZERO_ROW)
        return (uvec){0};
    return (uvec)bf16_widen(shorts_load(element_at(rows->from, rows->at[r] + c, true), lanes));
}

static void copy_across(struct rows rows, float *to, ptrdiff_t pitch)
{
    const int rest = (int)(rows.length % LANES);
    for (int64_t r = 0; r < rows.count; r += 2, to += pitch) {
        int64_t c = 0;
        if (r + 1 < rows.count && rows.at[r] != ZERO_ROW && rows.at[r + 1] != ZERO_ROW)
            for (const void *even = element_at(rows.from, rows.at[r], true),
                            *odd = element_at(rows.from, rows.at[r + 1], true);
                 c + LANES <= rows.length; c += LANES)
                vec_store(to + c, (vec)((uvec)stored_load(even, c, LANES, true) >> 16 |
                                        (uvec)stored_load(odd, c, LANES, true)));
        for (; c < rows.length - rest; c += LANES)
            vec_store(to + c, (vec)(load_halves(&rows, r, c, LANES) >> 16 |
                                    load_halves(&rows, r + 1, c, LANES)));
        if (rest)
            vec_store(to + c, (vec)(load_halves(&rows, r, c, rest) >> 16 |
                                    load_halves(&rows, r + 1, c, rest)));
    }
}
