/* The filter and the tile are polynomials, evaluated at 0, at pairs of points +p and -p, and at
 * infinity; values are kept in that order. A pair shares its even and its odd terms. Everything
 * about the points folds to constants. */
#include "transforms.h"

#include "../product/fuse.h"

struct kind {
    int tile, kernel;
    bool is_flat;
};

SPECIALIZED int side_of(struct kind kind)
{
    return kind.tile + kind.kernel - 1;
}

SPECIALIZED int pairs_of(struct kind kind)
{
    return side_of(kind) / 2 - 1;
}

/* All are short binary fractions, so B and A are exact. 5/8 and 3/2 give less error than 1 and 2.
 */
SPECIALIZED float point(struct kind kind, int pair)
{
    if (pairs_of(kind) == 2)
        return pair == 0 ? 0.625F : 1.5F;
    return pair == 0 ? 1 : pair == 1 ? 2 : 0.5F;
}

SPECIALIZED float power(float base, int exponent)
{
    float result = 1;
    UNROLL
    for (int i = 0; i < exponent; i++)
        result *= base;
    return result;
}

/* The product of x - p * p over the pairs but `skipped`, as coefficients from the constant up. */
struct polynomial {
    float terms[MOST_SIDE / 2];
    int degree;
};

SPECIALIZED struct polynomial vanishing(struct kind kind, int skipped)
{
    struct polynomial q = {{1}, 0};
    UNROLL
    for (int pair = 0; pair < pairs_of(kind); pair++) {
        if (pair == skipped)
            continue;
        UNROLL
        for (int i = MOST_SIDE / 2 - 1; i >= 0; i--)
            q.terms[i] = (i ? q.terms[i - 1] : 0) - power(point(kind, pair), 2) * q.terms[i];
        q.degree++;
    }
    return q;
}

SPECIALIZED vec add_multiple(vec sum, float factor, vec x)
{
    return factor == 1 ? sum + x : factor == -1 ? sum - x : vec_fma(vec_splat(factor), x, sum);
}

/* The polynomial's coefficients times every second element of `x`. */
SPECIALIZED vec weigh(struct polynomial q, const vec *x)
{
    vec sum = x[(ptrdiff_t)2 * q.degree];
    UNROLL
    for (int i = 0; i < MOST_SIDE / 2 - 1; i++)
        if (i < q.degree)
            sum = add_multiple(sum, q.terms[i], x[(ptrdiff_t)2 * i]);
    return sum;
}

/* B': each row is Lagrange's polynomial for one point, without its denominator. */
SPECIALIZED void spread_input(struct kind kind, const vec *x, vec *values)
{
    values[0] = weigh(vanishing(kind, -1), x);
    UNROLL
    for (int pair = 0; pair < pairs_of(kind); pair++) {
        const vec odd = weigh(vanishing(kind, pair), x + 1);
        const vec even = weigh(vanishing(kind, pair), x + 2);
        values[1 + 2 * pair] = add_multiple(even, point(kind, pair), odd);
        values[2 + 2 * pair] = add_multiple(even, -point(kind, pair), odd);
    }
    values[side_of(kind) - 1] = weigh(vanishing(kind, -1), x + 1);
}

/* Those denominators go with the filter. Pair -1 is the point 0. */
SPECIALIZED float scale(struct kind kind, int pair)
{
    const double square = pair < 0 ? 0 : power(point(kind, pair), 2);
    double denominator = pair < 0 ? 1 : 2 * square;
    UNROLL
    for (int other = 0; other < pairs_of(kind); other++)
        if (other != pair)
            denominator *= square - power(point(kind, other), 2);
    return (float)(1 / denominator);
}

/* G if it is `scaled`, and otherwise A: a polynomial's values from its `count` coefficients. */
SPECIALIZED void evaluate(struct kind kind, const vec *x, int count, bool scaled, vec *values)
{
    values[0] = x[0] * (scaled ? scale(kind, -1) : 1);
    UNROLL
    for (int pair = 0; pair < pairs_of(kind); pair++) {
        const float factor = scaled ? scale(kind, pair) : 1, p = point(kind, pair);
        vec parts[2] = {x[0] * factor, x[1]};
        UNROLL
        for (int i = 2; i < count; i++)
            parts[i % 2] =
                add_multiple(parts[i % 2], i % 2 ? power(p, i - 1) : factor * power(p, i), x[i]);
        values[1 + 2 * pair] = add_multiple(parts[0], factor * p, parts[1]);
        values[2 + 2 * pair] = add_multiple(parts[0], -factor * p, parts[1]);
    }
    values[side_of(kind) - 1] = x[count - 1];
}

