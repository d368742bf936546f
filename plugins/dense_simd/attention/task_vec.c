#include "task.h"

#include "../../common/loops/transpose.h"
#include "../../common/simd/row_math.h"

#include <float.h>

SPECIALIZED int lanes_from(int64_t at, int64_t length)
{
    return (int)min64(LANES, length - at);
}

/* Zeros fill the last vector. */
SPECIALIZED void copy_row(float *to, const float *from, int64_t length, float factor)
{
    int64_t at = 0;
    for (; at + LANES <= length; at += LANES)
        vec_store(to + at, vec_load(from + at) * factor);
    if (at < length)
        vec_store(to + at, vec_load_first(from + at, (int)(length - at)) * factor);
}

/* A block's values in whole vectors: where they lie, or a copy. */
static struct matrix values_of(const struct task *t, const struct keys *block, bool must_copy)
{
    const struct matrix from = block->values, to = {t->copy, t->value_pitch};
    const int64_t count = range_size(block->range), length = t->p->value_depth;
    if (length % LANES == 0 && !must_copy)
        return from;
    for (int64_t key = 0; key < count; key++)
        copy_row((float *)to.at + key * to.pitch, from.at + key * from.pitch, length, 1);
    return to;
}

/* A scale below 1 goes to the queries and one above to the scores, so that it overflows neither. */
static float early_scale(const opd_attention_params *p)
{
    return fabs(p->scale) <= 1 ? (float)p->scale : 1;
}

static void start(struct task *t)
{
    const int64_t count = t->count, depth = t->p->depth, pitch = t->depth_pitch;
    const float scale = early_scale(t->p);
    float *queries = t->queries;
    for (int64_t r = 0; r < count; r++)
        copy_row(queries + r * pitch, t->rows[r].query, depth, scale);
    for (int r = 0; r < t->count; r += LANES) {
        vec_store(t->largest + r, vec_splat(-FLT_MAX));
        vec_store(t->total + r, (vec){0});
    }
}

static void scale_and_cap(const struct task *t, int64_t rows, int64_t length, ptrdiff_t pitch)
{
    const float scale = fabs(t->p->scale) <= 1 ? 1 : (float)t->p->scale, cap = (float)t->p->softcap;
    for (int64_t r = 0; r < rows && (scale != 1 || cap > 0); r++)
        for (float *at = t->scores + r * pitch, *end = at + length; at < end; at += LANES) {
            const vec x = vec_load(at) * scale;
            vec_store(at, cap > 0 ? cap * vec_tanh(x / cap) : x);
        }
}

/* ---- What is added to the scores: the bias, the mask, and -infinity outside the window ---- */

struct terms {
    float largest; /* NaN if any is, and perhaps if some are huge. */
    bool are_zero;
};

/* Whether the first `count` rows' windows hold all those keys. Windows only move forward. */
static bool all_see(const struct task *t, int count, struct range keys)
{
    return t->rows[count - 1].window.begin <= keys.begin && t->rows[0].window.end >= keys.end;
}

/* Which terms a loop is built for. The first two have a value for each key, and no window. */
enum term_kind { ONE_FLOAT, ONE_FLAG, ANY_TERMS };

SPECIALIZED vec load_term(const float *from, ptrdiff_t step, int64_t key, int lanes)
{
    return step ? vec_load_some(from + key, lanes) : vec_splat(*from);
}

SPECIALIZED vec load_flags(const uint8_t *from, ptrdiff_t step, int64_t key, int lanes, float shut)
{
    const ivec flags = step ? bytes_to_ints(from + key, lanes) : (ivec){0} + *from;
    return vec_select(flags == 0, vec_splat(shut), (vec){0});
}

SPECIALIZED vec terms_at(const struct task *t, const struct row *row, int64_t key, int lanes,
                         enum term_kind kind)
{
    if (kind != ANY_TERMS)
        return kind == ONE_FLAG ? load_flags(row->mask, 1, key, lanes, t->fill)
                                : load_term(row->bias ? row->bias : row->mask, 1, key, lanes);
    vec x = row->bias ? load_term(row->bias, t->bias_step, key, lanes) : (vec){0};
    if (row->mask)
        x += t->mask_is_bool ? load_flags(row->mask, t->mask_step, key, lanes, t->fill)
                             : load_term(row->mask, t->mask_step, key, lanes);
    if (key >= row->window.begin && key + lanes <= row->window.end)
        return x;
    const ivec lane = {QUADS(0, 1, 2, 3)};
    return vec_select((lane >= (int)clamp64(row->window.begin - key, 0, LANES)) &
                          (lane < (int)clamp64(row->window.end - key, 0, LANES)),
                      x, vec_splat(-INFINITY));
}

