/* The tiles over strips.h. Each block has sums of its own, which its scale then adds to the totals.
 * Weights are taken apart in registers, on the units that the products leave idle. */
#include "strips.h"

#include "../../common/simd/dot.h"
#include "../../common/simd/row_math.h"
#include "../product/fuse.h"

enum { V = STRIP_VECTORS, WIDTH = V * LANES, ROW_BYTES = V * BYTE_LANES, LINE_BYTES = 64 };
enum { BYTE_ROWS = VEC_REGISTERS > 16 ? 6 : 4, FLOAT_ROWS = VEC_REGISTERS > 16 ? 4 : 2 };

#if defined(DOT_BYTES) || defined(VEC_GENERIC_LANES)
enum { MOST_BITS = 8 };
#elif defined(byte_products)
enum { MOST_BITS = 4 }; /* Products of whole bytes would saturate. */
#else
enum { MOST_BITS = 0 };
#endif

/* ---- Rows ---- */

/* Up to a vector from `at` on, of a row that ends at `end`. */
SPECIALIZED vec load_until(const float *row, int64_t at, int64_t end)
{
    return at + LANES <= end ? vec_load(row + at)
           : at < end        ? vec_load_first(row + at, (int)(end - at))
                             : (vec){0};
}

/* Returns the factor that rounds some values, and sets the scale that leads back. */
SPECIALIZED vec factor_for(const float *row, struct range some, float *scale)
{
    vec largest = {0}, zero = {0}; /* 0 times a number is 0 only if that is finite. */
    for (int64_t at = some.begin; at < some.end; at += LANES) {
        const vec x = load_until(row, at, some.end);
        largest = vec_at_least(largest, vec_abs(x));
        zero = vec_fma(x, (vec){0}, zero);
    }
    const float most = lanes_largest(largest)[0];
    *scale = vec_true_lanes(zero != 0) ? NAN : most / 127;
    return vec_splat(most >= 0x1p-100F ? 127 / most : 0);
}

/* The whole number is left in the lowest bits too. The product is rounded by itself first. */
#define SHIFT 0x1.8p23F
SPECIALIZED vec shifted(vec x, vec factor)
{
    vec scaled = x * factor;
    KEEP_ORDER(scaled);
    return scaled + SHIFT;
}

static void stage_floats(const struct strip_form *f, const float *row, bool rounds, float *to)
{
    for (int64_t first = 0; first < f->depth; first += f->block) {
        const struct range some = {first, min64(first + f->block, f->depth)};
        float scale = 1;
        const vec factor = rounds ? factor_for(row, some, &scale) : (vec){0};
        for (int64_t at = first; at < first + f->block; at += LANES) {
            const vec x = load_until(row, at, some.end);
            vec_store(to + at, rounds ? (shifted(x, factor) - SHIFT) * scale : x);
        }
    }
}

/* sdot takes the weights as signed, so those of 8 bits and their zero points move down. */
SPECIALIZED int offset_of(bool has_nibbles)
{
    return !has_nibbles * DOT_OFFSET;
}

static void stage_bytes(const struct strip_form *f, const float *row, float *to)
{
    typedef int8_t bytes __attribute__((vector_size(LANES)));
    for (int64_t first = 0; first < f->depth; first += f->block, to += 2 + f->block / 4) {
        const struct range some = {first, min64(first + f->block, f->depth)};
        struct rounded_block *block = (struct rounded_block *)to;
        const vec factor = factor_for(row, some, &block->scale);
        vec total = {0};
        for (int64_t i = 0; i < f->block; i += LANES) {
            const vec x = shifted(load_until(row, first + i, some.end), factor);
            const bytes values = __builtin_convertvector((ivec)x, bytes);
            memcpy(block->values + i, &values, sizeof values);
            total += x - SHIFT;
        }
        const int32_t sum = isnan(block->scale) ? 0 : (int32_t)lanes_sum(total)[0];
        block->term =
            f->zero_bytes ? (uint16_t)-sum : -sum * (f->middle - offset_of(f->has_nibbles));
    }
}

/* ---- A block's weights ---- */

SPECIALIZED const char *units_of(const struct strip_form *f, const char *block)
{
    return block + (ptrdiff_t)WIDTH * (4 + f->zero_bytes);
}

SPECIALIZED ivec whole_zeros(const char *block, ptrdiff_t v)
{
    return bytes_to_ints((const uint8_t *)block + ROW_BYTES + v * LANES, LANES);
}

SPECIALIZED vec zeros_of(const struct strip_form *f, const char *block, ptrdiff_t v)
{
    return f->zero_bytes == 4 ? vec_load((const float *)block + WIDTH + v * LANES)
           : f->zero_bytes    ? __builtin_convertvector(whole_zeros(block, v), vec)
                              : vec_splat((float)f->middle);
}

