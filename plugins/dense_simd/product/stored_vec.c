/* Reads the rows of a product, and writes its results where they may be in bf16. */
#include "../../common/loops/shorts_vec.h"
#include "tile.h"

#include <math.h>

/* ---- The input ---- */

SPECIALIZED void copy_run(const struct product *p, const struct run *run, bool is_short, float *to,
                          ptrdiff_t pitch)
{
    const int rest = run->depth % LANES;
    const int64_t whole = run->depth - rest;
    to += run->start.weight;
    for (int64_t r = 0; r < p->rows; r++, to += pitch) {
        const void *from = stored_at(p->in, p->in_at[r] + run->start.in, is_short);
        for (int64_t k = 0; k < whole; k += LANES) {
            vec_store(to + k, stored_load(from, k, LANES, is_short));
            FORGET_ORIGIN(k); /* Or it becomes a call of memcpy, for a vector or two. */
        }
        if (rest && whole)
            vec_store(to + run->depth - LANES,
                      stored_load(from, run->depth - LANES, LANES, is_short));
        else if (rest)
            vec_store_first(to, stored_load(from, 0, rest, is_short), rest);
    }
}

static void copy_runs(const struct product *p, bool is_short, float *to, ptrdiff_t pitch)
{
    for (const struct run *run = p->runs; run < p->runs + p->count; run++)
        if (is_short)
            copy_run(p, run, true, to, pitch);
        else
            copy_run(p, run, false, to, pitch);
}

SPECIALIZED void blend_vector(const struct blend *b, int count, const float *from, int lanes,
                              float *to)
{
    vec sum = {0};
    UNROLL
    for (int i = 0; i < 4 && i < count; i++)
        sum = vec_fma(vec_load_some(from + b->at[i], lanes), vec_splat(b->weights[i]), sum);
    vec_store_some(to, sum, lanes);
}

static void blend(const struct blend *given, const float *from, int64_t channels, float *to)
{
    const struct blend b = *given;
    int64_t c = 0;
    for (; b.count == 4 && c + LANES <= channels; c += LANES)
        blend_vector(&b, 4, from + c, LANES, to + c);
    for (; c < channels; c += LANES)
        blend_vector(&b, b.count, from + c, (int)min64(LANES, channels - c), to + c);
}

/* ---- The output ---- */

/* A tile's sums, and where they go. */
struct tile {
    float *sums;
    const ptrdiff_t *at;
    int rows, whole, rest; /* A row has whole vectors, and then some lanes. */
};

SPECIALIZED void add_addend(struct tile t, const struct fusion *f, bool is_short)
{
    const vec weight = vec_splat(f->addend_weight);
    for (int r = 0; r < t.rows; r++) {
        const void *row = stored_at(f->addend, t.at[r], is_short);
        for (int v = 0; v < t.whole; v++, t.sums += LANES)
            vec_store(t.sums, vec_fma(weight, stored_load(row, v * VEC_STEP, LANES, is_short),
                                      vec_load(t.sums)));
        if (!t.rest)
            continue;
        vec_store(t.sums, vec_fma(weight, stored_load(row, t.whole * VEC_STEP, t.rest, is_short),
                                  vec_load(t.sums)));
        t.sums += LANES;
    }
}

SPECIALIZED void activate_as(float *sums, int vectors, const struct fusion *f, opd_activation kind)
{
    const float alpha = (float)f->activation->alpha, beta = (float)f->activation->beta;
    for (int v = 0; v < vectors && !is_long(kind); v++)
        vec_store(sums + v * VEC_STEP,
                  vec_activate(vec_load(sums + v * VEC_STEP), kind, alpha, beta));
    for (int v = 0; v < vectors && is_long(kind); v += ABREAST) {
        vec x[ABREAST];
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            x[i] = vec_load(sums + min64(v + i, vectors - 1) * LANES);
        vec_activate_long(x, ABREAST, kind);
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            vec_store(sums + min64(v + i, vectors - 1) * LANES, x[i]);
    }
}

/* A long activation and the rounding in one pass, down each column of vectors. */
SPECIALIZED void activate_and_round(struct tile t, float *out, opd_activation kind)
{
    const ptrdiff_t width = (t.whole + (t.rest > 0)) * VEC_STEP;
    for (int r = 0; r < t.rows && is_long(kind); r += ABREAST) {
        const float *from[ABREAST];
        void *to[ABREAST];
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            from[i] = t.sums + min64(r + i, t.rows - 1) * width;
            to[i] = stored_at(out, t.at[min64(r + i, t.rows - 1)], true);
        }
        for (ptrdiff_t c = 0; c < width; c += LANES) {
            vec x[ABREAST];
            UNROLL
            for (int i = 0; i < ABREAST; i++)
                x[i] = vec_load(from[i] + c);
            activate_for_bf16(x, ABREAST, kind);
            UNROLL
            for (int i = 0; i < ABREAST; i++)
                stored_store(to[i], c, x[i], c < t.whole * VEC_STEP ? LANES : t.rest, true);
        }
    }
}

SPECIALIZED void store_rows(struct tile t, float *out, float low, float high, bool is_short,
                            int whole)
{
    for (int r = 0; r < t.rows; r++) {
        void *row = stored_at(out, t.at[r], is_short);
        int v = 0;
        for (; is_short && v + 2 <= whole; v += 2, t.sums += 2 * VEC_STEP)
            vec_store(stored_at(row, v * VEC_STEP, true),
                      (vec)bf16_round(vec_clamp(vec_load(t.sums), low, high),
                                      vec_clamp(vec_load(t.sums + LANES), low, high)));
        for (; v < whole; v++, t.sums += LANES)
            stored_store(row, v * VEC_STEP, vec_clamp(vec_load(t.sums), low, high), LANES,
                         is_short);
        if (!t.rest)
            continue;
        stored_store(row, v * VEC_STEP, vec_clamp(vec_load(t.sums), low, high), t.rest, is_short);
        t.sums += LANES;
    }
}

static void finish(const struct product *p, int64_t first, int rows, float *sums)
{
    const struct fusion *f = &p->fusion;
    const struct tile t = {sums, p->out_at + first, rows, (int)p->columns / LANES,
                           (int)p->columns % LANES};
    if (f->addend && f->addend_is_short)
        add_addend(t, f, true);
    else if (f->addend)
        add_addend(t, f, false);
    if (f->activation && f->out_is_short && is_long(f->activation->kind)) {
        WITH_ACTIVATION(f->activation->kind, activate_and_round, t, p->out)
        return;
    }
    if (f->activation)
        WITH_ACTIVATION(f->activation->kind, activate_as, sums, rows * (t.whole + (t.rest > 0)), f)
    const float low = f->clamps_low ? f->low : -INFINITY,
                high = f->clamps_high ? f->high : INFINITY;
    if (f->out_is_short && t.whole == TILE_VECTORS)
        store_rows(t, p->out, low, high, true, TILE_VECTORS);
    else if (f->out_is_short)
        store_rows(t, p->out, low, high, true, t.whole);
    else
        store_rows(t, p->out, low, high, false, t.whole);
}

const struct stored_kernels ISA_SYMBOL(stored_kernels) = {LANES == 16, finish, copy_runs, blend};
