#include "lines.h"

#include "../../common/simd/pinned.h"
#include "../product/fuse.h"

/* Each of the rows is `fold` of the product's. */
struct shape {
    int rows, vectors, fold;
};

/* A low tile has just enough sums to keep the multipliers busy. */
SPECIALIZED int low_rows(int vectors)
{
    return (int)min64(ceil_div(8, vectors), TILE_SUMS / vectors);
}

enum { MOST_RESULTS = 32 };

SPECIALIZED int tall_rows(int vectors, int fold)
{
    return (int)min64(min64(12, (VEC_REGISTERS - 1 - vectors) / vectors),
                      MOST_RESULTS / round_up(vectors, fold));
}

/* One vector of one row's results, from `count` of sums, as in folded_vec.c. */
SPECIALIZED vec unfold(const vec *sums, int count, int fold, int row)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    const int used = count * 4 / fold;
    vec all[4] = {sums[0], sums[min64(1, count - 1)], sums[min64(2, count - 1)], sums[count - 1]};
    if (fold == 2)
        all[row] = row ? SHUFFLE_QUADS(all[0], all[1], 1, 3, LANES + 1, LANES + 3)
                       : SHUFFLE_QUADS(all[0], all[1], 0, 2, LANES, LANES + 2);
    else if (fold == 4)
        vec_transpose_quads(all);
    return count == fold ? all[row]
                         : vec_permute(all[row], (lane / used * 4 + lane % used) & (LANES - 1));
}

struct sweep {
    vec bias[MOST_FOLDED_VECTORS]; /* Laid out as a step's weights. */
    const struct product *product;
    int64_t first;
};

/* For a last tile that lacks rows or lanes. */
static void store_rows(const struct sweep *sweep, int rows, vec *results)
{
    const struct product *p = sweep->product;
    for (int64_t r = sweep->first; r < min64(sweep->first + rows, p->rows); r++)
        for (int64_t c = 0; c < p->columns; c += LANES)
            fuse_and_store(&p->fusion, results++, 1, 1, p->out, p->out_at + r, c,
                           (int)min64(LANES, p->columns - c));
}

SPECIALIZED void store_sums(const struct sweep *sweep, struct shape shape, const vec *sums)
{
    const struct product *p = sweep->product;
    const int whole = (shape.vectors + shape.fold - 1) / shape.fold, rows = shape.rows * shape.fold;
    const int last_lanes = (int)p->columns - (whole - 1) * LANES;
    vec results[MOST_RESULTS], copy[MOST_RESULTS];
    UNROLL
    for (int r = 0; r < shape.rows; r++) {
        UNROLL
        for (int i = 0; i < shape.fold * whole; i++) {
            const int v = i % whole * shape.fold;
            results[r * shape.fold * whole + i] =
                unfold(sums + (ptrdiff_t)(r * shape.vectors + v),
                       (int)min64(shape.fold, shape.vectors - v), shape.fold, i / whole);
        }
    }
    if (sweep->first + rows <= p->rows && (HAS_MASKS || last_lanes == LANES)) {
        fuse_and_store(&p->fusion, results, rows, whole, p->out, p->out_at + sweep->first, 0,
                       HAS_MASKS ? last_lanes : LANES);
        return;
    }
    UNROLL
    for (int i = 0; i < rows * whole; i++)
        copy[i] = results[i];
    store_rows(sweep, rows, copy);
}

SPECIALIZED void run_tile(struct sweep *sweep, struct shape shape)
{
    const struct product *p = sweep->product;
    const float *const in = p->in + sweep->first, *const weights = p->weights;
    vec sums[VEC_REGISTERS], w[MOST_FOLDED_VECTORS];
    UNROLL
    for (int i = 0; i < shape.rows * shape.vectors; i++)
        sums[i] = sweep->bias[i % shape.vectors];
    for (const struct span *step = p->steps, *end = step + p->count; step < end; step++) {
        const float *line = in + step->in;
        FORGET_ORIGIN(line);
        UNROLL
        for (int v = 0; v < shape.vectors; v++)
            w[v] = vec_load(weights + (step->weight * shape.vectors + v) * VEC_STEP);
        UNROLL
        for (int r = 0; r < shape.rows; r++, line += shape.fold) {
            const vec x = shape.fold > 1 ? vec_repeat(line, shape.fold) : vec_splat(*line);
            UNROLL
            for (int v = 0, i = r * shape.vectors; v < shape.vectors; v++, i++)
                sums[i] = pinned(vec_accumulate(sums[i], x, w[v]), i);
        }
    }
    store_sums(sweep, shape, sums);
    sweep->first += (int64_t)shape.rows * shape.fold;
}

SPECIALIZED void run_tiles(struct sweep *sweep, const struct line_product *line, int vectors,
                           int fold)
{
    const int64_t tall = (int64_t)tall_rows(vectors, fold) * fold, floats = tall * line->ahead_step;
    if (fold > 1 ? LANES <= (vectors > 3 ? 8 : 4) : vectors > WIDEST_TILE)
        return;
    while (sweep->first + tall <= line->product.rows) {
        for (int i = 0; i < line->ahead_count; i++)
            for (int64_t at = 0; at < floats; at += LINE_FLOATS)
                __builtin_prefetch(line->ahead[i] + sweep->first * line->ahead_step + at, 0, 2);
        run_tile(sweep, (struct shape){tall_rows(vectors, fold), vectors, fold});
    }
    while (sweep->first < line->product.rows)
        run_tile(sweep, (struct shape){low_rows(vectors), vectors, fold});
}

/* clang-format off */
#define EACH_WIDTH(X, fold, widest) X(1, fold) X(2, fold) X(3, fold) X(widest, fold)
#define EACH_SHAPE(X) EACH_WIDTH(X, 1, 4) EACH_WIDTH(X, 2, 5) EACH_WIDTH(X, 4, 5)
#define DEFINE(vectors, fold) \
    static void tiles_##vectors##_##fold(struct sweep *sweep, const struct line_product *line) \
    { run_tiles(sweep, line, vectors, fold); }
#define LIST(vectors, fold) [(fold) / 2][vectors] = tiles_##vectors##_##fold,
EACH_SHAPE(DEFINE)
static void (*const by_shape[3][MOST_FOLDED_VECTORS + 1])(struct sweep *, const struct line_product *) = {EACH_SHAPE(LIST)};
/* clang-format on */

static void multiply(const struct line_product *line)
{
    const struct product *p = &line->product;
    const struct folding f = line->folding;
    const ivec lane = {QUADS(0, 1, 2, 3)};
    struct sweep sweep;
    sweep.product = p;
    sweep.first = 0;
    for (int v = 0; v < f.vectors; v++) {
        const int first = v & -f.fold, count = (int)min64(f.fold, f.vectors - first);
        const int64_t column = (int64_t)(first >> f.fold / 2) * LANES;
        const vec bias = bias_at(&p->fusion, column, (int)min64(LANES, p->columns - column));
        sweep.bias[v] = vec_permute(bias, (lane / 4 * count + v - first) * (4 >> f.fold / 2) +
                                              (lane % 4 >> f.fold / 2));
    }
    by_shape[f.fold / 2][f.vectors](&sweep, line);
}

const struct line_kernels ISA_SYMBOL(line_kernels) = {multiply};