/* The terms' sum is NaN if one is, and otherwise only if their largest is far above 0. */
SPECIALIZED struct terms list_terms_as(const struct task *t, int count, struct range keys,
                                       enum term_kind kind)
{
    const int rest = (int)(range_size(keys) % LANES);
    vec largest = vec_splat(-INFINITY), sum = {0};
    ivec bits = {0};
    float *to = t->terms;
    for (int r = 0; r < count; r++, to += KEY_PITCH) {
        const struct row row = t->rows[r];
        int64_t at = 0;
        for (; at < range_size(keys) - rest; at += LANES) {
            const vec x = terms_at(t, &row, keys.begin + at, LANES, kind);
            vec_store(to + at, x);
            largest = vec_at_least(largest, x);
            bits |= (ivec)x;
            sum += x;
        }
        if (rest) {
            const vec x = keep_first(terms_at(t, &row, keys.begin + at, rest, kind), rest, 0);
            vec_store(to + at, x);
            largest = vec_at_least(largest, keep_first(x, rest, -INFINITY));
            bits |= (ivec)x;
            sum += x;
        }
    }
    return (struct terms){isnan(lanes_sum(sum)[0]) ? NAN : lanes_largest(largest)[0],
                          !vec_true_lanes((vec)bits != 0)};
}

/* Writes the terms of the first `count` rows, unless it is plain that they are all zero. */
static struct terms list_terms(const struct task *t, int count, struct range keys)
{
    const bool is_open = all_see(t, count, keys), has_bias = t->rows[0].bias,
               has_mask = t->rows[0].mask;
    if (is_open && !has_bias && !has_mask)
        return (struct terms){0, true};
    if (!is_open || has_bias == has_mask || !(has_bias ? t->bias_step : t->mask_step))
        return list_terms_as(t, count, keys, ANY_TERMS);
    return t->mask_is_bool ? list_terms_as(t, count, keys, ONE_FLAG)
                           : list_terms_as(t, count, keys, ONE_FLOAT);
}

/* Where a mask replaces scores, they become 0 before its terms are added. A score is at
 * scores[row * row_step + key * key_step]. */
static void erase_masked(const struct task *t, struct range keys, ptrdiff_t row_step,
                         ptrdiff_t key_step)
{
    const ptrdiff_t step = t->mask_step;
    for (int r = 0; t->mask_replaces && r < t->count; r++) {
        const uint8_t *flags = (const uint8_t *)t->rows[r].mask + keys.begin * step;
        float *scores = t->scores + r * row_step;
        for (int64_t key = 0; key < range_size(keys); key++)
            if (!flags[key * step])
                scores[key * key_step] = 0;
    }
}

static bool is_blind(const struct task *t)
{
    for (struct range left = t->rows[0].window; left.begin < left.end; left.begin += MOST_KEYS) {
        const struct range keys = {left.begin, min64(left.end, left.begin + MOST_KEYS)};
        if (list_terms(t, 1, keys).largest != -INFINITY)
            return false;
    }
    return true;
}

/* ---- A few rows: a vector holds neighbouring channels, and then the scores of one row ---- */

enum { DOT_KEYS = 4, MOST_DOT_ROWS = 3 };

SPECIALIZED void add_dots(vec sums[][DOT_KEYS], const struct matrix queries,
                          const float *const *keys, int64_t at, int lanes, int rows)
{
    UNROLL
    for (int i = 0; i < DOT_KEYS; i++) {
        const vec key = vec_load_some(keys[i] + at, lanes);
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][i] = vec_fma(key, vec_load(queries.at + r * queries.pitch + at), sums[r][i]);
    }
}

/* Each group of four lanes gets the four vectors' sums. */
SPECIALIZED vec sum_four(vec x[DOT_KEYS])
{
    vec_transpose_quads(x);
    vec sum = (x[0] + x[1]) + (x[2] + x[3]);
    UNROLL
    for (int distance = 4; distance < LANES; distance *= 2)
        sum += vec_swap_lanes(sum, distance);
    return sum;
}

