/* Scales and rounds the operands of tile.h, and vouches for rows that the survey's bound misses. */
#include "../guard/norms.h"
#include "../product/fuse.h"
#include "tile.h"

/* The most that rows and columns are scaled to, as norms and as elements. Rounding adds up to 128
 * to a norm. With pairs, an input and a weight must add up to under 2^15. */
struct limits {
    float row_norm, column_norm, input, weight;
    float deviation; /* The format's. */
    bool pairs;
};

#define PLAIN_DEVIATION 1e-5F
#define PAIRED_DEVIATION 1.7e-5F

/* A row whose norm is held to the limit on its elements needs no search for its largest. But beside
 * a typical result the error grows with the root of the depth, so a deep row gets that search. */
SPECIALIZED struct limits limits_of(bool pairs, int64_t depth)
{
    enum { DEEP = 1536 };
    if (!pairs)
        return (struct limits){32600, 65000, 32600, 32600, PLAIN_DEVIATION, false};
    return (struct limits){depth > DEEP ? 46000 : 20000,
                           depth > DEEP ? 46000 : 106000,
                           20000,
                           12700,
                           PAIRED_DEVIATION,
                           true};
}

SPECIALIZED vec nearest_whole(vec x)
{
    const vec shift = vec_splat(0x1.8p23F);
    return (x + shift) - shift;
}

/* ---- Weights ---- */

/* One vector of a panel's columns. */
struct columns {
    const float *plain, *sizes;
    int64_t depth, width;
};

SPECIALIZED vec weight_at(struct columns c, int64_t k)
{
    return k < c.depth ? vec_load(c.plain + k * c.width) * (1 / c.sizes[k]) : (vec){0};
}

/* Gives the columns' largest magnitudes, and their norms over those. */
static vec measure_columns(struct columns c, vec *largest)
{
    vec most = {0}, squares = {0};
    for (int64_t k = 0; k < c.depth; k++)
        most = vec_at_least(most, vec_abs(weight_at(c, k)));
    *largest = vec_at_least(most, vec_splat(LEAST_SCALED_NORM * 0x1p-10F));
    const vec inverse = 1 / *largest;
    for (int64_t k = 0; k < c.depth; k++)
        squares = vec_fma(weight_at(c, k) * inverse, weight_at(c, k) * inverse, squares);
    return vec_sqrt(squares);
}

/* Returns the sum of the products within its pairs. */
static ivec round_columns(struct columns c, vec factor, bool pairs, float *to)
{
    const int64_t paired = pairs ? c.depth / WORD_LANES * LANES : 0;
    ivec term = {0}, before = {0};
    for (int64_t unit = 0; 2 * unit < c.depth; unit++, to += c.width) {
        const uvec low =
            (uvec) __builtin_convertvector(nearest_whole(weight_at(c, 2 * unit) * factor), ivec);
        const uvec high = (uvec) __builtin_convertvector(
            nearest_whole(weight_at(c, 2 * unit + 1) * factor), ivec);
        const ivec both = (ivec)((low & UINT16_MAX) | high << 16);
        ints_store(to, both);
        if (unit < paired && unit % 2 && unit % LANES < 2L * INT16_PAIRS)
            term = dot_words(term, before, both);
        before = both;
    }
    return term;
}

static float pack_within(const struct panel_staging *s, struct limits limits)
{
    const float ROUNDING = 0.29F; /* The deviation of one rounding. */
    const int64_t width = s->width;
    vec least = vec_splat(limits.column_norm);
    for (int64_t first = 0; first < s->width; first += LANES) {
        const struct columns c = {s->plain + first, s->sizes, s->depth, s->width};
        vec largest;
        const vec norm = measure_columns(c, &largest);
        const vec top = vec_at_most(limits.column_norm / norm, vec_splat(limits.weight));
        float *head = s->to + first;
        const ivec term = round_columns(c, top / largest, limits.pairs, head + INT16_HEAD * width);
        vec_store(head + COLUMN_SCALES * width, largest / top);
        vec_store(head + COLUMN_FACTORS * width, top / largest);
        ints_store(head + COLUMN_STARTS * width, (ivec)(0 - (uvec)term));
        vec_store(head + COLUMN_NORMS * width, top * norm);
        least = vec_at_most(least, vec_select(norm > 0, top * norm, least));
    }
    const float deviation = ROUNDING * hypotf(1 / limits.input, 1 / -lanes_largest(-least)[0]);
    return fmaxf(1, deviation / limits.deviation);
}

