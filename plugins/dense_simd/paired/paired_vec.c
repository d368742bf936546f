#include "paired.h"

#include "../../common/simd/pinned.h"
#include "../guard/norms.h"
#include "../guard/survey.h"
#include "../product/fuse.h"

enum { WIDTH = PAIRED_VECTORS * LANES, SUMS = PAIRED_ROWS * PAIRED_VECTORS };

/* The prefetches in each vector of terms. Each takes a load's place. On AVX-512 it takes five for
 * the tiles of a 7x7 map to cover all the lines of the next weights. Many tiles need fewer. */
enum { FETCHES = LANES == 16 ? 5 : 1, LEAN_FETCHES = LANES == 16 ? 2 : 1 };

/* Of each vector of terms, the first 2 * PAIRS are paired. */
static bool starts_pair(int64_t term)
{
    return term % 2 == 0 && term % LANES < 2L * PAIRS;
}

static bool is_negated(int64_t term)
{
    return starts_pair(term) && (term / LANES * PAIRS + term % LANES / 2) % 2;
}

/* ---- Scaling ---- */

/* The power of two that is to be taken out of a row or column. */
SPECIALIZED vec scale_for(vec norm)
{
    return power_below(norm * (float)M_SQRT2) * (1 / PAIRED_NORM);
}

static void sign_inputs(const float *sizes, int64_t depth, float *input_scales)
{
    for (int64_t k = 0; k < depth; k++)
        input_scales[k] = copysignf(sizes[k], is_negated(k) ? -1 : 1);
}

static bool scale(float *panel, int64_t depth, const float *input_scales, const float *norms)
{
    vec powers[PAIRED_VECTORS];
    for (int v = 0; v < PAIRED_VECTORS; v++) {
        const vec norm = vec_load(norms + v * VEC_STEP);
        powers[v] = scale_for(norm);
        if (vec_true_lanes((powers[v] > 1) | ((powers[v] < FLT_MIN) & (norm > 0))))
            return false;
    }
    for (int v = 0; v < PAIRED_VECTORS; v++, panel += LANES) {
        float *w = panel + (ptrdiff_t)PANEL_HEAD * WIDTH;
        const vec factor = inverse_of(powers[v]);
        dvec term = {0};
        for (int64_t k = 0; k < depth; k++)
            vec_store(w + k * WIDTH, vec_load(w + k * WIDTH) * (1 / input_scales[k]) * factor);
        for (int64_t k = 0; k < depth; k += 2)
            if (starts_pair(k))
                term += __builtin_convertvector(
                    vec_load(w + k * WIDTH) * vec_load(w + (k + 1) * WIDTH), dvec);
        vec_store(panel + (ptrdiff_t)COLUMN_SCALES * WIDTH, powers[v]);
        vec_store(panel + (ptrdiff_t)COLUMN_TERMS * WIDTH, -__builtin_convertvector(term, vec));
    }
    return true;
}

static void unscale(const struct product *p, int64_t depth, const float *input_scales, float *to)
{
    const float *w = p->weights + (ptrdiff_t)PANEL_HEAD * WIDTH;
    const int64_t width = round_up(p->columns, LANES), last = width - LANES;
    _Static_assert(PAIRED_VECTORS == 2, "a row has its first vector and its last");
    const vec scales[] = {vec_load(p->weights), vec_load(p->weights + last)};
    for (int64_t k = 0; k < depth; k++, w += WIDTH, to += width) {
        const vec x[] = {vec_load(w), vec_load(w + last)};
        const float scale = input_scales ? input_scales[k] : 1;
        vec_store(to, input_scales ? x[0] * scales[0] * scale : x[0]);
        vec_store(to + last, input_scales ? x[1] * scales[1] * scale : x[1]);
    }
}

/* ---- The plain product of a few rows ---- */

struct unscaling {
    const float *input_scales; /* NULL if the panel was left alone. */
    vec column_scales[PAIRED_VECTORS];
};

SPECIALIZED void add_plain_terms(vec *sums, int rows, const float *const *in, const float *w,
                                 struct range terms, struct unscaling u)
{
    /* In floats. Weights that are read once are fetched past L2, which keeps the rest of a
     * network's data. A decoder's step gains a tenth by that. */
    enum { AHEAD = 2048 };
    for (int64_t k = terms.begin; k < terms.end; k++) {
        vec weights[PAIRED_VECTORS];
        FORGET_ORIGIN(k);
        UNROLL
        for (int v = 0; v < PAIRED_VECTORS; v++) {
            if (v * LANES % LINE_FLOATS == 0)
                __builtin_prefetch(w + k * WIDTH + v * VEC_STEP + AHEAD, 0, 0);
            weights[v] = vec_load(w + k * WIDTH + v * VEC_STEP);
            if (u.input_scales)
                weights[v] = weights[v] * u.column_scales[v] * u.input_scales[k];
        }
        UNROLL
        for (int i = 0; i < rows * PAIRED_VECTORS; i++)
            sums[i] = vec_accumulate(sums[i], vec_splat(in[i / PAIRED_VECTORS][k]),
                                     weights[i % PAIRED_VECTORS]);
    }
}

