#include "paired.h"

#include "../common/isa_sizes.h"
#include "../common/row_math.h"
#include "fuse.h"

enum { WIDTH = PAIRED_VECTORS * LANES, SUMS = PAIRED_ROWS * PAIRED_VECTORS };
/* The terms whose weights stay in half of L1 while the tiles pass. */
enum { CHUNK = L1_KB * 1024 / 2 / WIDTH / (int)sizeof(float) };
enum { FETCH_TERMS = LANES == 8 ? 8 : 4 }; /* Between prefetches, which take a load's place. */

/* ---- Scaling ---- */

enum { EXPONENT = 0x7f800000, ONE = 0x3f800000, LARGEST_POWER = 0x7e800000 };

/* The largest power of two that is at most x, or 0 below the normal floats. */
SPECIALIZED vec power_below(vec x)
{
    return vec_at_most((vec)((ivec)x & EXPONENT), (vec)((ivec){0} + LARGEST_POWER));
}

/* For 0 it is 0. */
SPECIALIZED vec inverse_of(vec power)
{
    return (vec)((2 * ONE - (ivec)power) & (power != 0));
}

/* One that is not finite must spoil its own column alone. */
SPECIALIZED vec finite_size(vec w)
{
    return (vec)((ivec)vec_abs(w) & (vec_abs(w) < INFINITY));
}

static void scale_inputs(float *panels, int64_t count, ptrdiff_t panel_floats, struct range inputs,
                         bool again, float *input_scales)
{
    /* What the second round gives the small columns, the large one may lose. */
    const float MOST_AGAIN = 32;
    for (int64_t k = inputs.begin; k < inputs.end; k++) {
        float *row = panels + (PANEL_HEAD + k) * WIDTH;
        vec largest = vec_splat(again ? 1 : 0);
        for (ptrdiff_t at = 0; at < count * panel_floats; at += panel_floats)
            for (ptrdiff_t v = at; v < at + WIDTH; v += LANES) {
                const vec size = finite_size(vec_load(row + v));
                largest = vec_at_least(largest, again ? size * vec_load(panels + v) : size);
            }
        if (again)
            largest = vec_at_most(largest, vec_splat(MOST_AGAIN));
        const float sign = !again && k % (2L * PAIRED_TURN) == PAIRED_TURN ? -1 : 1;
        const vec power = power_below(lanes_largest(largest)), factor = sign * inverse_of(power);
        input_scales[k] = (again ? input_scales[k] : sign) * power[0];
        if (factor[0] == 1)
            continue;
        for (ptrdiff_t at = 0; at < count * panel_floats; at += panel_floats)
            for (ptrdiff_t v = at; v < at + WIDTH; v += LANES)
                vec_store(row + v, vec_load(row + v) * factor);
    }
}

/* For now a column's scale brings a weight of 8 times its mean size to about 1. */
static void measure_columns(float *panel, int64_t depth)
{
    for (int v = 0; v < PAIRED_VECTORS; v++, panel += LANES) {
        vec sum = {0};
        for (int64_t k = 0; k < depth; k++)
            sum += finite_size(vec_load(panel + (PANEL_HEAD + k) * WIDTH));
        vec_store(panel, inverse_of(power_below(sum * (8 / (float)depth))));
    }
}

static void scale_columns(float *panel, int64_t depth)
{
    for (int v = 0; v < PAIRED_VECTORS; v++, panel += LANES) {
        float *w = panel + (ptrdiff_t)PANEL_HEAD * WIDTH;
        vec largest = {0};
        dvec term = {0};
        for (int64_t k = 0; k < depth; k++)
            largest = vec_at_least(largest, finite_size(vec_load(w + k * WIDTH)));
        const vec power = 2 * power_below(largest), factor = inverse_of(power);
        for (int64_t k = 0; k < depth; k++)
            vec_store(w + k * WIDTH, vec_load(w + k * WIDTH) * factor);
        for (int64_t k = 0; k < depth; k += PAIRED_TURN)
            term += __builtin_convertvector(vec_load(w + k * WIDTH) * vec_load(w + (k + 1) * WIDTH),
                                            dvec);
        vec_store(panel + (ptrdiff_t)COLUMN_SCALES * WIDTH, power);
        vec_store(panel + (ptrdiff_t)COLUMN_TERMS * WIDTH, -__builtin_convertvector(term, vec));
    }
}

/* ---- Staging: two passes over four rows at a time ---- */

