#include "folded.h"

#include "../../common/simd/pinned.h"
#include "fuse.h"

enum { MOST_ROWS = 8, LOW_ROWS = 2, MOST_SUMS = VEC_REGISTERS - 4 };

struct shape {
    int rows, vectors, fold;
};

SPECIALIZED int tallest(int vectors)
{
    return (int)min64(MOST_ROWS, (VEC_REGISTERS - 1 - vectors) / vectors);
}

SPECIALIZED void add_step(vec *sums, struct shape shape, const float *const *rows, ptrdiff_t k,
                          const float *weights)
{
    vec w[MOST_FOLDED_VECTORS];
    UNROLL
    for (int v = 0; v < shape.vectors; v++)
        w[v] = vec_load(weights + v * VEC_STEP);
    UNROLL
    for (int r = 0; r < shape.rows; r++, sums += shape.vectors) {
        const vec x = vec_repeat(rows[r] + k, shape.fold);
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            sums[v] = pinned(vec_accumulate(sums[v], x, w[v]), r * shape.vectors + v);
    }
}

SPECIALIZED vec add_neighbours(vec a, vec b)
{
    return SHUFFLE_QUADS(a, b, 0, 2, LANES, LANES + 2) +
           SHUFFLE_QUADS(a, b, 1, 3, LANES + 1, LANES + 3);
}

/* One vector of results, from `count` of sums. Fewer than the fold leave gaps, which it closes. */
SPECIALIZED vec unfold(const vec *sums, int count, int fold)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    const int used = count * 4 / fold;
    vec all = add_neighbours(sums[0], sums[count > 1]);
    if (fold == 4)
        all = add_neighbours(all, count > 2 ? add_neighbours(sums[2], sums[count - 1]) : all);
    return count == fold ? all : vec_permute(all, (lane / used * 4 + lane % used) & (LANES - 1));
}

SPECIALIZED void add_terms(vec *sums, struct shape shape, const float *const *rows,
                           const struct product *p)
{
    const ptrdiff_t width = shape.vectors * VEC_STEP / shape.fold;
    if (p->steps) {
        const float *const weights = p->weights;
        for (const struct span *step = p->steps, *end = step + p->count; step < end; step++)
            add_step(sums, shape, rows, step->in, weights + step->weight * width);
        return;
    }
    for (const struct run *run = p->runs; run < p->runs + p->count; run++) {
        const float *weights = p->weights + run->start.weight * width;
        for (ptrdiff_t k = run->start.in, end = k + run->depth; k < end; k += shape.fold) {
            FORGET_ORIGIN(k);
            add_step(sums, shape, rows, k, weights);
            weights += shape.vectors * VEC_STEP;
        }
    }
}

struct sweep {
    vec bias[WIDEST_TILE];
    const struct product *product;
    int64_t first;
    struct pending pending;
};

/* For a last tile that lacks rows. */
static void store_rows(struct sweep *sweep, vec *results)
{
    const struct product *p = sweep->product;
    const int vectors = (int)ceil_div(p->columns, LANES);
    UNROLL
    for (int count = 1; count <= (MOST_FOLDED_VECTORS + 1) / 2; count++)
        for (int64_t r = sweep->first; count == vectors && r < p->rows; r++, results += count)
            store_or_keep_tile(p, r, 1, count, results, &sweep->pending);
}

/* The product's last row stands in for any that the tile lacks. */
SPECIALIZED void run_tile(struct sweep *sweep, struct shape shape)
{
    const struct product *p = sweep->product;
    const int whole = (shape.vectors + shape.fold - 1) / shape.fold;
    const float *rows[MOST_ROWS];
    vec sums[MOST_SUMS], results[MOST_SUMS], copy[MOST_SUMS];
    UNROLL
    for (int r = 0; r < shape.rows; r++) {
        rows[r] = p->in + p->in_at[min64(sweep->first + r, p->rows - 1)];
        FORGET_ORIGIN(rows[r]);
    }
    UNROLL
    for (int i = 0; i < shape.rows * shape.vectors; i++)
        sums[i] = (vec){0};
    add_terms(sums, shape, rows, p);
    FORGET_ORIGIN(sweep); /* What follows is to be read again, and not kept in registers. */
    p = sweep->product;
    UNROLL
    for (int i = 0; i < shape.rows * whole; i++) {
        const int v = i % whole * shape.fold;
        results[i] =
            sweep->bias[i % whole] + unfold(sums + (ptrdiff_t)(i / whole * shape.vectors + v),
                                            (int)min64(shape.fold, shape.vectors - v), shape.fold);
    }
    if (sweep->first + shape.rows <= p->rows) {
        store_or_keep_tile(p, sweep->first, shape.rows, whole, results, &sweep->pending);
    } else {
        UNROLL
        for (int i = 0; i < shape.rows * whole; i++)
            copy[i] = results[i];
        store_rows(sweep, copy);
    }
    sweep->first += shape.rows;
}

/* Each shape is a function, so that its rows have all the registers. Four vectors are never chosen,
 * as a smaller fold or none does as well. */
/* clang-format off */
#define EACH_WIDTH(X, fold) X(1, fold) X(2, fold) X(3, fold) X(5, fold)
#define EACH_SHAPE(X) EACH_WIDTH(X, 2) EACH_WIDTH(X, 4)
#define DEFINE(vectors, fold) \
    static void tall_##vectors##_##fold(struct sweep *sweep) \
    { if (LANES > ((vectors) > 3 ? 8 : 4)) run_tile(sweep, (struct shape){tallest(vectors), vectors, fold}); } \
    static void low_##vectors##_##fold(struct sweep *sweep) \
    { if (LANES > ((vectors) > 3 ? 8 : 4)) run_tile(sweep, (struct shape){LOW_ROWS, vectors, fold}); }
#define LIST(vectors, fold) [(fold) / 4][vectors] = {tall_##vectors##_##fold, low_##vectors##_##fold},
EACH_SHAPE(DEFINE)
static void (*const by_shape[2][MOST_FOLDED_VECTORS + 1][2])(struct sweep *) = {EACH_SHAPE(LIST)};
/* clang-format on */

static void multiply(const struct product *p, struct folding folding)
{
    struct sweep sweep;
    sweep.product = p;
    sweep.first = sweep.pending.rows = 0;
    for (int64_t c = 0; c < p->columns; c += LANES)
        sweep.bias[c / LANES] = bias_at(&p->fusion, c, (int)min64(LANES, p->columns - c));
    while (sweep.first < p->rows)
        by_shape[folding.fold / 4][folding.vectors][p->rows - sweep.first <= LOW_ROWS](&sweep);
    finish_pending(p, &sweep.pending);
}

const struct folded_kernels ISA_SYMBOL(folded_kernels) = {multiply};
