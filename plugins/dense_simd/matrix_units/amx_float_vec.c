/* Products of floats on AMX: in bf16, and in f32 as sums of two parts in bf16.
 *
 *     x w = (x_high + x_low) (w_high + w_low), of which x_low w_low is left out
 *
 * That errs by at most 2^-14 of each term, and usually by 2^-18. The tiles take denormals for 0, so
 * both operands are first scaled by 2^24: then no part of any float is one. A row or a panel with a
 * value that might overflow after that, or is not finite, gets the plain product.
 *
 * There, a step's 32 terms lie as 16 units of high parts and then 16 of low ones. Unit k has terms
 * k and k + 16. */
#include "amx.h"

#include "../attention/multiply.h"
#include "../bf16/rounding.h"
#include "../product/fuse.h"
#include "matrix_units.h"

#include <float.h>

#define SCALE 0x1p24F

/* ---- The product ---- */

/* The last block's sums, and what they need to be finished. */
struct waiting {
    vec sums[BLOCK_ROWS * BLOCK_VECTORS], bias[BLOCK_VECTORS], factor;
    const struct product *p;
    int64_t first, rows, done;
};

SPECIALIZED void finish_rows(struct waiting *w, int rows, int vectors)
{
    vec sums[FINISHED_TOGETHER * BLOCK_VECTORS];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = vec_fma(w->sums[w->done * vectors + i], w->factor, w->bias[i % vectors]);
    store_tile(w->p, w->first + w->done, rows, vectors, sums);
    w->done += rows;
}

static void finish_some(struct waiting *w, int64_t most)
{
    const bool is_wide = w->p->columns > LANES;
    const int64_t end = min64(w->done + most, w->rows);
    while (w->done + FINISHED_TOGETHER <= end)
        is_wide ? finish_rows(w, FINISHED_TOGETHER, 2) : finish_rows(w, FINISHED_TOGETHER, 1);
    while (w->done < end)
        is_wide ? finish_rows(w, 1, 2) : finish_rows(w, 1, 1);
}

/* In this order, each of the three products loads only one operand anew. */
SPECIALIZED void split_step(struct amx_block b, int vectors)
{
    b.x += AMX_ROW_BYTES;
    amx_step(b, vectors, LOADS_X | LOADS_W);
    b.x -= AMX_ROW_BYTES;
    amx_step(b, vectors, LOADS_X);
    b.w += AMX_ROWS * b.w_pitch;
    amx_step(b, vectors, LOADS_W);
}

/* A step's products are added up before they join the sum, so no sum is set aside. */
SPECIALIZED void multiply_block(struct waiting *w, struct amx_block b, int64_t steps,
                                struct fetch *fetch, int vectors, int copies)
{
    const struct product *p = w->p;
    const char *const x = b.x;
    int64_t step = 0;
    amx_clear();
    for (const struct run *run = p->runs; run < p->runs + p->count; run++) {
        b.x = x + run->start.in * (ptrdiff_t)sizeof(float);
        b.w = (const char *)p->weights + run->start.weight * b.w_pitch;
        for (const int64_t end = step + run->depth / AMX_ROWS; step < end; step++) {
            if (copies == 2)
                split_step(b, vectors);
            else
                amx_step(b, vectors, LOADS_X | LOADS_W);
            b.x += (ptrdiff_t)copies * AMX_ROW_BYTES;
            b.w += b.w_pitch * copies * AMX_ROWS;
            fetch_more(fetch);
            if (w->done < w->rows)
                finish_some(w, rows_to_finish(step, steps));
        }
    }
    if (!steps)
        finish_some(w, BLOCK_ROWS);
}

/* How many rows from `first` on make a tile. Padding or a guard may have left gaps between them. */
static int64_t height_at(const struct product *p, int64_t first)
{
    return first < p->rows
               ? tile_height(p->in_at + first, min64(AMX_ROWS, p->rows - first), p->pitch)
               : 0;
}

