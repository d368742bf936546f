/* Sums in 16-bit integers that run across rows, as a filter gradient's run over pixels.
 *
 * Each column of both operands is scaled to one norm, and rounded up or down by chance, in
 * proportion. Errors then cancel whatever the data, and a sum's deviates by at most NORM / sqrt(2).
 *
 * Both operands are new at each call, so the guard looks at the sum itself. The magnitudes of its
 * terms add up to at least any value that it passes through. A tile notes its running sums at
 * several points, and a result is trusted if one of them was large. Where the terms are typical,
 * all but one in ten thousand are. */
#include "tile.h"

#include <math.h>

#define NORM 32600.0F
enum { BAND = LINE_FLOATS, ROWS_AT_ONCE = 2 * ACROSS_STEP, CHECKPOINTS = 8 };
enum { TRUSTED = 7000000 }; /* Six deviations are 2e-2 of this. */

/* A band's head. A scale is 0 for a column of zeros, and NaN for one that cannot be scaled. */
enum { SCALES = 0, FACTORS = BAND };

SPECIALIZED ptrdiff_t column_at(int64_t column, int64_t units)
{
    return column / BAND * BAND * (ACROSS_HEAD + units) + column % BAND;
}

/* ---- Staging. It goes along a few rows at a time, as they lie in memory. ---- */

SPECIALIZED vec load_from(struct rows rows, int64_t r, int64_t column, int lanes)
{
    return rows.at[r] == ZERO_ROW ? (vec){0}
                                  : vec_load_some(rows.from + rows.at[r] + column, lanes);
}

/* For now, the head has each column's sum of squares, and all the bits that its values have. */
SPECIALIZED void measure(struct rows rows, int64_t first, int64_t column, int lanes, float *head)
{
    vec squares[2] = {first ? vec_load(head + SCALES) : (vec){0}};
    ivec bits = first ? ints_load(head + FACTORS) : (ivec){0};
    UNROLL
    for (int i = 0; i < ROWS_AT_ONCE; i++) {
        const vec x = load_from(rows, first + i, column, lanes);
        squares[i % 2] = vec_fma(x, x, squares[i % 2]);
        bits |= (ivec)x;
    }
    vec_store(head + SCALES, squares[0] + squares[1]);
    ints_store(head + FACTORS, bits);
}

/* Within these limits, no square that matters underflows, and nor does a product of two scales. */
SPECIALIZED void choose_scales(float *head)
{
    const vec squares = vec_load(head + SCALES), norms = vec_sqrt(squares);
    const ivec fits = (squares > 0x1p-90F) & (squares < 0x1p100F);
    const ivec is_zero = (ints_load(head + FACTORS) & INT32_MAX) == 0;
    vec_store(head + SCALES, vec_select(fits | is_zero, norms / NORM, vec_splat(NAN)));
    vec_store(head + FACTORS, vec_select(fits, NORM / norms, (vec){0}));
}

SPECIALIZED void round_some(struct rows rows, int64_t first, int64_t column, int lanes,
                            const float *dithers, float *head)
{
    const vec factors = vec_load(head + FACTORS);
    const vec shift = vec_splat(0x1.8p23F); /* It leaves the whole number in the lowest bits. */
    float *to = head + (ACROSS_HEAD + first / 2) * BAND;
    UNROLL
    for (int i = 0; i < ROWS_AT_ONCE; i += 2, to += BAND) {
        uvec words[2];
        UNROLL
        for (int j = 0; j < 2; j++)
            words[j] = (uvec)(vec_fma(load_from(rows, first + i + j, column, lanes), factors,
                                      vec_splat(dithers[i + j])) +
                              shift);
        ints_store(to, (ivec)((words[0] & UINT16_MAX) | words[1] << 16));
    }
}

void ISA_SYMBOL(stage_across_int16)(struct rows rows, bool is_b, float *to)
{
    /* Multiples of the golden ratio, and of the root of 2, are evenly spread and unrelated. */
    const uint32_t turn = is_b ? 0x6a09e667 : 0x9e3779b9;
    const int64_t units = rows.count / 2, whole = rows.length / LANES * LANES;
    const int rest = (int)(rows.length - whole);
    for (int64_t first = 0; first < rows.count; first += ROWS_AT_ONCE) {
        for (int64_t c = 0; c < whole; c += LANES)
            measure(rows, first, c, LANES, to + column_at(c, units));
        if (rest)
            measure(rows, first, whole, rest, to + column_at(whole, units));
    }
    for (int64_t c = 0; c < rows.length; c += LANES)
        choose_scales(to + column_at(c, units));
    for (int64_t first = 0; first < rows.count; first += ROWS_AT_ONCE) {
        float dithers[ROWS_AT_ONCE]; /* Within (-1/2, 1/2), so that 0 stays. */
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            dithers[i] = (float)(int32_t)((uint32_t)(first + i) * turn) * 0x1.fep-33F;
        for (int64_t c = 0; c < whole; c += LANES)
            round_some(rows, first, c, LANES, dithers, to + column_at(c, units));
        if (rest)
            round_some(rows, first, whole, rest, dithers, to + column_at(whole, units));
    }
}

