/* The register tile on Arm's matrix products, for both number types: up to 6 rows by 4 vectors. A
 * step adds two units, and in a panel those of one column lie together. */
#pragma once

#include "../../common/simd/arm/mmla.h"

enum { MMLA_PAIRS = 3, MMLA_ROWS = 2 * MMLA_PAIRS, MMLA_VECTORS = 4 };

struct mmla_tile {
    const char *rows[MMLA_ROWS]; /* The last is repeated, if there are fewer. */
    int count;
    const char *ahead; /* Each step prefetches here, and moves on by `ahead_step`. */
    ptrdiff_t ahead_step;
};

/* Some steps of a sum, from that many bytes into each row. */
struct mmla_run {
    ptrdiff_t at;
    const char *panel;
    int64_t steps;
};

/* The loops run to the largest tile's bounds, or clang would not unroll them. */
SPECIALIZED void mmla_step(ivec sums[][2 * MMLA_VECTORS], const char *const *rows, ptrdiff_t at,
                           const char *panel, int pairs, int vectors, bool is_bf16)
{
    ivec x[MMLA_PAIRS];
    UNROLL
    for (ptrdiff_t p = 0; p < MMLA_PAIRS; p++)
        if (p < pairs)
            x[p] = mmla_load_rows(rows[2 * p] + at, rows[2 * p + 1] + at);
    UNROLL
    for (int c = 0; c < 2 * MMLA_VECTORS; c++) {
        if (c >= 2 * vectors)
            continue;
        if (c &&
            c % 2 == 0) /* Or all the weights are loaded at once, and sums spill to make room. */
            __asm__ volatile("" : "+r"(panel));
        const ivec w = ints_load(panel + c * sizeof(ivec));
        UNROLL
        for (int p = 0; p < MMLA_PAIRS; p++)
            if (p < pairs)
                sums[p][c] =
                    is_bf16 ? mmla_bf16(sums[p][c], x[p], w) : mmla_bytes(sums[p][c], x[p], w);
    }
}

SPECIALIZED void mmla_multiply_pairs(struct mmla_tile *t, struct mmla_run run, int first, ivec *out,
                                     int pairs, int vectors, bool is_bf16)
{
    ivec sums[MMLA_PAIRS][2 * MMLA_VECTORS];
    UNROLL
    for (int i = 0; i < MMLA_PAIRS * 2 * MMLA_VECTORS; i++)
        sums[i % MMLA_PAIRS][i / MMLA_PAIRS] = (ivec){0};
    const char *ahead = t->ahead;
    for (const ptrdiff_t end = run.at + run.steps * MMLA_ROW_BYTES; run.at < end;
         run.at += MMLA_ROW_BYTES, run.panel += 2 * sizeof(ivec) * vectors) {
        mmla_step(sums, t->rows + first, run.at, run.panel, pairs, vectors, is_bf16);
        __builtin_prefetch(ahead, 0, 2);
        ahead += t->ahead_step;
    }
    t->ahead = ahead;
    out += (ptrdiff_t)first * vectors;
    UNROLL
    for (int i = 0; i < MMLA_ROWS * MMLA_VECTORS; i++) {
        const ptrdiff_t r = i / MMLA_VECTORS, v = i % MMLA_VECTORS;
        if (r / 2 < pairs && v < vectors)
            *out++ = mmla_row(sums[r / 2][2 * v], sums[r / 2][2 * v + 1], (int)r % 2);
    }
}

/* Leaves the run's sums as out[row][vector]. A low tile goes a pair of rows at a time. */
SPECIALIZED void mmla_multiply(struct mmla_tile *t, struct mmla_run run, ivec *out, int vectors,
                               bool is_bf16)
{
    if (t->count >= MMLA_ROWS - 1)
        mmla_multiply_pairs(t, run, 0, out, MMLA_PAIRS, vectors, is_bf16);
    else
        for (int first = 0; first < t->count; first += 2)
            mmla_multiply_pairs(t, run, first, out, 1, vectors, is_bf16);
}