/* The product's last row stands in for any that the tile lacks. */
SPECIALIZED void run_plain_tile(const struct product *p, int64_t first, int rows,
                                struct range terms, const float *input_scales, vec *totals)
{
    const struct unscaling u = {input_scales, {vec_load(p->weights), vec_load(p->weights + LANES)}};
    const float *in[PAIRED_ROWS], *w = p->weights + (ptrdiff_t)PANEL_HEAD * WIDTH;
    UNROLL
    for (int r = 0; r < rows; r++)
        in[r] = p->in + p->in_at[min64(first + r, p->rows - 1)];
    for (int64_t k = terms.begin; k < terms.end; k += LONGEST_SUM) {
        vec sums[SUMS];
        UNROLL
        for (int i = 0; i < rows * PAIRED_VECTORS; i++)
            sums[i] = (vec){0};
        add_plain_terms(sums, rows, in, w, (struct range){k, min64(k + LONGEST_SUM, terms.end)}, u);
        UNROLL
        for (int i = 0; i < rows * PAIRED_VECTORS; i++)
            totals[i] += sums[i];
    }
}

static void store_row(const struct product *p, int64_t row, int vectors, vec *sums)
{
    for (int v = 0; v < vectors; v++)
        fuse_and_store(&p->fusion, sums + v, 1, 1, p->out, p->out_at + row, v * VEC_STEP,
                       (int)min64(LANES, p->columns - v * VEC_STEP));
}

static void load_bias(const struct product *p, vec *bias)
{
    for (int64_t v = 0; v * LANES < p->columns; v++)
        bias[v] = bias_at(&p->fusion, v * LANES, (int)min64(LANES, p->columns - v * LANES));
}

static void multiply_plainly(const struct product *p, struct range terms, const float *input_scales)
{
    for (int64_t first = 0; first < p->rows; first += PAIRED_ROWS) {
        const int64_t rows = min64(PAIRED_ROWS, p->rows - first);
        vec totals[SUMS] = {0};
        for (int64_t r = 0; r < rows; r++)
            load_bias(p, totals + r * PAIRED_VECTORS);
        UNROLL
        for (int height = 1; height <= PAIRED_ROWS; height *= 2)
            if (rows <= height && 2 * rows > height)
                run_plain_tile(p, first, height, terms, input_scales, totals);
        for (int64_t r = 0; r < rows; r++)
            store_row(p, first + r, (int)ceil_div(p->columns, LANES), totals + r * PAIRED_VECTORS);
    }
}

/* ---- Staging: two passes over four rows at a time ---- */

SPECIALIZED float *tile_at(const struct paired_rows *rows, int64_t first)
{
    return rows->values + first * round_up(rows->depth, LANES);
}

struct staging {
    struct abreast rows;
    vec factors[ABREAST], terms[ABREAST];
};

SPECIALIZED void copy_column(struct staging *s, const float *input_scales, int64_t at, int lanes)
{
    const vec scale = vec_load_some(input_scales + at, lanes);
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        const vec x = vec_load_some(s->rows.in[i] + at, lanes) * scale * s->factors[i];
        vec_store(s->rows.out[i] + at * PAIRED_ROWS, x);
        s->terms[i] = vec_fma(x, vec_swap_lanes(x, 1), s->terms[i]);
    }
}

/* Returns each row's sum of the products within its pairs. */
SPECIALIZED vec copy_rows(struct staging *s, const float *input_scales, int64_t depth, vec factors)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    const int rest = (int)(depth % LANES);
    s->factors[0] = SHUFFLE_QUADS(factors, factors, 0, 0, 0, 0);
    s->factors[1] = SHUFFLE_QUADS(factors, factors, 1, 1, 1, 1);
    s->factors[2] = SHUFFLE_QUADS(factors, factors, 2, 2, 2, 2);
    s->factors[3] = SHUFFLE_QUADS(factors, factors, 3, 3, 3, 3);
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        s->terms[i] = (vec){0};
    for (int64_t at = 0; at < depth - rest; at += LANES)
        copy_column(s, input_scales, at, LANES);
    if (rest)
        copy_column(s, input_scales, depth - rest, rest);
    UNROLL
    for (int i = 0; i < ABREAST; i++)
        s->terms[i] = (vec)((ivec)s->terms[i] & (lane < 2 * PAIRS) & ((lane & 1) == 0));
    return totals_of_four(s->terms);
}