/* The adjoint of that: G' or A'. */
SPECIALIZED void collect(struct kind kind, const vec *values, int count, bool scaled, vec *x)
{
    x[0] = values[0] * (scaled ? scale(kind, -1) : 1);
    x[count - 1] = values[side_of(kind) - 1];
    UNROLL
    for (int pair = 0; pair < pairs_of(kind); pair++) {
        const vec plus = values[1 + 2 * pair], minus = values[2 + 2 * pair];
        const vec parts[2] = {plus + minus, plus - minus};
        UNROLL
        for (int i = 0; i < count; i++) {
            const float factor = (scaled ? scale(kind, pair) : 1) * power(point(kind, pair), i);
            x[i] = pair == 0 && i > 0 && i < count - 1 ? parts[i % 2] * factor
                                                       : add_multiple(x[i], factor, parts[i % 2]);
        }
    }
}

enum matrix { INPUT, FILTER, OUTPUT, OUTPUT_GRAD, FILTER_GRAD };

SPECIALIZED int size_before(struct kind kind, enum matrix matrix)
{
    return matrix == FILTER ? kind.kernel : matrix == OUTPUT_GRAD ? kind.tile : side_of(kind);
}

SPECIALIZED int size_after(struct kind kind, enum matrix matrix)
{
    return matrix == FILTER_GRAD ? kind.kernel : matrix == OUTPUT ? kind.tile : side_of(kind);
}

SPECIALIZED void apply(struct kind kind, enum matrix matrix, const vec *from, vec *to)
{
    if (matrix == INPUT)
        spread_input(kind, from, to);
    else if (matrix == FILTER || matrix == OUTPUT_GRAD)
        evaluate(kind, from, size_before(kind, matrix), matrix == FILTER, to);
    else
        collect(kind, from, size_after(kind, matrix), matrix == FILTER_GRAD, to);
}

SPECIALIZED int width_of(struct kind kind, int height)
{
    return kind.is_flat ? 1 : height;
}

/* A square does not fit the registers, so it passes through here, transposed, between its rows'
 * transform and its columns'. */
struct halfway {
    vec columns[MOST_SIDE][MOST_SIDE];
};

/* Reads `pixels` at `channel`, or if that is NULL, `planes`. */
SPECIALIZED void transform_rows(struct kind kind, enum matrix matrix, const float *const *pixels,
                                struct planes planes, int64_t channel, int lanes,
                                struct halfway *half)
{
    const int size = size_before(kind, matrix), width = width_of(kind, size);
    struct walk walk = walk_by(planes.stride * (ptrdiff_t)sizeof(float));
    if (!pixels)
        walk_start(&walk, planes.first + channel);
    UNROLL
    for (int y = 0; y < size; y++) {
        vec row[MOST_SIDE], result[MOST_SIDE];
        UNROLL
        for (int x = 0; x < width; x++)
            row[x] = pixels ? vec_load_some(pixels[y * width + x] + channel, lanes)
                            : vec_load(walk_at(&walk, y * width + x));
        if (kind.is_flat)
            result[0] = row[0];
        else
            apply(kind, matrix, row, result);
        UNROLL
        for (int x = 0; x < width_of(kind, size_after(kind, matrix)); x++)
            half->columns[x][y] = result[x];
    }
}

SPECIALIZED void transform_columns(struct kind kind, enum matrix matrix, const struct halfway *half,
                                   struct planes to, int64_t channel)
{
    const int size = size_after(kind, matrix), width = width_of(kind, size);
    struct walk walk = walk_by(width * to.stride * (ptrdiff_t)sizeof(float));
    float *top = to.first + channel;
    UNROLL
    for (int x = 0; x < width; x++, top += to.stride) {
        vec column[MOST_SIDE];
        apply(kind, matrix, half->columns[x], column);
        walk_start(&walk, top);
        UNROLL
        for (int y = 0; y < size; y++)
            vec_store((float *)walk_at(&walk, y), column[y]);
    }
}

SPECIALIZED void from_pixels(struct kind kind, enum matrix matrix, const float *const *pixels,
                             struct range channels, struct planes to)
{
    for (int64_t c = channels.begin; c < channels.end; c += LANES) {
        struct halfway storage, *half = &storage;
        if (!kind.is_flat)
            FORGET_ORIGIN(half);
        FORGET_ORIGIN(pixels);
        if (c + LANES <= channels.end)
            transform_rows(kind, matrix, pixels, to, c, LANES, half);
        else
            transform_rows(kind, matrix, pixels, to, c, (int)(channels.end - c) % LANES, half);
        transform_columns(kind, matrix, half, to, c - channels.begin);
    }
}