/* The scores of some rows from number `first` on. The first rows prefetch the block's values. */
SPECIALIZED void score_rows(const struct task *t, const struct keys *block, int first, int rows)
{
    const struct matrix queries = {t->queries + first * t->depth_pitch, t->depth_pitch};
    const struct keys b = *block;
    const int64_t count = range_size(b.range), depth = t->p->depth;
    const int64_t fetched = first ? 0 : t->p->value_depth;
    float *scores = t->scores + (ptrdiff_t)first * KEY_PITCH;
    for (int64_t key = 0; key < count; key += DOT_KEYS) {
        const float *keys[DOT_KEYS];
        vec sums[MOST_DOT_ROWS][DOT_KEYS] = {{{0}}};
        UNROLL
        for (int i = 0; i < DOT_KEYS; i++)
            keys[i] = b.keys.at + min64(key + i, count - 1) * b.keys.pitch;
        /* In the order of their addresses, or the processor's own prefetcher loses the stream. */
        for (int i = 0; i < DOT_KEYS; i++)
            for (int64_t at = 0; at < fetched; at += LINE_FLOATS)
                __builtin_prefetch(b.values.at + (key + i) * b.values.pitch + at);
        int64_t at = 0;
        for (; at + LANES <= depth; at += LANES)
            add_dots(sums, queries, keys, at, LANES, rows);
        if (at < depth)
            add_dots(sums, queries, keys, at, (int)(depth - at), rows);
        UNROLL
        for (int r = 0; r < rows; r++) {
            const vec four = sum_four(sums[r]);
            memcpy(scores + (ptrdiff_t)r * KEY_PITCH + key, &four, DOT_KEYS * sizeof(float));
        }
    }
}

/* Turns a row's scores into shares of its new total, and returns the share of the earlier keys. As
 * the shares add up to 1, the sums are never larger than the values. */
static float soften_row(struct task *t, int r, int64_t count, bool has_terms)
{
    float *scores = t->scores + (ptrdiff_t)r * KEY_PITCH;
    vec largest = vec_splat(t->largest[r]), total = {0};
    for (int64_t at = 0; at < count; at += LANES) {
        vec x = vec_load(scores + at);
        if (has_terms)
            x += vec_load(t->terms + (ptrdiff_t)r * KEY_PITCH + at);
        x = keep_first(x, lanes_from(at, count), -INFINITY);
        vec_store(scores + at, x);
        largest = vec_at_least(largest, x);
    }
    largest = lanes_largest(largest);
    for (int64_t at = 0; at < count; at += LANES) {
        vec x = vec_load(scores + at) - largest;
        vec_exponentials(&x, 1, 1);
        vec_store(scores + at, x);
        total += x;
    }
    const float earlier = t->total[r] * vec_exp_nonpositive(t->largest[r] - largest)[0];
    t->largest[r] = largest[0];
    t->total[r] = earlier + lanes_sum(total)[0];
    const float share = t->total[r] == 0 ? 0 : 1 / t->total[r];
    for (int64_t at = 0; at < count; at += LANES)
        vec_store(scores + at, vec_load(scores + at) * share);
    return earlier * share;
}

static void clear_sums(const struct task *t)
{
    memset(t->sums, 0, (size_t)(t->count * t->value_pitch) * sizeof(float));
}

/* A block's scores prefetch its values, and those the next block's keys. The blocks are so short
 * that both stay in the first cache, and memory is never idle for long. */
static void attend_few(struct task *t, struct range keys)
{
    enum { FEW_KEYS = 32 };
    float kept[FEW_ROWS];
    start(t);
    clear_sums(t);
    for (struct keys block = first_block(t, keys, FEW_KEYS), next; range_size(block.range);
         block = next) {
        const int64_t count = range_size(block.range);
        next = first_block(t, (struct range){block.range.end, keys.end}, FEW_KEYS);
        for (int first = 0; first < t->count; first += MOST_DOT_ROWS) {
            UNROLL
            for (int rows = 1; rows <= MOST_DOT_ROWS; rows++)
                if (rows == min64(MOST_DOT_ROWS, t->count - first))
                    score_rows(t, &block, first, rows);
        }
        scale_and_cap(t, t->count, count, KEY_PITCH);
        const struct terms terms = list_terms(t, t->count, block.range);
        erase_masked(t, block.range, KEY_PITCH, 1);
        for (int r = 0; r < t->count; r++)
            kept[r] = soften_row(t, r, count, !terms.are_zero);
        ISA_SYMBOL(f32_blocks)
            .run(&(struct block_product){
                t->count, count, t->p->value_depth, .a = {t->scores, KEY_PITCH}, .a_step = 1,
                .b = values_of(t, &block, false), .c = t->sums, .c_pitch = t->value_pitch,
                .kept = kept, .ahead = {next.keys}});
    }
    for (int r = 0; r < t->count; r++)
        t->share[r] = 1;
}

