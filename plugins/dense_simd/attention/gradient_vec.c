#include "gradient.h"

#include "../../common/loops/transpose.h"
#include "../../common/simd/bytes.h"
#include "../../common/simd/row_math.h"
#include "../../common/simd/stored.h"

#include <float.h>
#include <string.h>

/* ---- Moving rows ---- */

enum { ROWS_AHEAD = 16 };

struct block {
    float *at;
    ptrdiff_t pitch;
    int64_t rows, length;
};

static struct stored_rows from_row(const struct gradient_task *t, struct stored_rows rows,
                                   int64_t first)
{
    return (struct stored_rows){stored_at(rows.at, first * rows.pitch, t->is_short), rows.pitch};
}

/* Zeros fill each row's last vector. */
static struct block load_rows(const struct gradient_task *t, struct stored_rows from,
                              struct block to)
{
    const bool is_short = LANES == LINE_FLOATS && t->is_short;
    for (int64_t r = 0; r < to.rows; r++)
        for (int64_t c = 0; c < to.length; c += LANES) {
            __builtin_prefetch(stored_at(from.at, (r + ROWS_AHEAD) * from.pitch + c, is_short));
            vec_store(to.at + r * to.pitch + c,
                      stored_load(from.at, r * from.pitch + c, (int)min64(LANES, to.length - c),
                                  is_short));
        }
    return to;
}

static void store_rows(const struct gradient_task *t, struct block from, struct stored_rows to)
{
    const bool is_short = LANES == LINE_FLOATS && t->is_short;
    for (int64_t r = 0; r < from.rows; r++)
        for (int64_t c = 0; c < from.length; c += LANES)
            stored_store(to.at, r * to.pitch + c, vec_load(from.at + r * from.pitch + c),
                         (int)min64(LANES, from.length - c), is_short);
}

SPECIALIZED void prefetch_row(const struct gradient_task *t, struct stored_rows rows, int64_t row,
                              int64_t length)
{
    for (int64_t c = 0; c < length; c += LINE_FLOATS << t->is_short)
        __builtin_prefetch(stored_at(rows.at, row * rows.pitch + c, t->is_short), 0, 2);
}

static struct block turned(struct block from, float *to, ptrdiff_t pitch)
{
    ISA_SYMBOL(transposer)
        .run(&(struct transposition){from.length, from.rows, to, from.at, pitch, from.pitch});
    return (struct block){to, pitch, from.length, from.rows};
}

/* Up to GRADIENT_ROWS rows as the format's units, for sums that run along them. */
static struct block units_along(const struct gradient_task *t, struct block from, float *to)
{
    if (!is_rounded(t->format))
        return from;
    ptrdiff_t at[GRADIENT_ROWS];
    for (int64_t r = 0; r < from.rows; r++)
        at[r] = r * from.pitch;
    t->format->round_along((struct rows){from.rows, from.length, from.at, at}, to, from.pitch);
    return (struct block){to, from.pitch, from.rows, format_units(t->format, from.length)};
}

/* The same for sums that run across them. */
static struct block units_across(const struct gradient_task *t, struct block from, float *to)
{
    if (!is_rounded(t->format))
        return from;
    const int64_t units = format_units(t->format, from.rows);
    ptrdiff_t at[GRADIENT_ROWS];
    for (int64_t r = 0; r < 2 * units; r++)
        at[r] = r < from.rows ? r * from.pitch : ZERO_ROW;
    t->format->round_across((struct rows){2 * units, from.length, from.at, at}, to, from.pitch);
    return (struct block){to, from.pitch, units, from.length};
}

/* c = a b, or if `kept` is set, c = kept * c + a b. */
static void multiply(const struct gradient_task *t, struct block a, struct matrix b, struct block c,
                     const float *kept)
{
    t->format->blocks->run(&(struct block_product){
        a.rows, a.length, c.length, {a.at, a.pitch}, 1, b, c.at, c.pitch, .kept = kept});
}