SPECIALIZED float *tile_at(const struct paired_rows *rows, int64_t first)
{
    return rows->values + first * round_up(rows->depth, LANES);
}

SPECIALIZED void copy_column(const struct abreast *rows, const float *input_scales, vec *largest,
                             int64_t at, int lanes)
{
    const vec scale = vec_load_some(input_scales + at, lanes);
    UNROLL
    for (int i = 0; i < ABREAST; i++) {
        const vec x = vec_load_some(rows->in[i] + at, lanes) * scale;
        vec_store(rows->out[i] + at * PAIRED_ROWS, x);
        largest[i] = vec_at_least(largest[i], vec_abs(x));
    }
}

static void stage(const struct product *p, const float *input_scales, const struct paired_rows *to)
{
    const int64_t depth = to->depth;
    const int rest = (int)(depth % LANES);
    for (int64_t first = 0; first < round_up(p->rows, PAIRED_ROWS); first += ABREAST) {
        struct abreast rows;
        vec largest[ABREAST] = {{0}}, terms[ABREAST] = {{0}}, factors[ABREAST];
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            rows.in[i] = p->in + p->in_at[min64(first + i, p->rows - 1)];
            rows.out[i] =
                tile_at(to, first / PAIRED_ROWS * PAIRED_ROWS) + (first % PAIRED_ROWS + i) * LANES;
        }
        for (int64_t at = 0; at < depth - rest; at += LANES)
            copy_column(&rows, input_scales, largest, at, LANES);
        if (rest)
            copy_column(&rows, input_scales, largest, depth - rest, rest);
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            const vec power = power_below(lanes_largest(largest[i]));
            to->heads[first + i].scale = power[0];
            factors[i] = inverse_of(power);
        }
        for (int64_t at = 0; at < depth; at += LANES) {
            UNROLL
            for (int i = 0; i < ABREAST; i++) {
                const vec x = vec_load(rows.out[i] + at * PAIRED_ROWS) * factors[i];
                vec_store(rows.out[i] + at * PAIRED_ROWS, x);
                terms[i] = vec_fma(x, vec_swap_lanes(x, 1), terms[i]);
            }
        }
        UNROLL
        for (int i = 0; i < ABREAST; i++) {
            float term = 0;
            UNROLL
            for (int lane = 0; lane < LANES; lane += PAIRED_TURN)
                term += terms[i][lane];
            to->heads[first + i].term = term;
        }
    }
}

/* ---- The tile ---- */

SPECIALIZED vec held(vec x)
{
    KEEP_ORDER(x);
    return x;
}

/* Straight from memory, whatever its neighbours tempt the compiler to. */
SPECIALIZED vec broadcast(const float *from)
{
#if defined(VEC_AVX2) || defined(VEC_AVX512)
    vec x;
    __asm__ volatile("vbroadcastss %1, %0" : "=v"(x) : "m"(*from));
    return x;
#else
    return vec_splat(*from);
#endif
}

SPECIALIZED void add_pair(vec *sums, const float *x, const float *w)
{
    const vec w00 = held(vec_load(w)), w01 = held(vec_load(w + LANES));
    const vec w10 = held(vec_load(w + WIDTH)), w11 = held(vec_load(w + WIDTH + LANES));
    UNROLL
    for (ptrdiff_t r = 0; r < PAIRED_ROWS; r++) {
        const vec x0 = broadcast(x + r * LANES), x1 = broadcast(x + r * LANES + 1);
        const vec a = held(x0 + w10), b = held(x1 + w00), c = held(x0 + w11), d = held(x1 + w01);
        sums[2 * r] = vec_accumulate(sums[2 * r], a, b);
        sums[2 * r + 1] = vec_accumulate(sums[2 * r + 1], c, d);
    }
}

SPECIALIZED void add_term(vec *sums, const float *x, const float *w)
{
    const vec w0 = held(vec_load(w)), w1 = held(vec_load(w + LANES));
    UNROLL
    for (ptrdiff_t r = 0; r < PAIRED_ROWS; r++) {
        const vec x0 = broadcast(x + r * LANES);
        sums[2 * r] = vec_accumulate(sums[2 * r], x0, w0);
        sums[2 * r + 1] = vec_accumulate(sums[2 * r + 1], x0, w1);
    }
}

struct sweep {
    const struct product *p;
    struct paired_rows rows;
    vec bias[PAIRED_VECTORS];
    struct range terms;
    const char *ahead;
    ptrdiff_t ahead_step;
};

