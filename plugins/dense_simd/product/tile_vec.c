#include "format.h"

#include "../../common/simd/vec_math.h"
#include "../attention/multiply.h"

SPECIALIZED vec spread(const float *from)
{
    return vec_splat(*from);
}

/* A Zen 4 takes two turns for an FMA of 16 lanes, and one for 8. */
SPECIALIZED vec term(vec sum, vec x, vec w, bool is_half)
{
#if defined(VEC_AVX512)
    if (is_half) {
        __asm__("vfmadd231ps %t2, %t1, %t0" : "+v"(sum) : "v"(x), "v"(w));
        return sum;
    }
#endif
    (void)is_half;
    return vec_accumulate(sum, x, w);
}

SPECIALIZED vec term_from(vec sum, const float *from, vec w)
{
    return vec_accumulate_from(sum, from, w);
}

#include "tile_loops.h"

static bool rows_are_neighbours(const struct product *p)
{
    ptrdiff_t gaps = 0;
    for (int64_t r = 1; r < p->rows; r++)
        gaps |= p->out_at[r] - p->out_at[r - 1] - p->columns;
    return !gaps;
}

SPECIALIZED void activate_as(const struct product *p, opd_activation kind)
{
    const float alpha = (float)p->fusion.activation->alpha;
    const float beta = (float)p->fusion.activation->beta;
    const int64_t whole = p->columns / LANES * LANES;
    const int rest = (int)(p->columns % LANES);
    int64_t r = 0;
    for (; is_long(kind) && r < p->rows - 1; r += ABREAST) {
        struct abreast rows;
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            rows.in[i] = rows.out[i] = p->out + p->out_at[min64(r + i, p->rows - 1)];
        activate_abreast(&rows, p->columns, kind);
    }
    for (; r < p->rows; r++) {
        float *row = p->out + p->out_at[r];
        for (int64_t c = 0; c < whole; c += LANES)
            vec_store(row + c, vec_activate(vec_load(row + c), kind, alpha, beta));
        if (rest)
            vec_store_first(row + whole,
                            vec_activate(vec_load_first(row + whole, rest), kind, alpha, beta),
                            rest);
    }
}

static void activate_rows(const struct product *p)
{
    WITH_ACTIVATION(p->fusion.activation->kind, activate_as, p)
}

/* Short rows that lie end to end are taken as a few long ones, which leaves no lanes idle. */
static void activate(const struct product *p)
{
    if (!p->fusion.activation || p->fusion.finish)
        return;
    if (p->rows < 4L * ABREAST || p->columns > 3L * LANES || !rows_are_neighbours(p)) {
        activate_rows(p);
        return;
    }
    const int64_t all = p->rows * p->columns, part = all / ABREAST / LANES * LANES;
    const ptrdiff_t at[ABREAST + 1] = {0, part, 2 * part, 3 * part, 4 * part};
    struct product flat = {ABREAST, part, .out = p->out + p->out_at[0], .out_at = at,
                           .fusion.activation = p->fusion.activation};
    activate_rows(&flat);
    flat.rows = 1;
    flat.columns = all - at[ABREAST];
    flat.out_at = at + ABREAST;
    activate_rows(&flat);
}

SPECIALIZED void gather_rows(float *weights, const float *from, const ptrdiff_t *at, int64_t rows,
                             int vectors, int last_lanes)
{
    for (int64_t r = 0; r < rows; r++, weights += vectors * VEC_STEP) {
        const float *row = from + at[r];
        UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(weights + v * VEC_STEP,
                      vec_load_some(row + v * VEC_STEP, v == vectors - 1 ? last_lanes : LANES));
    }
}

static void gather(float *weights, const float *from, const ptrdiff_t *at, int64_t rows,
                   int64_t columns)
{
    UNROLL
    for (int vectors = 1; vectors <= WIDEST_TILE; vectors++)
        if (columns == vectors * VEC_STEP)
            gather_rows(weights, from, at, rows, vectors, LANES);
        else if (ceil_div(columns, LANES) == vectors)
            gather_rows(weights, from, at, rows, vectors, (int)(columns % LANES));
}

const struct tile_kernels ISA_SYMBOL(tile_kernels) = {VEC_NAME, HAS_MASKS, multiply, activate,
                                                      gather};

const struct format ISA_SYMBOL(f32_format) = {.name = VEC_NAME,
                                              .packing = "f32",
                                              .terms = 1,
                                              .step = 1,
                                              .copies = 1,
                                              .tile_rows = TILE_ROWS,
                                              .cycles = {0.5, 1, 0, 0},
                                              .multiply = multiply,
                                              .blocks = &ISA_SYMBOL(f32_blocks)};