/* ---- Rows: two passes over four at a time ---- */

struct four {
    const float *in[ABREAST];
    float *out[ABREAST];
    vec factors[ABREAST];
    ivec terms[ABREAST];
    const float *ahead;
};

/* What a row has left, up to a vector. */
SPECIALIZED vec load_rest(const float *from, int64_t left)
{
    return left >= LANES ? vec_load(from) : left > 0 ? vec_load_first(from, (int)left) : (vec){0};
}

/* For each of a vector of terms, an offset within (-1/2, 1/2). Multiples of the golden ratio are
 * evenly spread over any run of terms, and over every second or third. */
SPECIALIZED vec dither_at(int64_t first)
{
    const uint32_t GOLDEN = 0x9e3779b9;
    const uvec turns = (uvec){QUADS(0, 1, 2, 3)} * GOLDEN + (uint32_t)first * GOLDEN;
    return __builtin_convertvector((ivec)turns, vec) * 0x1.fep-33F;
}

/* The guard counts on errors that cancel. Those of many small values might not: below one half, all
 * would round toward 0. So a small value rounds up or down by chance, in proportion, and 0 stays. A
 * large one errs by too little of its own term to matter. */
SPECIALIZED vec dithered(vec x, vec dither)
{
    const float SMALL = 64;
    return x + (vec)((ivec)dither & (vec_abs(x) < SMALL));
}

SPECIALIZED void round_vector(struct four *f, const float *sizes, int64_t at, int64_t left,
                              bool pairs)
{
    const vec low = load_rest(sizes + at, left), high = load_rest(sizes + at + LANES, left - LANES);
    const vec dithers[] = {dither_at(at), dither_at(at + LANES)};
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        const ivec x = (ivec)words_round(
            dithered(load_rest(f->in[i] + at, left) * low * f->factors[i], dithers[0]),
            dithered(load_rest(f->in[i] + at + LANES, left - LANES) * high * f->factors[i],
                     dithers[1]));
        ints_store(f->out[i] + at / 2, x);
        if (f->ahead)
            __builtin_prefetch(f->ahead + (at / 2 * ABREAST + i * VEC_STEP), 0, 2);
        if (pairs)
            f->terms[i] = dot_words(f->terms[i], x, (ivec)vec_swap_lanes((vec)x, 1));
    }
}

/* As totals_of_four, over the first lane of each pair. */
SPECIALIZED ivec totals_of_pairs(const ivec *terms)
{
    const ivec is_paired = (ivec){QUADS(0, 0, 2, 2)} < 2 * INT16_PAIRS;
    vec halves[2];
    UNROLL
    for (ptrdiff_t i = 0; i < 2; i++)
        halves[i] = SHUFFLE_QUADS((vec)(terms[2 * i] & is_paired),
                                  (vec)(terms[2 * i + 1] & is_paired), 0, 2, LANES, LANES + 2);
    uvec all = (uvec)SHUFFLE_QUADS(halves[0], halves[1], 0, 2, LANES, LANES + 2) +
               (uvec)SHUFFLE_QUADS(halves[0], halves[1], 1, 3, LANES + 1, LANES + 3);
    UNROLL
    for (int distance = 4; distance < LANES; distance *= 2)
        all += (uvec)vec_swap_lanes((vec)all, distance);
    return (ivec)all;
}

SPECIALIZED ivec round_rows(struct four *f, const float *sizes, int64_t depth, vec factors,
                            bool pairs)
{
    const int64_t rest = depth % WORD_LANES;
    f->factors[0] = SHUFFLE_QUADS(factors, factors, 0, 0, 0, 0);
    f->factors[1] = SHUFFLE_QUADS(factors, factors, 1, 1, 1, 1);
    f->factors[2] = SHUFFLE_QUADS(factors, factors, 2, 2, 2, 2);
    f->factors[3] = SHUFFLE_QUADS(factors, factors, 3, 3, 3, 3);
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        f->terms[i] = (ivec){0};
    for (int64_t at = 0; at < depth - rest; at += WORD_LANES)
        round_vector(f, sizes, at, WORD_LANES, pairs);
    if (rest)
        round_vector(f, sizes, depth - rest, rest, false);
    return pairs ? totals_of_pairs(f->terms) : (ivec){0};
}

