#include "../../common/loops/shorts_vec.h"
#include "../micro.h"
#include "unary.h"

SPECIALIZED vec apply_binary(vec a, vec b, opd_binary function)
{
    switch (function) {
    case OPD_ADD:
        return a + b;
    case OPD_SUB:
        return a - b;
    case OPD_MUL:
        return a * b;
    case OPD_DIV:
        return a / b;
    case OPD_POW:
        for (int i = 0; i < LANES; i++)
            a[i] = powf(a[i], b[i]);
        return a;
    case OPD_MAX:
        return vec_max(a, b);
    case OPD_MIN:
        return vec_min(a, b);
    default:
        return vec_select(a < 0, a * b, a);
    }
}

/* A constant row is read from one vector of copies, so that the loop has no test in it. */
struct cursor {
    const void *at;
    ptrdiff_t step;
    bool is_short;
};

/* Which of a block's tensors are in bf16. Tests for that would double the time of the usual ones.
 */
enum types { NO_SHORTS, ALL_SHORTS, ALL_BUT_B, ANY_SHORTS };

SPECIALIZED bool is_short_in(enum types types, bool is_b, bool is_short)
{
    return types == ANY_SHORTS ? is_short : types == ALL_SHORTS || (types == ALL_BUT_B && !is_b);
}

SPECIALIZED struct cursor cursor_of(const struct rows *rows, int64_t row, vec *copies,
                                    bool is_short)
{
    const void *values = stored_at(rows->values, row * rows->stride, is_short);
    if (!rows->constant)
        return (struct cursor){values, is_short ? 2 * LANES : 4 * LANES, is_short};
    *copies = vec_splat(is_short ? stored_load(values, 0, 1, true)[0] : *(const float *)values);
    if (is_short)
        shorts_store(copies, __builtin_convertvector((uvec)*copies >> 16, half_wvec), LANES);
    return (struct cursor){copies, 0, is_short};
}

SPECIALIZED vec next_result(struct cursor *in, int inputs, int function, int lanes)
{
    vec x[3];
    UNROLL
    for (int i = 0; i < inputs; i++) {
        x[i] = stored_load(in[i].at, 0, lanes, in[i].is_short);
        in[i].at = (const char *)in[i].at + (lanes == LANES ? in[i].step : 0);
    }
    if (inputs == 1)
        return apply_unary(x[0], (opd_unary)function);
    const vec result = apply_binary(x[0], x[1], (opd_binary)function);
    return inputs == 3 ? result + x[2] : result;
}

SPECIALIZED void run_block(const struct block *block, int inputs, int function, enum types types)
{
    const struct block b = *block;
    const int rest = (int)(b.columns & (LANES - 1));
    const bool short_out = is_short_in(types, false, b.short_out);
    for (int64_t row = 0; row < b.rows; row++) {
        struct cursor in[3];
        vec copies[3];
        UNROLL
        for (int i = 0; i < inputs; i++)
            in[i] = cursor_of(&b.in[i], row, &copies[i],
                              is_short_in(types, i == OPD_BINARY_B, b.in[i].is_short));
        void *out = stored_at(b.out, row * b.out_stride, short_out);
        for (int64_t at = 0; at < b.columns - rest; at += LANES)
            stored_store(out, at, next_result(in, inputs, function, LANES), LANES, short_out);
        if (rest)
            stored_store(out, b.columns - rest, next_result(in, inputs, function, rest), rest,
                         short_out);
    }
}

SPECIALIZED void run_binary(const struct block *block, int function, enum types types)
{
    if (block->in[OPD_BINARY_BIAS].values)
        run_block(block, 3, function, types);
    else
        run_block(block, 2, function, types);
}

static enum types types_of(const struct block *block)
{
    const struct rows *in = block->in;
    if (block->short_out && in[0].is_short && (in[2].is_short || !in[2].values))
        return in[1].is_short ? ALL_SHORTS : ALL_BUT_B;
    return block->short_out || in[0].is_short || in[1].is_short || in[2].is_short ? ANY_SHORTS
                                                                                  : NO_SHORTS;
}

