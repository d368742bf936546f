/* The loops of multiply.h. The file that includes this has defined how one term is added:
 *
 *     spread(from)       the operand at `from`, in every lane
 *     term(sum, x, w)    sum + x * w
 */
#pragma once

#include "../../common/simd/vec.h"
#include "multiply.h"

enum { WIDEST = 4 }; /* In vectors. A tile of one or two rows may be this wide in any build. */

/* Where a tile is in the product, and what it prefetches. */
struct spot {
    int64_t row, column;
    struct matrix ahead;
};

SPECIALIZED void add_terms(vec sums[][WIDEST], const struct block_product *p, struct spot spot,
                           int rows, int vectors, bool fetches)
{
    const float *a[TILE_ROWS], *b = p->b.at + spot.column;
    UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = p->a.at + (spot.row + r) * p->a.pitch;
        FORGET_ORIGIN(a[r]);
    }
    const ptrdiff_t a_step = p->a_step, b_pitch = p->b.pitch, end = p->depth * a_step;
    for (ptrdiff_t k = 0; k != end; k += a_step, b += b_pitch) {
        vec w[WIDEST];
        FORGET_ORIGIN(k);
        UNROLL
        for (int v = 0; v < vectors; v++) {
            w[v] = vec_load(b + v * VEC_STEP);
            if (fetches && v * LANES % LINE_FLOATS == 0)
                __builtin_prefetch(spot.ahead.at + spot.column + v * VEC_STEP);
        }
        if (fetches)
            spot.ahead.at += spot.ahead.pitch;
        UNROLL
        for (int r = 0; r < rows; r++) {
            const vec x = spread(a[r] + k);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = term(sums[r][v], x, w[v]);
        }
    }
}

SPECIALIZED void run_tile(const struct block_product *p, struct spot spot, int rows, int vectors)
{
    vec sums[TILE_ROWS][WIDEST];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = (vec){0};
    if (spot.ahead.at)
        add_terms(sums, p, spot, rows, vectors, true);
    else
        add_terms(sums, p, spot, rows, vectors, false);
    const float *kept = p->kept;
    const ptrdiff_t pitch = p->c_pitch;
    float *c = p->c + spot.row * pitch + spot.column;
    UNROLL
    for (int r = 0; r < rows; r++, c += pitch) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(c + v * VEC_STEP, kept ? vec_fma(vec_load(c + v * VEC_STEP),
                                                       vec_splat(kept[spot.row + r]), sums[r][v])
                                             : sums[r][v]);
    }
}

/* The tiles differ in height by at most one row, and the first few prefetch. */
SPECIALIZED void run_panel(const struct block_product *p, int64_t column, int vectors)
{
    const int tiles = ((int)p->rows + TILE_ROWS - 1) / TILE_ROWS;
    const int low = (int)p->rows / tiles, tall = (int)p->rows % tiles;
    for (int tile = 0, row = 0; tile < tiles; row += low + (tile++ < tall)) {
        const struct spot spot = {row, column,
                                  tile < MOST_AHEAD ? p->ahead[tile] : (struct matrix){0}};
        UNROLL
        for (int rows = TILE_ROWS; rows > 0; rows--)
            if (rows == low + (tile < tall) && (vectors <= TILE_VECTORS || rows <= 2))
                run_tile(p, spot, rows, vectors);
    }
}

static void multiply(const struct block_product *p)
{
    const int widest = p->rows <= 2 ? WIDEST : TILE_VECTORS;
    int left = (int)ceil_div(p->columns, LANES);
    for (int panels = (left + widest - 1) / widest, column = 0; panels; panels--) {
        const int own = (left + panels - 1) / panels;
        UNROLL
        for (int vectors = WIDEST; vectors > 0; vectors--)
            if (vectors == own)
                run_panel(p, column, vectors);
        column += own * LANES;
        left -= own;
    }
}