/* Lane i of each group of four gets the largest magnitude in row i. */
static vec largest_of_four(const float *const *rows, const float *sizes, int64_t depth)
{
    vec most[ABREAST] = {0}, all = {0};
    for (int64_t at = 0; at < depth; at += LANES) {
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            most[i] = vec_at_least(most[i], vec_abs(load_rest(rows[i] + at, depth - at) *
                                                    load_rest(sizes + at, depth - at)));
    }
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        all = vec_select(((ivec){QUADS(0, 1, 2, 3)} & 3) == i, lanes_largest(most[i]), all);
    return all;
}

/* The witnesses are the units that are larger than most of the 1-norm's other holders. */
static void examine(const struct row_staging *s, int64_t row, float factor, struct evidence *e)
{
    const float *in = s->rows.from + s->rows.at[row], *units = s->to + row * s->pitch;
    const int64_t depth = s->rows.length;
    vec squares = {0}, mass = {0};
    for (int64_t at = 0; at < depth; at += LANES) {
        const vec x =
            load_rest(in + at, depth - at) * load_rest(s->sizes + at, depth - at) * factor;
        const ivec words = (ivec)bf16_widen(shorts_load(units + at / 2, LANES)) >> 16;
        const vec rounded = __builtin_convertvector(words, vec), error = x - rounded;
        squares = vec_fma(error, error, squares);
        mass += vec_abs(rounded);
    }
    e->factor = factor;
    e->error = sqrtf(lanes_sum(squares)[0]);
    e->mass = lanes_sum(mass)[0];
    const int32_t least = (int32_t)(e->mass / (float)min64(depth / 2, 3L * MOST_WITNESSES));
    int count = 0;
    for (int64_t at = 0; 2 * at < depth && count < MOST_WITNESSES; at += LANES) {
        const ivec sizes =
            dot_words((ivec){0}, (ivec)words_abs((wvec)ints_load(units + at)), (ivec){0} + 0x10001);
        for (unsigned bits = vec_true_lanes(sizes > least); bits && count < MOST_WITNESSES;
             bits &= bits - 1)
            e->witnesses[count++] = (uint16_t)(at + __builtin_ctz(bits));
    }
    e->count = count;
}

SPECIALIZED float stage_within(const struct row_staging *s, struct limits limits)
{
    _Static_assert(ABREAST == 4, "norms_of_four takes four");
    const struct rows rows = s->rows;
    vec least = vec_splat(FLT_MAX);
    for (int64_t first = 0; first < rows.count; first += ABREAST) {
        struct four f;
        f.ahead = s->ahead && first < 4L * LANES ? s->ahead + first * (rows.length / 2) : NULL;
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            const int64_t row = min64(first + i, rows.count - 1);
            f.in[i] = rows.from + rows.at[row];
            f.out[i] = s->to + row * s->pitch;
        }
        const struct norms norms = norms_of_four(f.in, s->sizes, rows.length);
        const vec spreads = spreads_of(norms);
        vec scales = vec_sqrt(norms.squares) * (1 / limits.row_norm);
        if (limits.row_norm > limits.input)
            scales = vec_at_least(scales, largest_of_four(f.in, s->sizes, rows.length) *
                                              (1 / limits.input));
        const vec factors = (vec)((ivec)(1 / scales) & (scales > 0));
        const ivec terms = round_rows(&f, s->sizes, rows.length, factors, limits.pairs);
        least = vec_at_most(least, spreads);
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            s->notes[first + i] = (struct row_note){scales[i], terms[i], spreads[i]};
        if (!s->evidence || !vec_true_lanes(spreads < s->least_spread))
            continue;
        for (int64_t row = first; row < min64(first + ABREAST, rows.count); row++)
            if (s->notes[row].spread > 0 && s->notes[row].spread < s->least_spread)
                examine(s, row, 1 / s->notes[row].scale, &s->evidence[row]);
    }
    return -lanes_largest(-least)[0];
}

/* ---- Vouching ---- */

