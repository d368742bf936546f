#include "../loops/shorts_vec.h"
#include "epilogue.h"

struct row {
    float *out;
    const float *in, *bias, *residual;
    vec start; /* The bias, if the row has a single one. */
    vec residual_weight;
    float alpha, beta;
};

SPECIALIZED void finish_vector(const struct row *row, int64_t at, int count, opd_activation kind)
{
    vec x = row->bias ? vec_load_some(row->bias + at, count) : row->start;
    if (row->in)
        x += vec_load_some(row->in + at, count);
    if (row->residual)
        x = vec_fma(row->residual_weight, vec_load_some(row->residual + at, count), x);
    x = vec_activate(x, kind, row->alpha, row->beta);
    vec_store_some(row->out + at, x, count);
}

/* The bias alone is bound by its stores, so it gets loops with no tests in them. Returns how many
 * columns it has done. */
SPECIALIZED int64_t fill(const struct row *row, int64_t columns)
{
    enum { STEP = 4 * LANES };
    int64_t at = 0;
    for (; !row->bias && at + STEP <= columns; at += STEP) {
        UNROLL
        for (int i = 0; i < STEP; i += LANES)
            vec_store(row->out + at + i, row->start);
    }
    for (; row->bias && at + STEP <= columns; at += STEP) {
        UNROLL
        for (int i = 0; i < STEP; i += LANES)
            vec_store(row->out + at + i, vec_load(row->bias + at + i));
    }
    return at;
}

static const float *row_of(const void *term, int64_t offset)
{
    return term ? (const float *)term + offset : NULL;
}

/* These two take a long activation on several vectors at once, and return how far they came. */
SPECIALIZED int64_t activate_rows(const struct epilogue_block *b, opd_activation kind)
{
    int64_t r = 0;
    for (; r < b->rows - 1; r += ABREAST) {
        struct abreast rows;
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            rows.in[i] = (const float *)b->in + min64(r + i, b->rows - 1) * b->in_stride;
            rows.out[i] = (float *)b->out + min64(r + i, b->rows - 1) * b->out_stride;
        }
        activate_abreast(&rows, b->columns, kind);
    }
    return r;
}

SPECIALIZED int64_t activate_parts(const struct row *row, int64_t columns, opd_activation kind)
{
    int64_t at = 0;
    for (; at + ABREAST * VEC_STEP <= columns; at += ABREAST * VEC_STEP) {
        struct abreast parts;
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            parts.in[i] = row->in + i * VEC_STEP;
            parts.out[i] = row->out + i * VEC_STEP;
        }
        activate_column(&parts, at, LANES, kind);
    }
    return at;
}

SPECIALIZED void finish_block(const struct epilogue_block *b, opd_activation kind)
{
    const int64_t columns = b->columns;
    struct row row = {.start = vec_splat(-0.0F), /* The one value whose sum with any x is x. */
                      .residual_weight = vec_splat((float)b->residual_weight),
                      .alpha = b->activation ? (float)b->activation->alpha : 0,
                      .beta = b->activation ? (float)b->activation->beta : 0};
    const bool abreast = is_long(kind) && b->in && !b->bias && !b->residual;
    for (int64_t r = abreast ? activate_rows(b, kind) : 0; r < b->rows; r++) {
        row.out = (float *)b->out + r * b->out_stride;
        row.in = row_of(b->in, r * b->in_stride);
        row.bias = row_of(b->bias, r * b->bias_stride);
        row.residual = row_of(b->residual, r * b->out_stride);
        if (row.bias && b->bias_per_row) {
            row.start = vec_splat(*row.bias);
            row.bias = NULL;
        }
        int64_t at = kind == OPD_IDENTITY && !row.in && !row.residual ? fill(&row, columns) : 0;
        if (abreast)
            at = activate_parts(&row, columns, kind);
        for (; at + LANES <= columns; at += LANES)
            finish_vector(&row, at, LANES, kind);
        if (at < columns)
            finish_vector(&row, at, (int)((columns - at) % LANES), kind);
    }
}

/* ---- With tensors in bf16 ---- */

SPECIALIZED vec sum_at(const struct epilogue_block *b, int64_t r, int64_t at, int count)
{
    const float *bias = row_of(b->bias, r * b->bias_stride);
    vec x =
        b->in ? stored_load(b->in, r * b->in_stride + at, count, b->short_in) : vec_splat(-0.0F);
    if (bias)
        x += b->bias_per_row ? vec_splat(*bias) : vec_load_some(bias + at, count);
    if (b->residual)
        x = vec_fma(vec_splat((float)b->residual_weight),
                    stored_load(b->residual, r * b->out_stride + at, count, b->short_residual), x);
    return x;
}

/* One vector from each of some rows, or with `rows` of 1, neighbours in one row. */
SPECIALIZED void finish_shorts(const struct epilogue_block *b, int64_t r, int rows, int64_t at,
                               int count, opd_activation kind)
{
    const int vectors = rows > 1 ? rows : count > LANES ? count / LANES : 1;
    const int lanes = count > LANES ? LANES : count;
    vec x[ABREAST];
    UNROLL
    for (int i = 0; i < vectors; i++)
        x[i] = rows > 1 ? sum_at(b, r + i, at, lanes) : sum_at(b, r, at + i * VEC_STEP, lanes);
    if (is_long(kind) && b->short_out)
        activate_for_bf16(x, vectors, kind);
    else if (is_long(kind))
        vec_activate_long(x, vectors, kind);
    UNROLL
    for (int i = 0; i < vectors; i++) {
        if (!is_long(kind) && kind != OPD_IDENTITY)
            x[i] =
                vec_activate(x[i], kind, (float)b->activation->alpha, (float)b->activation->beta);
        stored_store(b->out, r * b->out_stride + at + i * (rows > 1 ? b->out_stride : VEC_STEP),
                     x[i], lanes, b->short_out);
    }
}

SPECIALIZED void finish_short_block(const struct epilogue_block *block, opd_activation kind)
{
    const struct epilogue_block b = *block;
    const int64_t whole = b.columns & -VEC_STEP;
    const int64_t tall = is_long(kind) ? b.rows & -ABREAST : 0;
    for (int64_t r = 0; r < tall; r += ABREAST)
        for (int64_t at = 0; at < whole; at += LANES)
            finish_shorts(&b, r, ABREAST, at, LANES, kind);
    for (int64_t r = 0; r < b.rows; r++) {
        int64_t at = r < tall ? whole : 0;
        for (; is_long(kind) && at + ABREAST * VEC_STEP <= whole; at += ABREAST * VEC_STEP)
            finish_shorts(&b, r, 1, at, ABREAST * LANES, kind);
        for (; at < whole; at += LANES)
            finish_shorts(&b, r, 1, at, LANES, kind);
        if (at < b.columns)
            finish_shorts(&b, r, 1, at, (int)(b.columns & (LANES - 1)), kind);
    }
}

__attribute__((noinline)) static void run_on_shorts(const struct epilogue_block *block)
{
    WITH_ACTIVATION(block->activation ? block->activation->kind : OPD_IDENTITY, finish_short_block,
                    block)
}

static void run(const struct epilogue_block *block)
{
    if (HAS_SHORTS && (block->short_in || block->short_residual || block->short_out)) {
        run_on_shorts(block);
        return;
    }
    WITH_ACTIVATION(block->activation ? block->activation->kind : OPD_IDENTITY, finish_block, block)
}

const struct epilogue ISA_SYMBOL(epilogue_f32) = {run};
