/* From an int8 product's sums to its output, for the *_vec.c file of each entry. */
#pragma once

#include "../../common/quantization/finish_tile.h"
#include "micro.h"

enum { MOST_SUNK_ROWS = 8 };

/* Calls body(arguments..., vectors) with that as a constant. An unrolled loop would make it one too
 * late, when the compiler has already put the arrays that it sizes in memory. */
#define WITH_VECTORS(channels, body, ...)                     \
    do {                                                      \
        if ((channels) <= LANES)                              \
            body(__VA_ARGS__, 1);                             \
        else if ((channels) <= 2 * LANES || DOT_VECTORS == 2) \
            body(__VA_ARGS__, 2);                             \
        else if ((channels) <= 3 * LANES)                     \
            body(__VA_ARGS__, DOT_VECTORS - 1);               \
        else                                                  \
            body(__VA_ARGS__, DOT_VECTORS);                   \
    } while (0)

SPECIALIZED int32_t sum_of_lanes(ivec sum)
{
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        sum += (ivec)vec_swap_lanes((vec)sum, distance);
    return sum[0];
}

/* Where the sums of one panel go, and what they need on the way. */
struct sink {
    struct terms terms;
    struct destination to;
    bool is_quick;
};

/* What find_terms will read for the panel that starts at channel `first`. */
static inline void prefetch_terms(const struct finish *f, int64_t first)
{
    for (int64_t c = first; c <= first + DOT_VECTORS * VEC_STEP; c += LINE_FLOATS) {
        __builtin_prefetch(f->filter_sums + c);
        if (f->bias)
            __builtin_prefetch((const int32_t *)f->bias + c);
        if (f->filter->quant_count > 1 && f->filter->scales)
            __builtin_prefetch(f->filter->scales + c);
        if (f->filter->quant_count > 1 && f->filter->zero_points)
            __builtin_prefetch(f->filter->zero_points + c);
    }
}

SPECIALIZED void sink_open(struct sink *sink, const struct dots *d, const struct destination *to)
{
    if (d->ahead_bytes)
        prefetch_terms(to->finish, to->channel + d->channels);
    find_terms(&sink->terms, to->finish, to->channel, d->channels);
    sink->to = *to;
    sink->is_quick = can_finish_quickly(to->finish, d->channels);
}

/* Takes sums that are in registers, and that began from terms.start. */
SPECIALIZED void sink_tile(const struct sink *sink, ivec *sums, int64_t first, int rows,
                           int vectors)
{
    const struct terms *t = &sink->terms;
    const struct destination *to = &sink->to;
    int64_t pixels[MOST_SUNK_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        pixels[r] = to->pixel + first + r;
    if (to->row_sums) {
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = (ivec)((uvec)sums[i] - (uvec)t->filter_zero[i % vectors] *
                                                 (uint32_t)to->row_sums[first + i / vectors]);
    }
    if (sink->is_quick && !t->residual.memory) {
        finish_quickly(t, sums, pixels, rows, vectors, false);
    } else if (sink->is_quick) {
        finish_quickly(t, sums, pixels, rows, vectors, true);
    } else if (to->finish->is_real && t->channels == vectors * LANES) {
        finish_as_reals(t, sums, pixels, rows, vectors);
    } else { /* It gets copies, or the compiler would keep the sums in memory all along. */
        ivec spilled[MOST_SUNK_ROWS * DOT_VECTORS];
        int64_t numbers[MOST_SUNK_ROWS];
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            spilled[i] = sums[i];
        UNROLL
        for (int r = 0; r < rows; r++)
            numbers[r] = pixels[r];
        finish_slowly(to->finish, t, spilled, numbers, rows);
    }
}

SPECIALIZED void sink_stored(const struct sink *sink, const ivec *stored, int64_t first, int rows,
                             int vectors)
{
    ivec sums[MOST_SUNK_ROWS * DOT_VECTORS];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = (ivec)((uvec)stored[i] + (uvec)sink->terms.start[i % vectors]);
    sink_tile(sink, sums, first, rows, vectors);
}

/* Takes sums that are in memory, and that began from 0. So many rows go `together` while they last.
 */
SPECIALIZED void sink_rows(const struct sink *sink, const ivec *sums, int64_t first, int64_t rows,
                           int together, int vectors)
{
    int64_t r = 0;
    for (; r + together <= rows; r += together)
        sink_stored(sink, sums + r * vectors, first + r, together, vectors);
    for (; r < rows; r++)
        sink_stored(sink, sums + r * vectors, first + r, 1, vectors);
}
