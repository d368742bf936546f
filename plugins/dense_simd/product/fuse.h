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
