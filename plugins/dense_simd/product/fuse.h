/* A fusion's addend and clamp, on sums that are still in registers. */
#pragma once

#include "../../common/simd/vec.h"
#include "tile.h"

SPECIALIZED vec bias_at(const struct fusion *fusion, int64_t column, int lanes)
{
    return fusion->bias ? vec_load_some(fusion->bias + column, lanes) : (vec){0};
}

/* Whether a row's last vector is as quickly stored in part as whole. */
enum { HAS_MASKS = LANES == 16 };

SPECIALIZED int lanes_of(int i, int vectors, int last_lanes)
{
    return i % vectors == vectors - 1 ? last_lanes : LANES;
}

/* Stores sums[r * vectors + v] at out[at[r] + column + v * LANES], and of each row's last vector
 * only `lanes`. Each test covers all of them. */
SPECIALIZED void fuse_and_store(const struct fusion *fusion, vec *sums, int rows, int vectors,
                                float *out, const ptrdiff_t *at, int64_t column, int lanes)
{
    if (fusion->addend) {
        const vec weight = vec_splat(fusion->addend_weight);
        UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const float *row = fusion->addend + column + at[i / vectors];
            sums[i] = vec_fma(
                weight, vec_load_some(row + i % vectors * VEC_STEP, lanes_of(i, vectors, lanes)),
                sums[i]);
        }
    }
    if (fusion->clamps_low) {
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vec_at_least(sums[i], vec_splat(fusion->low));
    }
    if (fusion->clamps_high) {
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vec_at_most(sums[i], vec_splat(fusion->high));
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        vec_store_some(out + column + at[i / vectors] + i % vectors * VEC_STEP, sums[i],
                       lanes_of(i, vectors, lanes));
}

/* For a tile whose last vector is not whole. */
static __attribute__((noinline, unused)) void store_ragged_tile(const struct product *p,
                                                                int64_t first, int rows, vec *sums)
{
    const int whole = (int)(p->columns / LANES), lanes = (int)(p->columns % LANES);
    for (int r = 0; r < rows; r++, sums += whole + 1) {
        const ptrdiff_t *at = p->out_at + first + r;
        for (int v = 0; v < whole; v++)
            fuse_and_store(&p->fusion, sums + v, 1, 1, p->out, at, v * VEC_STEP, LANES);
        fuse_and_store(&p->fusion, sums + whole, 1, 1, p->out, at, whole * VEC_STEP, lanes);
    }
}

/* Stores a tile of a product, from its row `first` on. The sums have their bias already. */
SPECIALIZED void store_tile(const struct product *p, int64_t first, int rows, int vectors,
                            vec *sums)
{
    const int last_lanes = (int)p->columns - (vectors - 1) * LANES;
    if (!p->fusion.finish && (HAS_MASKS || last_lanes == LANES)) {
        fuse_and_store(&p->fusion, sums, rows, vectors, p->out, p->out_at + first, 0,
                       HAS_MASKS ? last_lanes : LANES);
        return;
    }
    vec copy[TILE_SUMS]; /* Or the compiler would keep the sums in memory all along. */
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        copy[i] = sums[i];
    if (p->fusion.finish)
        p->fusion.finish(p, first, rows, (float *)copy);
    else
        store_ragged_tile(p, first, rows, copy);
}