/* ---- Many rows: a vector holds neighbouring rows ----
 *
 * The scores are keys times turned queries. So the keys are read where they lie, and the softmax
 * needs no sum across lanes. */

/* Rounds to bf16 units in `to`. */
static struct matrix rounded(void (*round)(struct rows, float *, ptrdiff_t), struct matrix from,
                             int64_t rows, int64_t length, struct matrix to)
{
    ptrdiff_t at[MOST_ROWS];
    for (int64_t r = 0; r < rows; r++)
        at[r] = r * from.pitch;
    round((struct rows){rows, length, from.at, at}, (float *)to.at, to.pitch);
    return to;
}

static int64_t units_in(const struct task *t, int64_t terms)
{
    return t->bf16 ? format_units(t->bf16, terms) : terms;
}

static void turn_queries(const struct task *t)
{
    const int64_t rows = round_up(t->count, LANES);
    struct matrix queries = {t->queries, t->depth_pitch};
    memset(t->queries + t->count * t->depth_pitch, 0,
           (size_t)((rows - t->count) * t->depth_pitch) * sizeof(float));
    if (t->bf16)
        queries = rounded(t->bf16->round_along, queries, rows, t->p->depth,
                          (struct matrix){t->copy, t->depth_pitch});
    ISA_SYMBOL(transposer)
        .run(&(struct transposition){units_in(t, t->p->depth), rows, t->turned, queries.at,
                                     ROW_PITCH, queries.pitch});
}

/* At least the summed magnitudes of any row, and not finite if a row is not. */
static double bound_rows(struct matrix m, int64_t rows, int64_t length)
{
    vec bound = {0};
    for (int64_t r = 0; r < rows; r++) {
        vec sum = {0};
        for (int64_t at = 0; at < length; at += LANES)
            sum += vec_abs(vec_load_some(m.at + r * m.pitch + at, lanes_from(at, length)));
        bound = vec_max(bound, sum);
    }
    return lanes_sum(bound)[0];
}

/* Whether all of a block's weights would be exactly 0, and times its values too. */
static bool is_shut_out(const struct task *t, const struct keys *block, float largest_term)
{
    const double VANISHES = -104; /* Its exponential is below the least float. */
    if (!(largest_term < VANISHES))
        return false;
    float least = INFINITY;
    for (int r = 0; r < t->count; r++)
        least = t->largest[r] < least ? t->largest[r] : least;
    if (!(largest_term < least))
        return false;
    const int64_t count = range_size(block->range), depth = t->p->depth;
    const double score = 2 * fmax(1, fabs(t->p->scale)) * bound_rows(block->keys, count, depth) *
                         bound_rows((struct matrix){t->queries, t->depth_pitch}, t->count, depth);
    return score < FLT_MAX && largest_term + score - least < VANISHES &&
           isfinite(bound_rows(block->values, count, t->p->value_depth));
}

/* Whether one row's terms stand for them all, as those of a mask for padding do. */
static bool terms_are_shared(const struct task *t)
{
    bool shared = t->p->before == OPD_MAX_ELEMENTS && t->p->after == OPD_MAX_ELEMENTS;
    for (int r = 1; r < t->count && shared; r++)
        shared = t->rows[r].bias == t->rows[0].bias && t->rows[r].mask == t->rows[0].mask;
    return shared;
}