SPECIALIZED void multiply_as(const struct product *p, int copies)
{
    const int vectors = p->columns > LANES ? 2 : 1;
    const ptrdiff_t x_pitch = p->pitch * (ptrdiff_t)sizeof(float);
    struct waiting w;
    w.factor = vec_splat(copies == 2 ? 1 / (SCALE * SCALE) : 1);
    w.p = p;
    w.rows = w.done = 0;
    for (int v = 0; v < vectors; v++)
        w.bias[v] = bias_at(&p->fusion, v * VEC_STEP, (int)min64(LANES, p->columns - v * VEC_STEP));
    int64_t steps = 0;
    for (int64_t i = 0; i < p->count; i++)
        steps += p->runs[i].depth / AMX_ROWS;
    const float share = !p->ahead ? 0 : p->ahead_share > 0 ? p->ahead_share : 1;
    struct fetch fetch =
        fetch_over(p->ahead ? p->ahead : p->weights,
                   (int64_t)(share * (float)(steps * copies * vectors * AMX_BYTES)),
                   steps * ceil_div(p->rows, BLOCK_ROWS));
    for (int64_t first = 0; first < p->rows; first += w.rows) {
        const int64_t upper = height_at(p, first), lower = height_at(p, first + upper);
        const ptrdiff_t *at = p->in_at + first;
        const struct amx_block b = {(const char *)(p->in + *at), NULL, x_pitch,
                                    (ptrdiff_t)vectors * AMX_ROW_BYTES,
                                    lower ? (at[upper] - *at) * (ptrdiff_t)sizeof(float) : 0};
        if (vectors == 2)
            multiply_block(&w, b, steps, &fetch, 2, copies);
        else
            multiply_block(&w, b, steps, &fetch, 1, copies);
        AMX_MOVE_SUMS(tile_store, w.sums, b.w_pitch, lower ? upper : 0, vectors);
        w.first = first;
        w.rows = upper + lower;
        w.done = 0;
    }
    finish_some(&w, BLOCK_ROWS);
}

static void multiply_bf16(const struct product *p)
{
    multiply_as(p, 1);
}

static void multiply_split(const struct product *product)
{
    struct product p = *product;
    p.runs = &(struct run){.depth = (int32_t)(ceil_div(p.count, WORD_LANES) * LANES)};
    p.count = 1;
    multiply_as(&p, 2);
}

/* ---- Splitting ---- */

/* The nearest number in bf16, of a finite one that is far from the largest. */
SPECIALIZED vec high_part(vec x)
{
    return (vec)(((uvec)x + 0x8000) & 0xffff0000);
}

/* Stores the units of high parts, and those of low parts `apart` further on. It adds the terms'
 * squares to a sum for are_safe. */
SPECIALIZED void split(vec first, vec second, float *to, ptrdiff_t apart, vec *squares)
{
    const vec a = first * SCALE, b = second * SCALE, a_high = high_part(a), b_high = high_part(b);
    *squares += vec_fma(a, a, vec_fma(b, b, vec_splat(1))); /* A denormal would be slow. */
    vec_store(to, (vec)((uvec)a_high >> 16 | (uvec)b_high));
    vec_store(to + apart, (vec)((uvec)high_part(a - a_high) >> 16 | (uvec)high_part(b - b_high)));
}

/* With scaled operands below 2^56, the longest guarded sum is below 2^126. */
SPECIALIZED bool are_safe(vec squares)
{
    return !vec_true_lanes(~(squares < 0x1p112F));
}

static float stage_split(const struct row_staging *s)
{
    const int64_t rest = s->rows.length % WORD_LANES, whole = s->rows.length - rest;
    float least = FLT_MAX;
    for (int64_t r = 0; r < s->rows.count; r++) {
        const float *row = s->rows.from + s->rows.at[r];
        float *to = s->to + r * s->pitch;
        vec squares = {0};
        for (int64_t k = 0; k < whole; k += WORD_LANES)
            split(vec_load(row + k), vec_load(row + k + LANES), to + k, LANES, &squares);
        if (rest)
            split(load_rest(row + whole, rest), load_rest(row + whole + LANES, rest - LANES),
                  to + whole, LANES, &squares);
        s->notes[r] = (struct row_note){.spread = are_safe(squares) ? FLT_MAX : 0};
        least = s->notes[r].spread > 0 ? least : 0;
    }
    return least;
}