/* ---- The keys and the values ---- */

static void stage_side(const struct gradient_task *t, const struct side *side,
                       struct stored_rows from)
{
    const int64_t keys = t->p->keys;
    const bool is_keys = side == &t->keys;
    for (int64_t first = 0; first < keys; first += GRADIENT_ROWS) {
        float *plain = t->plain_keys + first / t->format->terms * side->pitch;
        float *room = is_keys && !is_rounded(t->format) ? plain : side->rows;
        struct block rows = {room, side->pitch, min64(GRADIENT_ROWS, keys - first), side->depth};
        load_rows(t, from_row(t, from, first), rows);
        if (is_keys)
            units_across(t, rows, plain);
        /* Whole vectors of keys are multiplied, and stale denormals there would be slow. */
        memset(room + rows.rows * side->pitch, 0,
               (size_t)((-rows.rows & (LANES - 1)) * side->pitch) * sizeof(float));
        rows.rows = round_up(rows.rows, LANES);
        turned(units_along(t, rows, t->left), side->turned + first, t->key_pitch);
    }
    memset(side->grads, 0, (size_t)(side->depth * t->key_pitch) * sizeof(float));
}

static void start(const struct gradient_task *t, struct stored_rows keys, struct stored_rows values)
{
    stage_side(t, &t->keys, keys);
    stage_side(t, &t->values, values);
}

static void store_side(const struct gradient_task *t, const struct side *side,
                       struct stored_rows to)
{
    for (int64_t first = 0; first < t->p->keys; first += GRADIENT_ROWS) {
        const struct block some = {side->grads + first, t->key_pitch, side->depth,
                                   min64(GRADIENT_ROWS, t->p->keys - first)};
        store_rows(t, turned(some, side->rows, side->pitch), from_row(t, to, first));
    }
}

static void finish(const struct gradient_task *t, struct stored_rows key_grads,
                   struct stored_rows value_grads)
{
    store_side(t, &t->keys, key_grads);
    store_side(t, &t->values, value_grads);
}

/* ---- The softmax and its gradient ---- */

SPECIALIZED vec mask_terms(const struct query_block *b, int64_t row, int64_t key, int lanes)
{
    const ptrdiff_t at = row * b->mask.pitch + key * b->mask_step;
    if (!b->mask_is_bool) {
        const float *terms = (const float *)b->mask.at + at;
        return b->mask_step ? vec_load_some(terms, lanes) : vec_splat(*terms);
    }
    const uint8_t *flags = (const uint8_t *)b->mask.at + at;
    const ivec is_open = b->mask_step ? bytes_to_ints(flags, lanes) : (ivec){0} + *flags;
    return vec_select(is_open == 0, vec_splat(-INFINITY), (vec){0});
}

/* Finishes a row's scores, with -infinity from key number `seen` on, and returns their largest. */
SPECIALIZED vec finish_scores(const struct gradient_task *t, const struct query_block *b,
                              int64_t row, int64_t seen)
{
    float *scores = t->keys.scores + row * t->key_pitch;
    const float scale = (float)t->p->scale;
    vec largest = vec_splat(-FLT_MAX);
    for (int64_t key = 0; key < seen; key += LANES) {
        const int lanes = (int)min64(LANES, seen - key);
        vec x = vec_load(scores + key) * scale;
        if (b->mask.at)
            x += mask_terms(b, row, key, lanes);
        x = keep_first(x, lanes, -INFINITY);
        vec_store(scores + key, x);
        largest = vec_at_least(largest, x);
    }
    return lanes_largest(largest);
}

