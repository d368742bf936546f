/* The loops of tile.h's `multiply`, for any operands of 32 bits. The file that includes this has
 * defined how one term is added:
 *
 *     spread(from)                   the operand at `from`, in every lane
 *     term(sum, x, w, is_half)       sum + x * w; with `is_half`, only the low lanes matter
 *     term_from(sum, from, w)        both in one
 *
 * For weights of 16 bits, it has also defined load_halves(from), which gives a vector of them.
 */
#pragma once

#include "../../common/simd/vec.h"
#include "fuse.h"

#ifdef load_halves
#define load_weights load_halves
enum { WEIGHT_STEP = LANES / 2, HAS_ALL_LOOPS = false }; /* It has no steps, and no half vectors. */
#else
#define load_weights vec_load
enum { WEIGHT_STEP = LANES, HAS_ALL_LOOPS = true };
#endif

/* Steps in a turn of the loop: a multiple of every sets_of(), and so few that the code stays small.
 */
enum { UNROLLED = 4, LINE_BYTES = 64 };

struct shape {
    int rows, vectors;
    bool ends_in_half; /* The last vector has at most half its lanes in use. */
};

/* An FMA takes four cycles and two start in each. So a small tile keeps several sets of sums,
 * which take turns. */
SPECIALIZED int sets_of(struct shape shape)
{
    const int sums = shape.rows * shape.vectors;
    return sums <= 3 ? 4 : sums <= 6 ? 2 : 1;
}

SPECIALIZED void add_step(vec *sums, struct shape shape, const float *const *rows, ptrdiff_t k,
                          const float *weights)
{
    vec w[WIDEST_TILE];
    UNROLL
    for (int v = 0; v < shape.vectors; v++)
        w[v] = load_weights(weights + v * (ptrdiff_t)WEIGHT_STEP);
    UNROLL
    for (int r = 0; r < shape.rows; r++, sums += shape.vectors) {
        if (shape.vectors == 1) {
            *sums = term_from(*sums, rows[r] + k, w[0]);
            continue;
        }
        const vec x = spread(rows[r] + k);
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            sums[v] = term(sums[v], x, w[v], shape.ends_in_half && v == shape.vectors - 1);
    }
}

SPECIALIZED vec *set_for(vec *sums, struct shape shape, int step)
{
    return &sums[(ptrdiff_t)(step % sets_of(shape)) * shape.rows * shape.vectors];
}

/* Walks through the next product's weights, at a pace that spreads them over all the tiles. */
struct lookahead {
    const char *at;
    ptrdiff_t step;
};

SPECIALIZED int tallest_tile(int vectors)
{
    return vectors > TILE_VECTORS ? TILE_SUMS / WIDEST_TILE : TILE_ROWS;
}

/* Once for UNROLLED steps, which read two lines for each prefetch. Only a low tile has the time to
 * fetch both. */
SPECIALIZED void look_ahead(struct lookahead *ahead, struct shape shape)
{
    const int fetches =
        (shape.vectors * WEIGHT_STEP * UNROLLED + 2 * LINE_FLOATS - 1) / (2 * LINE_FLOATS);
    if (shape.rows < tallest_tile(shape.vectors) && ahead->step > LINE_BYTES) {
        UNROLL
        for (ptrdiff_t i = 0; i < 2L * fetches; i++)
            __builtin_prefetch(ahead->at + i * LINE_BYTES, 0, 2);
        ahead->at += fetches * ahead->step;
        return;
    }
    UNROLL
    for (int i = 0; i < fetches; i++) {
        __builtin_prefetch(ahead->at, 0, 2);
        ahead->at += ahead->step;
    }
}

SPECIALIZED void add_run(vec *sums, struct shape shape, const float *const *rows,
                         const float *weights, const struct run *run, struct lookahead *ahead)
{
    const ptrdiff_t width = shape.vectors * (ptrdiff_t)WEIGHT_STEP,
                    end = run->start.in + run->depth;
    ptrdiff_t k = run->start.in;
    weights += run->start.weight * width;
    for (; k <= end - UNROLLED; k += UNROLLED, weights += UNROLLED * width) {
        FORGET_ORIGIN(k);
        UNROLL
        for (int i = 0; i < UNROLLED; i++)
            add_step(set_for(sums, shape, i), shape, rows, k + i, weights + i * width);
        look_ahead(ahead, shape);
    }
    for (; k < end; k++, weights += width) {
        FORGET_ORIGIN(k);
        add_step(sums, shape, rows, k, weights);
    }
}

SPECIALIZED void add_steps(vec *sums, struct shape shape, const float *const *rows,
                           const struct product *p, struct lookahead *ahead)
{
    const ptrdiff_t width = shape.vectors * (ptrdiff_t)WEIGHT_STEP;
    const float *weights = p->weights;
    const struct span *step = p->steps, *end = step + p->count;
    for (; end - step >= UNROLLED; step += UNROLLED) {
        UNROLL
        for (int i = 0; i < UNROLLED; i++)
            add_step(set_for(sums, shape, i), shape, rows, step[i].in,
                     weights + step[i].weight * width);
        look_ahead(ahead, shape);
    }
    for (; step < end; step++)
        add_step(sums, shape, rows, step->in, weights + step->weight * width);
}

SPECIALIZED void merge_sets(vec *sums, struct shape shape)
{
    const int count = shape.rows * shape.vectors;
    UNROLL
    for (int i = count; i < count * sets_of(shape); i++) {
        sums[i % count] += sums[i];
        sums[i] = (vec){0};
    }
}

