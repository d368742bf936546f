/* A fusion's addend and clamp, on sums that are still in registers. */
#pragma once

#include "../../common/simd/stored.h"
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

SPECIALIZED void clamp_sums(const struct fusion *fusion, vec *sums, int count)
{
    if (fusion->clamps_low) {
        UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_at_least(sums[i], vec_splat(fusion->low));
    }
    if (fusion->clamps_high) {
        UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_at_most(sums[i], vec_splat(fusion->high));
    }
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
    clamp_sums(fusion, sums, rows * vectors);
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

/* As fuse_and_store, where the output and any addend are in bf16. */
SPECIALIZED void fuse_and_store_short(const struct product *p, int64_t first, int rows, int vectors,
                                      vec *sums, int lanes)
{
    const struct fusion *fusion = &p->fusion;
    const ptrdiff_t *at = p->out_at + first;
    if (fusion->addend) {
        const vec weight = vec_splat(fusion->addend_weight);
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vec_fma(weight,
                              stored_load(fusion->addend, at[i / vectors] + i % vectors * VEC_STEP,
                                          lanes_of(i, vectors, lanes), true),
                              sums[i]);
    }
    clamp_sums(fusion, sums, rows * vectors);
    float *const out = p->out;
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        stored_store(out, at[i / vectors] + i % vectors * VEC_STEP, sums[i],
                     lanes_of(i, vectors, lanes), true);
}

/* The sums of neighbouring tiles, which wait for fusion.finish. An activation is slow on a few,
 * and takes four rows at a time. */
struct pending {
    int64_t first;
    int rows;
    vec sums[3 * TILE_SUMS];
};

/* It follows a product's last tile. */
SPECIALIZED void finish_pending(const struct product *p, struct pending *pending)
{
    if (pending->rows)
        p->fusion.finish(p, pending->first, pending->rows, (float *)pending->sums);
    pending->rows = 0;
}

/* Stores a tile of a product, from its row `first` on. The sums have their bias already. */
SPECIALIZED void store_or_keep_tile(const struct product *p, int64_t first, int rows, int vectors,
                                    vec *sums, struct pending *pending)
{
    const struct fusion *fusion = &p->fusion;
    const int last_lanes = (int)p->columns - (vectors - 1) * LANES;
    if (!fusion->finish && (HAS_MASKS || last_lanes == LANES)) {
        fuse_and_store(fusion, sums, rows, vectors, p->out, p->out_at + first, 0,
                       HAS_MASKS ? last_lanes : LANES);
        return;
    }
    if (HAS_MASKS && fusion->is_all_short) {
        fuse_and_store_short(p, first, rows, vectors, sums, last_lanes);
        return;
    }
    vec *copy = pending->sums + (ptrdiff_t)pending->rows * vectors;
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        copy[i] = sums[i];
    if (!fusion->finish) {
        store_ragged_tile(p, first, rows, copy);
        return;
    }
    pending->first = first - pending->rows;
    pending->rows += rows;
    if (pending->rows * vectors >= TILE_SUMS &&
        (pending->rows % 4 == 0 || pending->rows * vectors > 2 * TILE_SUMS))
        finish_pending(p, pending);
}

/* The same, with nothing left pending. */
SPECIALIZED void store_tile(const struct product *p, int64_t first, int rows, int vectors,
                            vec *sums)
{
    struct pending pending;
    pending.rows = 0;
    store_or_keep_tile(p, first, rows, vectors, sums, &pending);
    finish_pending(p, &pending);
}