SPECIALIZED vec weights_at(const struct panel_staging *s, int64_t k, int64_t column)
{
    return k < s->depth ? vec_load(s->plain + k * s->width + column) : (vec){0};
}

static float pack_split(const struct panel_staging *s)
{
    vec squares = {0};
    for (int64_t step = 0; step < s->depth; step += WORD_LANES)
        for (int64_t k = step; k < step + LANES; k++)
            for (int64_t c = 0; c < s->width; c += LANES)
                split(weights_at(s, k, c), weights_at(s, k + LANES, c), s->to + k * s->width + c,
                      LANES * s->width, &squares);
    return are_safe(squares) ? 1 : INFINITY;
}

/* ---- Attention's blocks. The tiles add to `c` itself. ---- */

static void prefetch_columns(struct matrix m, int64_t rows, int64_t column, int vectors)
{
    for (int64_t r = 0; m.at && r < rows; r++)
        for (int v = 0; v < vectors; v++)
            __builtin_prefetch(m.at + r * m.pitch + column + v * VEC_STEP, 0, 2);
}

static void multiply_blocks(const struct block_product *p)
{
    const ptrdiff_t size = sizeof(float), c_pitch = p->c_pitch * size;
    for (int64_t r = 0; p->kept && r < p->rows; r++)
        for (float *c = p->c + r * p->c_pitch, *end = c + p->columns; c < end; c += LANES)
            vec_store(c, vec_load(c) * p->kept[r]);
    for (int64_t column = 0; column < p->columns; column += 2 * VEC_STEP)
        for (int64_t row = 0; row < p->rows; row += BLOCK_ROWS) {
            const int vectors = p->columns - column > LANES ? 2 : 1;
            struct amx_block b = {(const char *)(p->a.at + row * p->a.pitch),
                                  (const char *)(p->b.at + column), p->a.pitch * size,
                                  p->b.pitch * size,
                                  p->rows - row > AMX_ROWS ? AMX_ROWS * p->a.pitch * size : 0};
            float *c = p->c + row * p->c_pitch + column;
            if (p->kept)
                AMX_MOVE_SUMS(tile_load, c, c_pitch, b.lower ? AMX_ROWS : 0, vectors);
            else
                amx_clear();
            for (int64_t k = 0; k < p->depth; k += AMX_ROWS) {
                amx_step(b, vectors, LOADS_X | LOADS_W);
                b.x += AMX_ROW_BYTES;
                b.w += AMX_ROWS * b.w_pitch;
            }
            prefetch_columns(p->ahead[row / BLOCK_ROWS % MOST_AHEAD], p->depth, column, vectors);
            AMX_MOVE_SUMS(tile_store, c, c_pitch, b.lower ? AMX_ROWS : 0, vectors);
        }
}

/* At the tiles' peak a unit would take 1/16 of a cycle, and split 3/16. These estimates are of
 * under half that speed, which is what a like product has reached on a Sapphire Rapids. */
static const struct format bf16 = {ON_TILES,
                                   .terms = 2,
                                   .name = AMX_NAME,
                                   .packing = "bf16 for tiles",
                                   .copies = 1,
                                   .cycles = {0.15, 5, 3, 2},
                                   .multiply = multiply_bf16,
                                   .blocks = &(const struct block_multiplier){multiply_blocks},
                                   .round_along = round_along,
                                   .copy_along = copy_along,
                                   .round_across = round_across,
                                   .copy_across = copy_across};
static const struct format in_parts = {ON_TILES,
                                       .terms = 2,
                                       .name = AMX_NAME " in parts",
                                       .packing = "f32 in two parts",
                                       .copies = 2,
                                       .cycles = {0.4, 6, 10, 6},
                                       .multiply = multiply_split,
                                       .stage = stage_split,
                                       .pack = pack_split};

const struct float_matrices float_matrices_amx = {&bf16, &in_parts};