/* Whole vectors, from `taps`, or if that is NULL, from planes. */
SPECIALIZED void to_planes(struct kind kind, enum matrix matrix, const float *const *taps,
                           struct planes from, struct planes to, int64_t floats)
{
    for (int64_t c = 0; c < floats; c += LANES) {
        struct halfway half;
        transform_rows(kind, matrix, taps, from, c, LANES, &half);
        transform_columns(kind, matrix, &half, to, c);
    }
}

/* Unless the tile is `whole`, some of its pixels are OUTSIDE. */
SPECIALIZED void store_columns(struct kind kind, const struct halfway *half, struct outlet to,
                               int64_t channel, int lanes, bool whole)
{
    const vec bias = bias_at(to.fusion, channel, lanes);
    for (int x = 0; x < width_of(kind, kind.tile); x++, to.at += kind.tile) {
        vec column[MOST_SIDE];
        apply(kind, OUTPUT, half->columns[x], column);
        UNROLL
        for (int y = 0; y < kind.tile; y++)
            column[y] += bias;
        if (whole) {
            fuse_and_store(to.fusion, column, kind.tile, 1, to.out, to.at, channel, lanes);
            continue;
        }
        UNROLL
        for (int y = 0; y < kind.tile; y++)
            if (to.at[y] != OUTSIDE)
                fuse_and_store(to.fusion, column + y, 1, 1, to.out, to.at + y, channel, lanes);
    }
}

SPECIALIZED void to_pixels(struct kind kind, struct planes sums, int64_t channels, struct outlet to)
{
    for (int64_t c = 0; c < channels; c += LANES) {
        struct halfway half;
        transform_rows(kind, OUTPUT, NULL, sums, c, LANES, &half);
        if (c + LANES > channels)
            store_columns(kind, &half, to, c, (int)(channels - c) % LANES, false);
        else if (to.is_whole)
            store_columns(kind, &half, to, c, LANES, true);
        else
            store_columns(kind, &half, to, c, LANES, false);
    }
}

/* clang-format off */
#define KIND_OF(m, r, flat) ((struct kind){m, r, flat})
#define FORWARD(m, r, flat) \
    static void input_##m##r##flat(const float *const *pixels, struct range channels, \
                                   struct planes to) \
    { from_pixels(KIND_OF(m, r, flat), INPUT, pixels, channels, to); } \
    static void __attribute__((nonnull)) \
    filter_##m##r##flat(const float *const *taps, struct planes to, int64_t floats) \
    { to_planes(KIND_OF(m, r, flat), FILTER, taps, to, to, floats); } \
    static void output_##m##r##flat(struct planes sums, int64_t channels, \
                                    const struct outlet *to) \
    { to_pixels(KIND_OF(m, r, flat), sums, channels, *to); }
#define ADJOINTS(m, r) \
    static void output_grad_##m##r(const float *const *pixels, struct range channels, \
                                   struct planes to) \
    { from_pixels(KIND_OF(m, r, 0), OUTPUT_GRAD, pixels, channels, to); } \
    static void filter_grad_##m##r(struct planes sums, struct planes taps, int64_t floats) \
    { to_planes(KIND_OF(m, r, 0), FILTER_GRAD, NULL, sums, taps, floats); }
#define MEMBERS(m, r, flat) \
    m, r, (m) + (r) - 1, flat, input_##m##r##flat, filter_##m##r##flat, output_##m##r##flat
#define LIST(m, r, flat) {MEMBERS(m, r, flat), NULL, NULL},
#define LIST_WITH_ADJOINTS(m, r) {MEMBERS(m, r, 0), output_grad_##m##r, filter_grad_##m##r},

#define EACH_WITH_ADJOINTS(X) X(2, 3) X(4, 3) X(2, 5)
#define EACH_OTHER(X) X(6, 3, 0) X(4, 5, 0) X(3, 2, 0) X(5, 2, 0) X(3, 4, 0) X(5, 4, 0) \
                      X(6, 3, 1) X(4, 5, 1) X(5, 2, 1) X(5, 4, 1)
#define BOTH(m, r) FORWARD(m, r, 0) ADJOINTS(m, r)
EACH_WITH_ADJOINTS(BOTH)
EACH_OTHER(FORWARD)

const struct transform_table ISA_SYMBOL(transform_table) = {
    {EACH_WITH_ADJOINTS(LIST_WITH_ADJOINTS) EACH_OTHER(LIST)}};
/* clang-format on */