/* A result errs by at most |row's errors|_2 |column|_2 + |row|_1 / 2. This adds up the magnitudes
 * of its witnesses' terms, until with the bias they make that a small share. */
SPECIALIZED bool vouches_for(const struct product *p, int64_t row, const struct evidence *e,
                             int vectors)
{
    enum { AT_ONCE = 8 };
    const ptrdiff_t width = vectors * VEC_STEP;
    const float *units = p->in + p->in_at[row], *head = p->weights,
                *weights = head + INT16_HEAD * width;
    vec needs[WIDEST_TILE];
    ivec sums[WIDEST_TILE];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const vec norm = vec_load(head + COLUMN_NORMS * width + v * VEC_STEP);
        const vec factor = vec_load(head + COLUMN_FACTORS * width + v * VEC_STEP);
        const vec bias = vec_abs(
            bias_at(&p->fusion, v * VEC_STEP, (int)min64(LANES, p->columns - v * VEC_STEP)));
        const vec need = (e->error * norm + 0.5F * e->mass) * (float)(1 + 1 / REDUCED_SHARE);
        needs[v] = (vec)((ivec)(need - bias * e->factor * factor) & (norm > 0));
        sums[v] = (ivec){0};
    }
    for (int done = 0;;) {
        ivec is_short = {0};
        UNROLL
        for (int v = 0; v < vectors; v++)
            is_short |= ~(__builtin_convertvector(sums[v], vec) >= needs[v]);
        if (!vec_true_lanes(is_short) || done == e->count)
            return !vec_true_lanes(is_short);
        for (const int end = (int)min64(done + AT_ONCE, e->count); done < end; done++) {
            const ptrdiff_t k = e->witnesses[done];
            const ivec x = (ivec)words_abs((wvec)unit_splat((const char *)(units + k)));
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[v] =
                    dot_words(sums[v], x,
                              (ivec)words_abs((wvec)ints_load(weights + k * width + v * VEC_STEP)));
        }
    }
}

static bool vouches(const struct product *p, int64_t row, const struct evidence *e)
{
    if (p->columns <= LANES)
        return vouches_for(p, row, e, 1);
    if (p->columns <= 2L * LANES)
        return vouches_for(p, row, e, 2);
    return p->columns <= 3L * LANES ? vouches_for(p, row, e, 3)
                                    : vouches_for(p, row, e, INT16_WIDEST);
}

/* ---- The entries ---- */

#if defined(VEC_NEON) || !(defined(DOT_BYTES) || defined(DOT_ADDS_APART))
#define UNIT_CYCLES 1.3 /* It takes two multiplications, and more to set them up. */
#elif defined(DOT_BYTES)
#define UNIT_CYCLES 0.5
#else
#define UNIT_CYCLES 0.62 /* Its addition is an instruction of its own. */
#endif

/* clang-format off */
#define FORMAT(symbol, pairs) \
    static float symbol##_stage(const struct row_staging *s) { return stage_within(s, limits_of(pairs, s->rows.length)); } \
    static float symbol##_pack(const struct panel_staging *s) { return pack_within(s, limits_of(pairs, s->depth)); } \
    static void symbol##_multiply(const struct product *p) { ISA_SYMBOL(multiply_int16)(p, pairs); } \
    const struct format ISA_SYMBOL(symbol) = { \
        .name = (pairs) ? DOT_NAME " in pairs" : DOT_NAME, .packing = (pairs) ? "paired int16" : "int16", \
        .terms = 2, .step = 1, .copies = 1, .head = INT16_HEAD, .tile_rows = INT16_ROWS, \
        .tile_vectors = INT16_VECTORS, .widest_tile = INT16_WIDEST, \
        .cycles = {(pairs) ? 0.36 : UNIT_CYCLES, 4, 7, 18}, .multiply = symbol##_multiply, \
        .deviation = (pairs) ? PAIRED_DEVIATION : PLAIN_DEVIATION, \
        .stage = symbol##_stage, .pack = symbol##_pack, .vouches = vouches, \
        .stage_across = ISA_SYMBOL(stage_across_int16), .correlate = ISA_SYMBOL(correlate_int16)};
FORMAT(int16_format, false)
FORMAT(paired_int16_format, CAN_PAIR)
/* clang-format on */