SPECIALIZED void add_runs(vec *sums, struct shape shape, const float *const *rows,
                          const struct product *p, struct lookahead *ahead)
{
    const int count = shape.rows * shape.vectors;
    const struct run *run = p->runs, *end = run + p->count;
    vec aside[TILE_SUMS], *earlier = NULL;
    for (; run < end; run++) {
        add_run(sums, shape, rows, p->weights, run, ahead);
        if (!run->ends_sum)
            continue;
        merge_sets(sums, shape);
        UNROLL
        for (int i = 0; i < count; i++) {
            aside[i] = earlier ? sums[i] + earlier[i] : sums[i];
            sums[i] = (vec){0};
        }
        earlier = aside;
        FORGET_ORIGIN(earlier); /* Or these would compete for registers. */
    }
    if (earlier) {
        UNROLL
        for (int i = 0; i < count; i++)
            sums[i] += earlier[i];
    }
}

SPECIALIZED void run_tile(const struct product *p, int64_t first, struct shape shape,
                          const vec *bias, struct lookahead *ahead, struct pending *pending)
{
    const int count = shape.rows * shape.vectors;
    const float *rows[TILE_ROWS];
    vec sums[TILE_SUMS];
    UNROLL
    for (int r = 0; r < shape.rows; r++) {
        rows[r] = p->in + p->in_at[first + r];
        FORGET_ORIGIN(rows[r]);
    }
    UNROLL
    for (int i = 0; i < count * sets_of(shape); i++)
        sums[i] = i < count ? bias[i % shape.vectors] : (vec){0};
    if (HAS_ALL_LOOPS && p->steps)
        add_steps(sums, shape, rows, p, ahead);
    else
        add_runs(sums, shape, rows, p, ahead);
    merge_sets(sums, shape);
    store_or_keep_tile(p, first, shape.rows, shape.vectors, sums, pending);
}

/* What the tiles of one product share. */
struct sweep {
    vec bias[WIDEST_TILE];
    const struct product *product;
    struct lookahead ahead;
    struct pending pending;
};

SPECIALIZED void run_tiles(struct sweep *sweep, struct range rows, struct shape shape)
{
    if (shape.vectors > WIDEST_TILE || shape.rows * shape.vectors > TILE_SUMS ||
        (shape.ends_in_half && !(HAS_MASKS && HAS_ALL_LOOPS)))
        return;
    struct lookahead ahead = sweep->ahead;
    for (int64_t row = rows.begin; row < rows.end; row += shape.rows)
        run_tile(sweep->product, row, shape, sweep->bias, &ahead, &sweep->pending);
    sweep->ahead = ahead;
}

_Static_assert(TILE_ROWS == 6 && WIDEST_TILE <= 4, "the lists below have every shape");

/* clang-format off */
#define EACH_ROWS(X, ...) \
    X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__) \
    X(6, __VA_ARGS__)
#define EACH_SHAPE(X) EACH_ROWS(X, 1, 0) EACH_ROWS(X, 2, 0) EACH_ROWS(X, 3, 0) EACH_ROWS(X, 4, 0) \
                      EACH_ROWS(X, 2, 1) EACH_ROWS(X, 3, 1)
#define DEFINE(rows, vectors, half) \
    static void tiles_##rows##x##vectors##_##half(struct sweep *sweep, struct range range) \
    { run_tiles(sweep, range, (struct shape){rows, vectors, half}); }
#define LIST(rows, vectors, half) [half][vectors][rows] = tiles_##rows##x##vectors##_##half,
EACH_SHAPE(DEFINE)
static void (*const by_shape[2][5][TILE_ROWS + 1])(struct sweep *, struct range) = {
    EACH_SHAPE(LIST)};
/* clang-format on */

/* The tiles differ in height by at most one row, so that none is too low to be efficient. A single
 * tall one could not prefetch all of the next weights, so it is halved. */
static void multiply(const struct product *p)
{
    const int vectors = (int)((p->columns + LANES - 1) / LANES);
    const uint32_t rows = (uint32_t)p->rows, most = (uint32_t)tallest_tile(vectors);
    const uint32_t tiles = p->streams && rows == most ? 2 : (rows + most - 1) / most;
    const uint32_t low = rows / tiles, tall_rows = rows % tiles * (low + 1);

    struct sweep sweep;
    sweep.product = p;
    sweep.pending.rows = 0;
    sweep.ahead.at = (const char *)(p->ahead ? p->ahead : p->weights);
    /* Bytes between prefetches. Two tiles, a line at a time, cover weights as large as these. */
    const uint32_t bytes = p->ahead_share > 0 ? (uint32_t)(128 * p->ahead_share) : 128;
    const uint32_t longest = p->streams ? 2 * LINE_BYTES : LINE_BYTES;
    sweep.ahead.step = p->ahead ? min64(longest, (bytes + tiles - 1) / tiles) : 0;
    for (int v = 0; v < vectors; v++)
        sweep.bias[v] =
            bias_at(&p->fusion, v * VEC_STEP, (int)min64(LANES, p->columns - v * VEC_STEP));
    const bool half = HAS_MASKS && HAS_ALL_LOOPS && by_shape[1][vectors][1] &&
                      p->columns <= vectors * LANES - LANES / 2;
    if (tall_rows)
        by_shape[half][vectors][low + 1](&sweep, (struct range){0, tall_rows});
    by_shape[half][vectors][low](&sweep, (struct range){tall_rows, rows});
    finish_pending(p, &sweep.pending);
}