/* Weight number `i` of each unit, less its zero point. */
SPECIALIZED vec weight_in(ivec units, int i, vec zeros, bool has_nibbles)
{
    const uvec bits = (uvec)units >> (i % 4 * 8 + i / 4 * 4);
    return __builtin_convertvector((ivec)(bits & (has_nibbles ? 15 : 255)), vec) - zeros;
}

SPECIALIZED void expand_as(const struct strip_form *f, const char *block, ptrdiff_t v, float *to,
                           int64_t width, bool has_nibbles)
{
    const int terms = has_nibbles ? 8 : 4;
    for (int64_t b = 0; b < f->blocks; b++, block += f->pitch) {
        const vec scales = vec_load((const float *)block + v * LANES),
                  zeros = zeros_of(f, block, v);
        const char *from = units_of(f, block) + v * BYTE_LANES;
        for (int64_t k = 0; k < f->block; k += terms, from += ROW_BYTES) {
            const ivec units = ints_load(from);
            UNROLL
            for (int i = 0; i < terms; i++, to += width)
                vec_store(to, weight_in(units, i, zeros, has_nibbles) * scales);
        }
    }
}

static void expand(const struct strip_form *f, const char *strip, int vector, float *to,
                   int64_t width)
{
    if (f->has_nibbles)
        expand_as(f, strip, vector, to, width, true);
    else
        expand_as(f, strip, vector, to, width, false);
}

/* ---- One block of a tile ---- */

struct tile {
    int rows;
    bool has_nibbles, in_bytes;
    const float *in; /* The first row's block. */
    ptrdiff_t pitch;
    const char *block;
};

/* A single row has two sets of sums, so that they need not wait for each other. */
SPECIALIZED void add_floats(const struct strip_form *f, struct tile t, vec *totals)
{
    const int terms = t.has_nibbles ? 8 : 4, sets = t.rows > 1 ? 1 : 2;
    const vec zeros[V] = {zeros_of(f, t.block, 0), zeros_of(f, t.block, 1)};
    const char *from = units_of(f, t.block);
    vec sums[FLOAT_ROWS * V] = {0};
    for (const float *in = t.in; in < t.in + f->block; in += terms, from += ROW_BYTES) {
        const ivec units[V] = {ints_load(from), ints_load(from + BYTE_LANES)};
        UNROLL
        for (int i = 0; i < terms * V; i++) {
            const vec w = weight_in(units[i % V], i / V, zeros[i % V], t.has_nibbles);
            UNROLL
            for (int r = 0; r < t.rows; r++) {
                vec *sum = &sums[(r + i / V % sets) * V + i % V];
                *sum = vec_fma(vec_splat(in[r * t.pitch + i / V]), w, *sum);
            }
        }
    }
    UNROLL
    for (int i = 0; i < t.rows * V; i++)
        totals[i] = vec_fma(sets > 1 ? sums[i] + sums[V + i] : sums[i],
                            vec_load((const float *)t.block + i % V * VEC_STEP), totals[i]);
}

#if defined(DOT_BYTES) || !defined(byte_products)
enum { SUMS_IN_WORDS = false };
#define add_fours(sum, w, x) dot_bytes(sum, w, x)
#else
/* Up to 8 of these fit in 16 bits. So 32 terms need just one widening to 32 bits. */
enum { SUMS_IN_WORDS = true };
SPECIALIZED ivec add_fours(ivec sum, ivec w, ivec x)
{
    sum = (ivec)((wvec)sum + byte_products(w, x));
    KEEP_ORDER(sum);
    return sum;
}
#endif

SPECIALIZED const struct rounded_block *row_of(struct tile t, int r)
{
    return (const struct rounded_block *)(t.in + r * t.pitch);
}

SPECIALIZED void add_terms(const struct strip_form *f, struct tile t, struct range terms,
                           ivec *sums)
{
    const int halves = 1 + t.has_nibbles;
    const char *from = units_of(f, t.block) + terms.begin / 4 / halves * ROW_BYTES;
    for (int64_t k = terms.begin; k < terms.end; k += 4L * halves, from += ROW_BYTES) {
        FORGET_ORIGIN(k);
        UNROLL
        for (ptrdiff_t half = 0; half < halves; half++) {
            ivec w[V];
            UNROLL
            for (ptrdiff_t v = 0; v < V; v++) {
                const uvec units = (uvec)ints_load(from + v * BYTE_LANES);
                w[v] = (ivec)(t.has_nibbles ? units >> 4 * half & 0x0f0f0f0f
                                            : units ^ DOT_OFFSET * 0x01010101U);
            }
            UNROLL
            for (int r = 0; r < t.rows; r++) {
                const ivec x = unit_splat((const char *)row_of(t, r)->values + k + 4 * half);
                UNROLL
                for (int v = 0; v < V; v++)
                    sums[r * V + v] = add_fours(sums[r * V + v], w[v], x);
            }
        }
    }
}