static void store_ragged(const struct product *p, int64_t first, vec *sums)
{
    for (int64_t r = 0; r < min64(PAIRED_ROWS, p->rows - first); r++)
        for (int64_t v = 0; v * LANES < p->columns; v++)
            fuse_and_store(&p->fusion, sums + r * PAIRED_VECTORS + v, 1, 1, p->out,
                           p->out_at + first + r, v * LANES,
                           (int)min64(LANES, p->columns - v * LANES));
}

SPECIALIZED void finish_tile(const struct sweep *s, int64_t first, vec *sums)
{
    const struct product *p = s->p;
    UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = vec_fma(sums[i] * vec_load(p->weights + i % PAIRED_VECTORS * VEC_STEP),
                          vec_splat(s->rows.heads[first + i / PAIRED_VECTORS].scale),
                          s->bias[i % PAIRED_VECTORS]);
    const int last_lanes = (int)p->columns - (WIDTH - LANES);
    if ((HAS_MASKS ? last_lanes > 0 : last_lanes == LANES) && first + PAIRED_ROWS <= p->rows) {
        fuse_and_store(&p->fusion, sums, PAIRED_ROWS, PAIRED_VECTORS, p->out, p->out_at + first, 0,
                       HAS_MASKS ? last_lanes : LANES);
        return;
    }
    vec copy[SUMS];
    UNROLL
    for (int i = 0; i < SUMS; i++)
        copy[i] = sums[i];
    store_ragged(p, first, copy);
}

SPECIALIZED void run_tile(struct sweep *s, int64_t first)
{
    const float *panel = s->p->weights, *w = panel + (PANEL_HEAD + s->terms.begin) * WIDTH;
    const float *x = tile_at(&s->rows, first) + s->terms.begin * PAIRED_ROWS;
    const float *const end = x + range_size(s->terms) * PAIRED_ROWS;
    float *partial = s->rows.partial + first * WIDTH;
    vec sums[SUMS];
    UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = (vec){0};
    for (; x < end; x += PAIRED_ROWS * VEC_STEP, w += WIDTH * VEC_STEP) {
        UNROLL
        for (ptrdiff_t k = 0; k < LANES; k += PAIRED_TURN) {
            if (k % FETCH_TERMS == 0) {
                __builtin_prefetch(s->ahead, 0, 2);
                s->ahead += s->ahead_step;
            }
            add_pair(sums, x + k, w + k * WIDTH);
            add_term(sums, x + k + 2, w + (k + 2) * WIDTH);
            add_term(sums, x + k + 3, w + (k + 3) * WIDTH);
        }
    }
    if (s->terms.begin) {
        UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] += vec_load(partial + i * VEC_STEP);
    } else {
        UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] += vec_load(panel + WIDTH + i % PAIRED_VECTORS * VEC_STEP) -
                       s->rows.heads[first + i / PAIRED_VECTORS].term;
    }
    if (s->terms.end >= s->rows.depth) {
        finish_tile(s, first, sums);
        return;
    }
    UNROLL
    for (int i = 0; i < SUMS; i++)
        vec_store(partial + i * VEC_STEP, sums[i]);
}

/* The weights that follow each chunk are fetched evenly over its tiles. */
static void multiply(const struct product *p, const struct paired_rows *rows)
{
    const int64_t vectors = ceil_div(rows->depth, LANES), chunks = ceil_div(rows->depth, CHUNK);
    const int64_t fetch_bytes = (int64_t)sizeof(float) * FETCH_TERMS * WIDTH;
    struct sweep s = {p, *rows,
                      .ahead_step = ceil_div(fetch_bytes, ceil_div(p->rows, PAIRED_ROWS))};
    for (int64_t v = 0; v * LANES < p->columns; v++)
        s.bias[v] = bias_at(&p->fusion, v * LANES, (int)min64(LANES, p->columns - v * LANES));
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        const struct range own = split_evenly(vectors, chunks, chunk);
        s.terms = (struct range){own.begin * LANES, own.end * LANES};
        s.ahead = (const char *)(p->weights + (PANEL_HEAD + s.terms.end) * WIDTH);
        for (int64_t first = 0; first < p->rows; first += PAIRED_ROWS)
            run_tile(&s, first);
    }
}

const struct paired_kernels ISA_SYMBOL(paired_kernels) = {
    PAIRED_ROWS, scale_inputs, measure_columns, scale_columns, stage, multiply};