/* A square root within 7%, by halving the bits' distance from those of 1. An exact one would keep
 * the copy waiting. */
SPECIALIZED vec rough_root(vec x)
{
    return (vec)((ivec)(((uvec)x + ONE_BITS) >> 1) & (x > 0));
}

static float stage(const struct product *p, const float *sizes, const float *input_scales,
                   const struct paired_rows *to)
{
    _Static_assert(ABREAST == 4, "norms_of_four takes four");
    vec least = vec_splat(FLT_MAX);
    for (int64_t first = 0; first < round_up(p->rows, PAIRED_ROWS); first += ABREAST) {
        struct staging s;
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            s.rows.in[i] = p->in + p->in_at[min64(first + i, p->rows - 1)];
            s.rows.out[i] =
                tile_at(to, first / PAIRED_ROWS * PAIRED_ROWS) + (first % PAIRED_ROWS + i) * LANES;
        }
        const struct norms norms = norms_of_four(s.rows.in, sizes, to->depth);
        const vec spreads = spreads_of(norms);
        least = vec_at_most(least, spreads);
        memcpy(to->spreads + first, &spreads, ABREAST * sizeof(float));
        if (!vec_true_lanes(spreads >= to->least_spread))
            continue;
        const vec powers = scale_for(rough_root(norms.squares));
        const vec terms = copy_rows(&s, input_scales, to->depth, inverse_of(powers));
        memcpy(to->scales + first, &powers, ABREAST * sizeof(float));
        memcpy(to->terms + first, &terms, ABREAST * sizeof(float));
    }
    return -lanes_largest(-least)[0];
}

/* ---- The tile ---- */

SPECIALIZED vec held(vec x)
{
    KEEP_ORDER(x);
    return x;
}

/* A row's value for all the lanes. Folded, it is an operand of each instruction that uses it.
 * That doubles the loads, but on a Zen 4 a broadcast of its own takes an adder's turn. */
struct broadcast {
    const float *from;
    vec lanes;
    bool is_folded;
};

SPECIALIZED struct broadcast broadcast_of(const float *from, bool is_folded)
{
    struct broadcast x = {from, .is_folded = is_folded};
#if defined(VEC_AVX2) || defined(VEC_AVX512)
    if (!is_folded) /* Straight from memory, whatever its neighbours tempt the compiler to. */
        __asm__ volatile("vbroadcastss %1, %0" : "=v"(x.lanes) : "m"(*from));
#else
    x.lanes = vec_splat(*from);
#endif
    return x;
}

SPECIALIZED vec broadcast_add(struct broadcast x, vec w)
{
#if defined(VEC_AVX512)
    if (x.is_folded) {
        vec sum;
        __asm__ volatile("vaddps %2%{1to16%}, %1, %0" : "=v"(sum) : "v"(w), "m"(*x.from));
        return sum;
    }
#endif
    return held(x.lanes + w);
}

struct form {
    int rows, vectors;
    bool folds;
    bool is_lean; /* It prefetches only LEAN_FETCHES in each vector of terms. */
};

SPECIALIZED void add_pair(vec *sums, struct form form, const float *x, const float *w)
{
    vec w0[PAIRED_VECTORS], w1[PAIRED_VECTORS];
    UNROLL
    for (int v = 0; v < form.vectors; v++) {
        w0[v] = held(vec_load(w + v * VEC_STEP));
        w1[v] = held(vec_load(w + v * VEC_STEP + WIDTH));
    }
    UNROLL
    for (ptrdiff_t r = 0; r < form.rows; r++, sums += form.vectors) {
        const struct broadcast x0 = broadcast_of(x + r * LANES, form.folds),
                               x1 = broadcast_of(x + r * LANES + 1, form.folds);
        vec a[PAIRED_VECTORS], b[PAIRED_VECTORS];
        UNROLL
        for (int v = 0; v < form.vectors; v++) {
            a[v] = broadcast_add(x0, w1[v]);
            b[v] = broadcast_add(x1, w0[v]);
        }
        UNROLL
        for (int v = 0; v < form.vectors; v++)
            sums[v] = pinned(vec_accumulate(sums[v], a[v], b[v]), (int)r * form.vectors + v);
    }
}