static void binary(const struct block *block, opd_binary function)
{
    const enum types types = HAS_SHORTS ? types_of(block) : NO_SHORTS;
    UNROLL
    for (int known = 0; known <= OPD_PRELU; known++) {
        if (known != (int)function)
            continue;
        if (types == NO_SHORTS)
            run_binary(block, known, NO_SHORTS);
        else if (types == ALL_SHORTS && (known == OPD_ADD || known == OPD_MUL))
            run_binary(block, known, ALL_SHORTS);
        else if (types == ALL_BUT_B && known == OPD_MUL)
            run_binary(block, known, ALL_BUT_B);
        else
            run_binary(block, known, ANY_SHORTS);
    }
}

static void unary(const struct block *block, opd_unary function)
{
    UNROLL
    for (int known = 0; known <= LAST_UNARY; known++)
        if (known == (int)function)
            run_block(block, 1, known, NO_SHORTS);
}

struct float_term {
    const float *values;
    float scale;
    bool constant;
};

SPECIALIZED void sum_vector(float *out, const struct float_term *terms, int count, int64_t at,
                            int lanes)
{
    vec sum = vec_splat(-0.0F);
    for (const struct float_term *term = terms; term < terms + count; term++) {
        const vec x =
            term->constant ? vec_splat(term->values[0]) : vec_load_some(term->values + at, lanes);
        sum = vec_fma(vec_splat(term->scale), x, sum);
    }
    vec_store_some(out + at, sum, lanes);
}

static void sum(void *out, int64_t length, const struct term *terms, int count)
{
    struct float_term floats[OPD_MAX_SLOTS];
    for (int i = 0; i < count; i++)
        floats[i] = (struct float_term){terms[i].values, (float)terms[i].scale, terms[i].constant};
    const int rest = (int)(length % LANES);
    for (int64_t at = 0; at < length - rest; at += LANES)
        sum_vector(out, floats, count, at, LANES);
    if (rest)
        sum_vector(out, floats, count, length - rest, rest);
}

/* One row of each of rotary's tensors. */
struct turning {
    const float *in, *cos, *sin;
    float *out;
};

/* The pairs from number `at` on. Their second elements are `half` further, and those elements'
 * angles `apart` further. */
SPECIALIZED void turn_halves(struct turning t, int64_t at, int lanes, int64_t half, int64_t apart)
{
    const vec x = vec_load_some(t.in + at, lanes), y = vec_load_some(t.in + half + at, lanes);
    vec_store_some(t.out + at,
                   x * vec_load_some(t.cos + at, lanes) - y * vec_load_some(t.sin + at, lanes),
                   lanes);
    vec_store_some(t.out + half + at,
                   y * vec_load_some(t.cos + apart + at, lanes) +
                       x * vec_load_some(t.sin + apart + at, lanes),
                   lanes);
}

SPECIALIZED vec load_angles(const float *from, int64_t at, int lanes, bool by_pair)
{
    return by_pair ? vec_permute(vec_load_first(from + at / 2, lanes / 2),
                                 (ivec){QUADS(0, 1, 2, 3)} >> 1)
                   : vec_load_some(from + at, lanes);
}

SPECIALIZED void turn_neighbours(struct turning t, int64_t at, int lanes, bool by_pair)
{
    const vec x = vec_load_some(t.in + at, lanes), other = vec_swap_lanes(x, 1);
    const vec turned = vec_select(((ivec){QUADS(0, 1, 2, 3)} & 1) == 0, -other, other);
    vec_store_some(t.out + at,
                   x * load_angles(t.cos, at, lanes, by_pair) +
                       turned * load_angles(t.sin, at, lanes, by_pair),
                   lanes);
}

static void rotate(const struct block *b, const opd_rotary_params *p)
{
    const int64_t half = b->columns / 2;
    for (int64_t r = 0; r < b->rows; r++) {
        const struct turning t = {
            b->in[0].values + r * b->in[0].stride, b->in[1].values + r * b->in[1].stride,
            b->in[2].values + r * b->in[2].stride, b->out + r * b->out_stride};
        for (int64_t at = 0; p->interleaved && at < b->columns; at += LANES)
            turn_neighbours(t, at, (int)min64(LANES, b->columns - at), p->by_pair);
        for (int64_t at = 0; !p->interleaved && at < half; at += LANES)
            turn_halves(t, at, (int)min64(LANES, half - at), half, p->by_pair ? 0 : half);
    }
}

const struct arithmetic ISA_SYMBOL(arithmetic) = {VEC_NAME, binary, unary, sum, rotate};