/* Turns a row's two products into its weights and slopes, which are 0 from `seen` to `keys`. */
static void soften_row(const struct gradient_task *t, const struct query_block *b, int64_t row,
                       int64_t keys)
{
    const int64_t seen = min64(b->queries.begin + row + t->p->after + 1, keys);
    float *weights = t->keys.scores + row * t->key_pitch,
          *slopes = t->values.scores + row * t->key_pitch;
    const vec largest = finish_scores(t, b, row, seen);
    vec total = {0}, mean = {0};
    float *last = slopes + (seen - 1) / LANES * LANES;
    vec_store(last, keep_first(vec_load(last), (int)(slopes + seen - last), 0));
    for (int64_t key = 0; key < seen; key += LANES) {
        vec x = vec_load(weights + key) - largest;
        vec_exponentials(&x, 1, 1);
        vec_store(weights + key, x);
        total += x;
        mean = vec_fma(x, vec_load(slopes + key), mean);
    }
    total = lanes_sum(total);
    const vec share = vec_select(total == 0, total, 1 / total);
    const float scale = (float)t->p->scale;
    mean = lanes_sum(mean) * share;
    int64_t key = 0;
    for (; key < seen; key += LANES) {
        const vec weight = vec_load(weights + key) * share;
        vec_store(weights + key, weight);
        vec_store(slopes + key, weight * scale * (vec_load(slopes + key) - mean));
    }
    for (; key < keys; key += LANES) {
        vec_store(weights + key, (vec){0});
        vec_store(slopes + key, (vec){0});
    }
}

/* ---- A block of queries ---- */

static struct block scores_of(const struct gradient_task *t, const struct side *side, int64_t rows,
                              int64_t keys)
{
    return (struct block){side->scores, t->key_pitch, rows, keys};
}

/* side->grads += side->rows, turned, times `scores`. */
static void add_to_grads(const struct gradient_task *t, const struct side *side,
                         struct block scores)
{
    float ones[GRADIENT_ROWS];
    for (int i = 0; i < GRADIENT_ROWS; i++)
        ones[i] = 1;
    const struct block b = units_across(t, scores, t->right);
    for (int64_t first = 0; first < side->depth; first += GRADIENT_ROWS) {
        const struct block rows = {side->rows + first, side->pitch, scores.rows,
                                   min64(GRADIENT_ROWS, side->depth - first)};
        multiply(t, turned(units_across(t, rows, t->result), t->left, odd_lines(GRADIENT_ROWS)),
                 (struct matrix){b.at, b.pitch},
                 (struct block){side->grads + first * t->key_pitch, t->key_pitch, rows.length,
                                scores.length},
                 ones);
    }
}

static void add_block(const struct gradient_task *t, const struct query_block *b)
{
    const int64_t rows = range_size(b->queries),
                  keys = min64(b->queries.end + t->p->after, t->p->keys);
    const struct block weights = scores_of(t, &t->keys, rows, keys),
                       slopes = scores_of(t, &t->values, rows, keys);
    for (int i = 0; i < 2; i++) {
        const struct side *side = i ? &t->values : &t->keys;
        const struct block own =
            load_rows(t, i ? b->output_grad : b->query,
                      (struct block){side->rows, side->pitch, rows, side->depth});
        multiply(t, units_along(t, own, t->left), (struct matrix){side->turned, t->key_pitch},
                 i ? slopes : weights, NULL);
    }
    for (int64_t row = 0; row < rows; row++) {
        prefetch_row(t, b->query_grad, row, t->keys.depth);
        prefetch_row(t, b->query, rows + row, t->keys.depth);
        prefetch_row(t, b->output_grad, rows + row, t->values.depth);
        soften_row(t, b, row, keys);
    }
    const struct block query_grads = {t->result, t->keys.pitch, rows, t->keys.depth};
    multiply(t, units_along(t, slopes, t->right), (struct matrix){t->plain_keys, t->keys.pitch},
             query_grads, NULL);
    store_rows(t, query_grads, b->query_grad);
    add_to_grads(t, &t->keys, slopes);
    add_to_grads(t, &t->values, weights);
}

const struct gradient_kernels ISA_SYMBOL(attention_gradient) = {start, add_block, finish};