SPECIALIZED ivec start_of(struct tile t, int i, bool has_zeros)
{
    const ivec term = unit_splat((const char *)&row_of(t, i / V)->term);
    return has_zeros ? word_products(whole_zeros(t.block, i % V) - offset_of(t.has_nibbles), term)
                     : term;
}

SPECIALIZED void add_bytes(const struct strip_form *f, struct tile t, vec *totals)
{
    ivec sums[BYTE_ROWS * V];
    if (f->zero_bytes) {
        UNROLL
        for (int i = 0; i < t.rows * V; i++)
            sums[i] = start_of(t, i, true);
    } else {
        UNROLL
        for (int i = 0; i < t.rows * V; i++)
            sums[i] = start_of(t, i, false);
    }
    if (!SUMS_IN_WORDS)
        add_terms(f, t, (struct range){0, f->block}, sums);
    for (int64_t k = 0; SUMS_IN_WORDS && k < f->block; k += 32) {
        ivec words[BYTE_ROWS * V] = {0};
        add_terms(f, t, (struct range){k, min64(k + 32, f->block)}, words);
        UNROLL
        for (int i = 0; i < t.rows * V; i++)
            sums[i] += word_products(words[i], (ivec){0} + 0x10001);
    }
    UNROLL
    for (int i = 0; i < t.rows * V; i++)
        totals[i] = vec_fma(__builtin_convertvector(sums[i], vec) * row_of(t, i / V)->scale,
                            vec_load((const float *)t.block + i % V * VEC_STEP), totals[i]);
}

/* ---- Tiles ---- */

/* Each block of each tile prefetches `step` more bytes. */
struct lookahead {
    const char *at;
    ptrdiff_t step;
};

SPECIALIZED void run_tile(const struct strip_form *form, const struct product *p, int64_t first,
                          struct tile t, struct lookahead *ahead)
{
    const struct strip_form f = *form;
    vec totals[BYTE_ROWS * V];
    UNROLL
    for (int i = 0; i < t.rows * V; i++) {
        const int64_t left = p->columns - i % V * VEC_STEP;
        totals[i] =
            left > 0 ? bias_at(&p->fusion, i % V * VEC_STEP, (int)min64(LANES, left)) : (vec){0};
    }
    t.pitch = p->pitch;
    t.in = p->in + first * t.pitch;
    t.block = (const char *)p->weights;
    const char *at = ahead->at;
    for (int64_t b = 0; b < f.blocks;
         b++, t.block += f.pitch, t.in += t.in_bytes ? 2 + f.block / 4 : f.block) {
        for (ptrdiff_t i = 0; i < ahead->step; i += LINE_BYTES)
            __builtin_prefetch(at + i, 0, 2);
        at += ahead->step;
        if (t.in_bytes)
            add_bytes(&f, t, totals);
        else
            add_floats(&f, t, totals);
    }
    ahead->at = at;
    if (p->columns == WIDTH) {
        fuse_and_store(&p->fusion, totals, t.rows, V, p->out, p->out_at + first, 0, LANES);
        return;
    }
    vec ragged[BYTE_ROWS * V];
    UNROLL
    for (int i = 0; i < t.rows * V; i++)
        ragged[i] = totals[i];
    for (int i = 0; i < t.rows * V; i++)
        if (p->columns > i % V * VEC_STEP)
            fuse_and_store(&p->fusion, ragged + i, 1, 1, p->out, p->out_at + first + i / V,
                           i % V * VEC_STEP, (int)min64(LANES, p->columns - i % V * VEC_STEP));
}

SPECIALIZED void multiply(const struct strip_form *f, const struct product *p, bool in_bytes,
                          bool has_nibbles)
{
    const int most = in_bytes ? BYTE_ROWS : FLOAT_ROWS;
    const int64_t tiles = ceil_div(p->rows, most);
    struct lookahead ahead = {(const char *)p->ahead, ceil_div(f->pitch, tiles)};
    for (int64_t first = 0; first < p->rows; first += most) {
        UNROLL
        for (int rows = most; rows > 0; rows--)
            if (rows == min64(most, p->rows - first))
                run_tile(f, p, first, (struct tile){rows, has_nibbles, .in_bytes = in_bytes},
                         &ahead);
    }
}

static void multiply_floats(const struct strip_form *f, const struct product *p)
{
    if (f->has_nibbles)
        multiply(f, p, false, true);
    else
        multiply(f, p, false, false);
}

static void multiply_bytes(const struct strip_form *f, const struct product *p)
{
    if (MOST_BITS >= 4 && f->has_nibbles)
        multiply(f, p, true, true);
    else if (MOST_BITS == 8)
        multiply(f, p, true, false);
}

const struct blocked_kernels ISA_SYMBOL(blocked_kernels) = {
    DOT_NAME,    LANES,           BYTE_ROWS,      MOST_BITS, stage_floats,
    stage_bytes, multiply_floats, multiply_bytes, expand};