SPECIALIZED void add_term(vec *sums, struct form form, const float *x, const float *w)
{
    vec w0[PAIRED_VECTORS];
    UNROLL
    for (int v = 0; v < form.vectors; v++)
        w0[v] = held(vec_load(w + v * VEC_STEP));
    UNROLL
    for (ptrdiff_t r = 0; r < form.rows; r++, sums += form.vectors) {
        const struct broadcast x0 = broadcast_of(x + r * LANES, form.folds);
        UNROLL
        for (int v = 0; v < form.vectors; v++) {
            sums[v] = form.folds ? vec_accumulate_from(sums[v], x0.from, w0[v])
                                 : vec_accumulate(sums[v], x0.lanes, w0[v]);
            sums[v] = pinned(held(sums[v]), (int)r * form.vectors + v);
        }
    }
}

struct lookahead {
    const char *at;
    ptrdiff_t step;
    int64_t more; /* Than FETCHES, for each vector of terms. It is negative for a lean form. */
};

SPECIALIZED void look_ahead(struct lookahead *ahead)
{
    __builtin_prefetch(ahead->at, 0, 2);
    ahead->at += ahead->step;
}

struct sweep {
    const struct product *p;
    struct paired_rows rows;
    vec bias[PAIRED_VECTORS];
    struct range terms;
    struct lookahead ahead;
};

SPECIALIZED bool has_all_rows(const struct sweep *s, int64_t first, int rows)
{
    bool all = first + rows <= s->p->rows;
    for (int r = 0; s->rows.least_spread > 0 && all && r < rows; r++)
        all = s->rows.spreads[first + r] >= s->rows.least_spread;
    return all;
}

/* For a tile that lacks rows or columns, or has rows that are left out. */
static void store_ragged(const struct sweep *s, int64_t first, int vectors, vec *sums)
{
    const struct product *p = s->p;
    for (int64_t r = first; r < min64(first + PAIRED_ROWS, p->rows); r++, sums += vectors)
        if (s->rows.spreads[r] >= s->rows.least_spread)
            store_row(p, r, vectors, sums);
}

SPECIALIZED void finish_tile(const struct sweep *s, int64_t first, struct form form, vec *sums)
{
    const struct product *p = s->p;
    const int vectors = form.vectors, last_lanes = (int)p->columns - (vectors - 1) * LANES;
    UNROLL
    for (int i = 0; i < form.rows * vectors; i++)
        sums[i] = vec_fma(sums[i] * vec_load(p->weights + i % vectors * VEC_STEP),
                          vec_splat(s->rows.scales[first + i / vectors]), s->bias[i % vectors]);
    if ((HAS_MASKS || last_lanes == LANES) && has_all_rows(s, first, form.rows)) {
        fuse_and_store(&p->fusion, sums, form.rows, vectors, p->out, p->out_at + first, 0,
                       HAS_MASKS ? last_lanes : LANES);
        return;
    }
    vec copy[SUMS];
    UNROLL
    for (int i = 0; i < form.rows * vectors; i++)
        copy[i] = sums[i];
    store_ragged(s, first, vectors, copy);
}

/* Pairs and single terms take turns, so that the adders and the multipliers both have work. */
SPECIALIZED void add_vector(vec *sums, struct form form, const float *x, const float *w,
                            struct lookahead *ahead)
{
    enum { SINGLES = LANES - 2 * PAIRS };
    UNROLL
    for (ptrdiff_t i = 0; i < PAIRS; i++) {
        if (i < (form.is_lean ? LEAN_FETCHES : FETCHES))
            look_ahead(ahead);
        add_pair(sums, form, x + 2 * i, w + 2 * i * WIDTH);
        UNROLL
        for (ptrdiff_t k = i * SINGLES / PAIRS; k < (i + 1) * SINGLES / PAIRS; k++)
            add_term(sums, form, x + 2L * PAIRS + k, w + (2L * PAIRS + k) * WIDTH);
    }
    for (int64_t more = ahead->more; !form.is_lean && more > 0; more--)
        look_ahead(ahead);
}

/* A row's part of the output and the addend. No hardware prefetcher follows so many rows. */
SPECIALIZED void prefetch_row(const float *out, const float *addend, ptrdiff_t at)
{
    UNROLL
    for (int c = 0; c < WIDTH; c += LINE_FLOATS)
        __builtin_prefetch(out + at + c, 1);
    UNROLL
    for (int c = 0; addend && c < WIDTH; c += LINE_FLOATS)
        __builtin_prefetch(addend + at + c);
}