static void add_turned_terms(const struct task *t, int64_t count, bool shared)
{
    for (int64_t r = 0; r < t->count; r += LANES) {
        float *scores = t->scores + r;
        const float *terms = t->terms + (shared ? 0 : r * KEY_PITCH);
        for (int64_t key = 0; key < count; key += 4) {
            vec x[4];
            UNROLL
            for (ptrdiff_t i = 0; i < 4; i++)
                x[i] = shared
                           ? vec_splat(terms[key + i])
                           : vec_load_quads(terms + i * KEY_PITCH + key, (ptrdiff_t)4 * KEY_PITCH);
            if (!shared)
                vec_transpose_quads(x);
            UNROLL
            for (int i = 0; i < 4; i++, scores += ROW_PITCH)
                vec_store(scores, vec_load(scores) + x[i]);
        }
    }
}

/* Two keys' weights as bf16 units, rounded to the nearest. A NaN may be lost, but the total keeps
 * it. */
SPECIALIZED vec weight_units(vec low, vec high)
{
    return (vec)(((uvec)low + 0x8000) >> 16 | (((uvec)high + 0x8000) & 0xffff0000));
}

/* Turns the scores of a vector of rows into weights. In bf16, every second key has those of two.
 * Returns the factor on the earlier weights. */
SPECIALIZED vec soften_rows(struct task *t, int first, int64_t count, bool in_bf16)
{
    const ptrdiff_t pitch = ROW_PITCH;
    float *scores = t->scores + first, *end = scores + round_up(count, ABREAST) * pitch;
    for (float *at = scores + count * pitch; at < end; at += pitch)
        vec_store(at, vec_splat(-INFINITY));
    const vec earlier = vec_load(t->largest + first);
    vec x[ABREAST] = {earlier, earlier, earlier, earlier}, total = {0};
    for (const float *at = scores; at < end; at += ABREAST * pitch) {
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            x[i] = vec_at_least(x[i], vec_load(at + i * pitch));
    }
    const vec largest = vec_at_least(vec_at_least(x[0], x[1]), vec_at_least(x[2], x[3]));
    for (float *at = scores; at < end; at += ABREAST * pitch) {
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            x[i] = vec_load(at + i * pitch) - largest;
        vec_exponentials(x, 1, ABREAST);
        UNROLL
        for (int i = 0; i < ABREAST; i += 1 + in_bf16)
            vec_store(at + i * pitch, in_bf16 ? weight_units(x[i], x[i | 1]) : x[i]);
        total += (x[0] + x[1]) + (x[2] + x[3]);
    }
    const vec kept = vec_exp_nonpositive(earlier - largest);
    vec_store(t->largest + first, largest);
    vec_store(t->total + first, vec_fma(vec_load(t->total + first), kept, total));
    return kept;
}

static void score_block(const struct task *t, const struct keys *block, bool is_paired)
{
    const int64_t count = range_size(block->range);
    const struct matrix keys = t->bf16
                                   ? rounded(t->bf16->round_along, block->keys, count, t->p->depth,
                                             (struct matrix){t->copy, t->depth_pitch})
                                   : block->keys;
    if (is_paired)
        paired_scores_run(t->paired, block->range, t->count, t->scores);
    else
        t->multiplier->run(&(struct block_product){count, units_in(t, t->p->depth), t->count, keys,
                                                   1, .b = {t->turned, ROW_PITCH}, .c = t->scores,
                                                   .c_pitch = ROW_PITCH});
    scale_and_cap(t, count, t->count, ROW_PITCH);
}

/* A product in bf16 has half as many steps as keys, and so prefetches them in two halves. */
static struct matrix second_half(const struct task *t, struct matrix rows, int64_t count)
{
    return (struct matrix){t->bf16 && rows.at ? rows.at + count / 2 * rows.pitch : NULL,
                           rows.pitch};
}

/* Zeros fill the last step of the weights and of the rounded values. For whole tiles, the weights
 * are also turned, so that each row's are neighbours. */
static void fit_to_steps(const struct task *t, int64_t count, struct block_product *p)
{
    for (int64_t unit = ceil_div(count, 2); unit < p->depth; unit++) {
        memset(t->scores + unit * p->a_step, 0, (size_t)t->count * sizeof(float));
        memset(t->copy + unit * t->value_pitch, 0, (size_t)t->value_pitch * sizeof(float));
    }
    if (!t->bf16->takes_whole_tiles)
        return;
    ISA_SYMBOL(transposer)
        .run(
            &(struct transposition){t->count, p->depth, t->terms, t->scores, KEY_PITCH, p->a_step});
    p->a = (struct matrix){t->terms, KEY_PITCH};
    p->a_step = 1;
}