/* ---- The tile ---- */

struct operands {
    const float *a[DOT_ROWS], *b[WIDEST_TILE];
    int rows, vectors;
};

SPECIALIZED void add_units(ivec *sums, struct operands o, struct range units)
{
    for (ptrdiff_t k = (ACROSS_HEAD + units.begin) * BAND; k < (ACROSS_HEAD + units.end) * BAND;
         k += (ptrdiff_t)2 * BAND) {
        FORGET_ORIGIN(k);
        UNROLL
        for (ptrdiff_t i = 0; i < 2; i++) {
            ivec b[WIDEST_TILE];
            UNROLL
            for (int v = 0; v < o.vectors; v++) {
                ivec loaded = ints_load(o.b[v] + k + i * BAND);
                KEEP_ORDER(loaded); /* In a register, and not loaded again for each row. */
                b[v] = loaded;
            }
            UNROLL
            for (ptrdiff_t r = 0; r < o.rows; r++)
                dot_row(sums + r * o.vectors, unit_splat((const char *)(o.a[r] + k + i * BAND)), b,
                        o.vectors, true);
        }
    }
}

/* Leaves the sums, and the largest magnitude that each had at a checkpoint. */
SPECIALIZED void sum_tile(struct operands o, int64_t units, ivec *totals, vec *peaks)
{
    const int64_t step = round_up(ceil_div(units, CHECKPOINTS), 2);
    ivec sums[TILE_SUMS];
    UNROLL
    for (int i = 0; i < o.rows * o.vectors; i++) {
        sums[i] = (ivec){0};
        peaks[i] = (vec){0};
    }
    for (int64_t k = 0; k < units; k += step) {
        add_units(sums, o, (struct range){k, min64(k + step, units)});
        FORGET_ORIGIN(peaks); /* They stay in memory, as the sums need the registers. */
        UNROLL
        for (int i = 0; i < o.rows * o.vectors; i++)
            peaks[i] = vec_at_least((vec)((ivec) __builtin_convertvector(sums[i], vec) & INT32_MAX),
                                    peaks[i]);
    }
    UNROLL
    for (int i = 0; i < o.rows * o.vectors; i++)
        totals[i] = sums[i];
}

/* Stores one of the tile's rows at `out`, if the guard passes all of it. */
SPECIALIZED bool store_row(struct operands o, const float *a, const ivec *sums, const vec *peaks,
                           float *out, bool adds)
{
    vec scales[WIDEST_TILE];
    ivec is_refused = {0};
    UNROLL
    for (int v = 0; v < o.vectors; v++) {
        scales[v] = vec_load(o.b[v] + SCALES) * a[SCALES];
        is_refused |= ~((scales[v] == 0) | ((scales[v] > 0) & (peaks[v] >= (float)TRUSTED)));
    }
    if (vec_true_lanes(is_refused))
        return false;
    UNROLL
    for (int v = 0; v < o.vectors; v++, out += LANES)
        vec_store(out, vec_fma(__builtin_convertvector(sums[v], vec), scales[v],
                               adds ? vec_load(out) : (vec){0}));
    return true;
}

/* A last tile repeats its last row. */
SPECIALIZED int64_t correlate(const struct correlation *c, int vectors, ptrdiff_t *refused)
{
    struct operands o = {.rows = vectors > DOT_VECTORS ? DOT_ROWS / 2 : DOT_ROWS, vectors};
    int64_t count = 0;
    UNROLL
    for (int v = 0; v < vectors; v++)
        o.b[v] = c->b + column_at(c->first + v * VEC_STEP, c->units);
    for (int64_t first = 0; first < c->rows; first += o.rows) {
        ivec sums[TILE_SUMS];
        vec peaks[TILE_SUMS];
        UNROLL
        for (int r = 0; r < o.rows; r++)
            o.a[r] = c->a + column_at(min64(first + r, c->rows - 1), c->units);
        sum_tile(o, c->units, sums, peaks);
        for (ptrdiff_t r = 0; r < min64(o.rows, c->rows - first); r++)
            if (!store_row(o, c->a + column_at(first + r, c->units), sums + r * vectors,
                           peaks + r * vectors, c->out + (first + r) * c->width, c->adds))
                refused[count++] = first + r;
    }
    return count;
}

int64_t ISA_SYMBOL(correlate_int16)(const struct correlation *c, ptrdiff_t *refused)
{
    if (c->width == LANES)
        return correlate(c, 1, refused);
    if (c->width == 2 * VEC_STEP)
        return correlate(c, 2, refused);
    return c->width == 3 * VEC_STEP ? correlate(c, 3, refused)
                                    : correlate(c, INT16_WIDEST, refused);
}