SPECIALIZED void run_tile(struct sweep *s, int64_t first, struct form form)
{
    const float *panel = s->p->weights, *w = panel + (PANEL_HEAD + s->terms.begin) * WIDTH;
    const float *x = tile_at(&s->rows, first) + s->terms.begin * PAIRED_ROWS;
    const float *const end = x + range_size(s->terms) * PAIRED_ROWS;
    const float *const out = s->p->out, *const addend = s->p->fusion.addend;
    const int count = form.rows * form.vectors;
    const bool is_last = s->terms.end >= s->rows.depth;
    const ptrdiff_t *at = s->p->out_at + first;
    const ptrdiff_t *const at_end =
        at + (is_last && !s->rows.is_output_near ? min64(form.rows, s->p->rows - first) : 0);
    float *partial = s->rows.partial + first * WIDTH;
    struct lookahead ahead = s->ahead;
    vec sums[SUMS];
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = (vec){0};
    if (!s->terms.begin) {
        UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_load(panel + WIDTH + i % form.vectors * VEC_STEP) -
                      s->rows.terms[first + i / form.vectors];
    }
    /* The last chunk prefetches a row in each turn, as many at once would stall it. */
    while (at_end - at > range_size(s->terms) / LANES)
        prefetch_row(out, addend, *at++);
    for (; x < end; x += PAIRED_ROWS * VEC_STEP, w += WIDTH * VEC_STEP) {
        if (at < at_end)
            prefetch_row(out, addend, *at++);
        add_vector(sums, form, x, w, &ahead);
    }
    s->ahead.at = ahead.at;
    if (s->terms.begin) {
        UNROLL
        for (int i = 0; i < count; i++)
            sums[i] += vec_load(partial + i * VEC_STEP);
    }
    if (is_last) {
        finish_tile(s, first, form, sums);
        return;
    }
    UNROLL
    for (int i = 0; i < count; i++)
        vec_store(partial + i * VEC_STEP, sums[i]);
}

/* The last tile is only as tall as it must be, in twos. A last vector alone is rare, and gets whole
 * tiles. */
SPECIALIZED void run_tiles(struct sweep *s, bool folds)
{
    const int64_t rows = round_up(s->p->rows, 2), whole = rows - rows % PAIRED_ROWS;
    if (s->p->columns <= LANES) {
        for (int64_t first = 0; first < rows; first += PAIRED_ROWS)
            run_tile(s, first, (struct form){PAIRED_ROWS, 1, folds, false});
        return;
    }
    for (int64_t first = 0; s->ahead.more < 0 && first < whole; first += PAIRED_ROWS)
        run_tile(s, first, (struct form){PAIRED_ROWS, PAIRED_VECTORS, folds, true});
    for (int64_t first = 0; s->ahead.more >= 0 && first < whole; first += PAIRED_ROWS)
        run_tile(s, first, (struct form){PAIRED_ROWS, PAIRED_VECTORS, folds, false});
    UNROLL
    for (int rest = 2; rest < PAIRED_ROWS; rest += 2)
        if (rows - whole == rest)
            run_tile(s, whole, (struct form){rest, PAIRED_VECTORS, folds, false});
}

/* The tiles share the prefetching evenly: of `p->ahead`, or else of every line of the weights
 * after each chunk. */
static void multiply(const struct product *p, const struct paired_rows *rows, bool folds)
{
    const int64_t vectors = ceil_div(rows->depth, LANES),
                  chunks = ceil_div(rows->depth, rows->chunk);
    const int64_t floats = p->ahead ? rows->ahead_floats : vectors * LANES * WIDTH;
    const int64_t turns = ceil_div(p->rows, PAIRED_ROWS) * vectors;
    const int64_t lines = ceil_div(floats, turns * LINE_FLOATS);
    const int64_t fetches = lines <= LEAN_FETCHES && p->columns > LANES
                                ? LEAN_FETCHES
                                : max64(FETCHES, p->ahead ? 0 : lines);
    struct sweep s = {p, *rows,
                      .ahead = {(const char *)p->ahead,
                                ceil_div(floats * (int64_t)sizeof(float), turns * fetches),
                                fetches - FETCHES}};
    load_bias(p, s.bias);
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        const struct range own = split_evenly(vectors, chunks, chunk);
        s.terms = (struct range){own.begin * LANES, own.end * LANES};
        if (!p->ahead)
            s.ahead.at = (const char *)(p->weights + (PANEL_HEAD + s.terms.end) * WIDTH);
        if (LANES == 16 && folds)
            run_tiles(&s, true);
        else
            run_tiles(&s, false);
    }
}

const struct paired_kernels ISA_SYMBOL(paired_kernels) = {
    PAIRED_ROWS, sign_inputs, scale, unscale, multiply_plainly, stage, multiply};