/* Every few rows read all the values again. At a pitch of whole kilobytes those fall in a few sets
 * of the cache, and narrow vectors cannot hide the misses. */
static void weigh_block(const struct task *t, const struct keys *block, const struct keys *next,
                        const float *kept)
{
    const int64_t count = range_size(block->range), width = t->p->value_depth;
    const bool is_crowded = LANES < LINE_FLOATS && block->values.pitch % 256 == 0;
    const struct matrix values = t->bf16 ? rounded(t->bf16->round_across, block->values, count,
                                                   width, (struct matrix){t->copy, t->value_pitch})
                                         : values_of(t, block, is_crowded);
    struct block_product product = {t->count,
                                    units_in(t, count),
                                    width,
                                    .a = {t->scores, 1},
                                    .a_step = t->bf16 ? 2 * ROW_PITCH : ROW_PITCH,
                                    .b = values,
                                    .c = t->sums,
                                    .c_pitch = t->value_pitch,
                                    .kept = kept,
                                    .ahead = {next->keys, next->values,
                                              second_half(t, next->keys, count),
                                              second_half(t, next->values, count)}};
    if (t->bf16)
        fit_to_steps(t, count, &product);
    t->multiplier->run(&product);
}

static void attend_many(struct task *t, struct range keys)
{
    const bool shared = terms_are_shared(t);
    bool has_sums = false;
    float kept[MOST_ROWS];
    start(t);
    turn_queries(t);
    const bool is_paired =
        t->paired && paired_scores_take(t->paired, (struct matrix){t->turned, ROW_PITCH}, t->count,
                                        fmax(1, fabs(t->p->scale)));
    keys.begin -= is_paired ? keys.begin % KEY_STEP : 0;
    if (t->bf16)
        format_enter(t->bf16);
    for (struct keys block = first_block(t, keys, MOST_KEYS), next; range_size(block.range);
         block = next) {
        next = first_block(t, (struct range){block.range.end, keys.end}, MOST_KEYS);
        const struct terms terms = list_terms(t, shared ? 1 : t->count, block.range);
        if (is_shut_out(t, &block, terms.largest))
            continue;
        score_block(t, &block, is_paired);
        if (!terms.are_zero || t->fill == 0 || t->rows[0].bias)
            erase_masked(t, block.range, 1, ROW_PITCH);
        if (!terms.are_zero)
            add_turned_terms(t, range_size(block.range), shared);
        for (int r = 0; r < t->count; r += LANES)
            vec_store(kept + r, t->bf16 ? soften_rows(t, r, range_size(block.range), true)
                                        : soften_rows(t, r, range_size(block.range), false));
        weigh_block(t, &block, &next, has_sums ? kept : NULL);
        has_sums = true;
    }
    if (t->bf16)
        format_leave(t->bf16);
    if (!has_sums)
        clear_sums(t);
    for (int r = 0; r < t->count; r += LANES) {
        const vec total = vec_load(t->total + r);
        vec_store(t->share + r, vec_select(total == 0, total, 1 / total));
    }
}

/* ---- The outputs ---- */

/* 0 times a number is 0 only if that is finite. */
static int store(const struct task *t, int *unsettled)
{
    const int64_t length = t->p->value_depth;
    int count = 0;
    for (int r = 0; r < t->count; r++) {
        const bool is_defined = t->total[r] != 0 || t->p->zero_rows == OPD_ZERO_NAN_ROWS;
        const float *sums = t->sums + r * t->value_pitch, share = is_defined ? t->share[r] : NAN;
        float *output = t->rows[r].output;
        vec zero = {0};
        int64_t at = 0;
        for (; at + LANES <= length; at += LANES) {
            const vec x = vec_load(sums + at) * share;
            vec_store(output + at, x);
            zero = vec_fma(x, (vec){0}, zero);
        }
        if (at < length) {
            const vec x = vec_load(sums + at) * share;
            vec_store_first(output + at, x, (int)(length - at));
            zero = vec_fma(keep_first(x, (int)(length - at), 0), (vec){0}, zero);
        }
        if (vec_true_lanes(zero != 0))
            unsettled[count++] = r;
    }
    return count;
}

const struct task_kernels ISA_SYMBOL(task_kernels) = {attend_few, attend_many, store, is_blind};
