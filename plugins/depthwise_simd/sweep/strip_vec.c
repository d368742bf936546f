/* A tile's sums stay in registers. For each row of the filter, a few weights join them, and each
 * input is loaded once and added to every sum that it reaches:
 *
 *     input    x0  x1  x2  x3  x4
 *     sum 0    w0  w1  w2
 *     sum 1        w0  w1  w2
 *     sum 2            w0  w1  w2
 *
 * Two FMA units with a latency of four need eight independent sums just to keep up, and reach
 * their peak only from about ten. With 16 registers, that leaves room for three to seven weights.
 * With 32, a tile is as wide as 14, and holds a whole row of the filter. */
#include "strip.h"

#include "../../common/loops/shorts_vec.h"

typedef vec tile[MAX_TILE_WIDTH]; /* [vector][column] */

enum { MAX_CHUNK = 7, MASK_BITS = 63 };

SPECIALIZED int chunk_taps(struct tile_shape shape)
{
    const int room = STRIP_REGISTERS - shape.vectors * shape.width;
    return shape.taps > 4 && room >= shape.taps ? (int)shape.taps : room > 3 ? 4 : 3;
}

SPECIALIZED ptrdiff_t group_floats(struct tile_shape shape)
{
    return (ptrdiff_t)shape.vectors * LANES;
}

SPECIALIZED uint64_t low_bits(int64_t count)
{
    return (UINT64_C(1) << clamp64(count, 0, MASK_BITS)) - 1;
}

/* Bit j says whether column j is real. For all but MASKED it is a constant. */
SPECIALIZED uint64_t real_columns(const struct strip *s, struct tile_shape shape)
{
    if (shape.edge == MASKED)
        return low_bits(s->real_columns.end) & ~low_bits(s->real_columns.begin);
    const int64_t span = (shape.width - 1) * shape.stride + shape.taps;
    const uint64_t left = shape.edge == LEFT || shape.edge == BOTH ? low_bits(shape.taps / 2) : 0;
    return ~left &
           low_bits(shape.edge == RIGHT || shape.edge == BOTH ? span - shape.taps / 2 : span);
}

/* One row of the filter, from some tap on. */
struct filter_row {
    const char *input;
    const float *weights;
    uint64_t real;
};

SPECIALIZED void add_chunk(vec *sums, struct walk *columns, struct filter_row row, ptrdiff_t vector,
                           int taps, struct tile_shape shape)
{
    vec weights[MAX_CHUNK];
    UNROLL
    for (int k = 0; k < taps; k++)
        weights[k] = vec_load(row.weights + k * VEC_STEP);
    walk_start(columns, row.input);
    UNROLL
    for (int j = 0; j < (shape.width - 1) * shape.stride + taps; j++) {
        const float *column = walk_at(columns, j);
        if (shape.edge != INNER && __builtin_expect(!(row.real >> j & 1), 0))
            continue;
        const vec x = stored_load(column, vector * LANES, LANES, shape.is_short);
        UNROLL
        for (int k = j % (int)shape.stride; k < taps; k += (int)shape.stride) {
            const int t = (j - k) / (int)shape.stride;
            if (k <= j && t < shape.width)
                sums[t] = vec_accumulate(sums[t], x, weights[k]);
        }
    }
}

SPECIALIZED void add_taps(tile sums, const struct strip *s, struct walk *columns,
                          struct filter_row row, int taps, struct tile_shape shape)
{
    add_chunk(sums, columns, row, 0, taps, shape);
    if (shape.vectors == 2) {
        row.weights += s->filter_vector;
        add_chunk(sums + shape.width, columns, row, 1, taps, shape);
    }
}

SPECIALIZED void add_row_by_chunks(tile sums, const struct strip *s, struct walk *columns,
                                   struct filter_row row, struct tile_shape shape)
{
    const int chunk = chunk_taps(shape);
    int64_t left = shape.taps ? shape.taps : s->taps;
    for (; left >= chunk; left -= chunk) {
        add_taps(sums, s, columns, row, chunk, shape);
        row.input += chunk * s->in_column;
        row.weights += chunk * VEC_STEP;
        row.real >>= chunk;
    }
    if (left == 1)
        add_taps(sums, s, columns, row, 1, shape);
    else if (left == 2)
        add_taps(sums, s, columns, row, 2, shape);
    else if (left == 3)
        add_taps(sums, s, columns, row, 3, shape);
}

/* For any stride and any number of taps, at the price of a load for each product. */
SPECIALIZED void add_row_by_taps(tile sums, const struct strip *s, struct filter_row row,
                                 struct tile_shape shape)
{
    const struct range real = s->real_columns;
    for (int64_t k = 0; k < s->taps; k++) {
        const vec weight = vec_load(row.weights + k * LANES);
        UNROLL
        for (int t = 0; t < shape.width; t++) {
            const int64_t j = k + t * s->stride;
            if (shape.edge == INNER || (j >= real.begin && j < real.end))
                sums[t] =
                    vec_fma(stored_load(row.input + j * s->in_column, 0, LANES, shape.is_short),
                            weight, sums[t]);
        }
    }
}

SPECIALIZED void add_rows(tile sums, const struct strip *s, struct walk *columns,
                          struct filter_row row, bool three_rows, struct tile_shape shape)
{
    const ptrdiff_t weights_per_row = (shape.taps ? shape.taps : s->taps) * VEC_STEP;
    if (three_rows) {
        UNROLL
        for (int y = 0; y < 3; y++, row.input += s->in_row, row.weights += weights_per_row) {
            FORGET_ORIGIN(row.input);
            add_row_by_chunks(sums, s, columns, row, shape);
        }
        return;
    }
    for (int64_t y = s->rows; y > 0; y--, row.input += s->in_row, row.weights += weights_per_row)
        if (shape.stride)
            add_row_by_chunks(sums, s, columns, row, shape);
        else
            add_row_by_taps(sums, s, row, shape);
}

SPECIALIZED void store_columns(tile sums, const struct strip *s, char *output, bool is_short,
                               struct tile_shape shape)
{
    struct walk columns = walk_by(s->out_column);
    walk_start(&columns, output);
    UNROLL
    for (int t = 0; t < shape.width; t++) {
        void *column = (void *)walk_at(&columns, t);
        stored_store(column, 0, sums[t], LANES, is_short);
        if (shape.vectors == 2)
            stored_store(column, LANES, sums[shape.width + t], LANES, is_short);
    }
}

SPECIALIZED void store_tile(tile sums, const struct strip *s, char *output, int64_t c,
                            struct tile_shape shape)
{
    if (shape.is_short && s->ending == SWISH) {
        activate_for_bf16(sums, shape.vectors * shape.width, OPD_SWISH);
    } else if (s->ending != CLAMP_NOTHING) {
        /* Or the bounds are hoisted out of the loops, into registers that the sums need. */
        __asm__ volatile("" : "+r"(s));
        UNROLL
        for (int i = 0; i < shape.vectors * shape.width; i++)
            sums[i] = vec_at_least(sums[i], vec_splat(s->low));
        if (s->ending == CLAMP_BOTH) {
            UNROLL
            for (int i = 0; i < shape.vectors * shape.width; i++)
                sums[i] = vec_at_most(sums[i], vec_splat(s->high));
        }
    }
    if (shape.is_short && s->short_out)
        store_columns(sums, s, stored_at(output, c, true), true, shape);
    else
        store_columns(sums, s, stored_at(output, c, false), false, shape);
}

SPECIALIZED void look_ahead(const struct lookahead *ahead, const char *tile_start, int64_t c,
                            int columns)
{
    struct walk lines = walk_by(ahead->step);
    walk_start(&lines, tile_start + ahead->offset + c * ahead->spread);
    UNROLL
    for (int j = 0; j < columns; j++)
        __builtin_prefetch(walk_at(&lines, j));
}

/* Where a line of channels takes several groups, the first prefetches input and the last output. */
SPECIALIZED void prefetch(const struct strip *s, const char *input, const char *output, int64_t c,
                          struct tile_shape shape)
{
    const int64_t last_group =
        (shape.is_short ? 2 : 1) * (int64_t)LINE_FLOATS - group_floats(shape);
    const int64_t in_line = c & last_group;
    __asm__ volatile("" : "+r"(s)); /* As in store_tile. */
    if (in_line == 0) {
        UNROLL
        for (int y = 0; y < shape.stride; y++)
            look_ahead(&s->in_ahead, input + y * s->in_row, c, shape.width * (int)shape.stride);
    }
    if (in_line == last_group && s->out_ahead.step)
        look_ahead(&s->out_ahead, output, c - in_line, shape.width);
}

SPECIALIZED void run_tiles(const struct strip *s, bool three_rows, struct tile_shape shape)
{
    const uint64_t real = real_columns(s, shape);
    struct walk columns = walk_by(s->in_column);
    const char *input = s->input;
    char *output = s->output;
    for (int64_t n = s->tiles; n > 0; n--, input += s->in_advance, output += s->out_advance) {
        const float *weights = s->filter;
        int64_t c = 0;
        do {
            if (s->in_ahead.step)
                prefetch(s, input, output, c, shape);
            tile sums;
            UNROLL
            for (ptrdiff_t i = 0; i < (ptrdiff_t)shape.vectors * shape.width; i++)
                sums[i] = vec_load(s->bias + c + i / shape.width * LANES);
            add_rows(sums, s, &columns,
                     (struct filter_row){stored_at(input, c, shape.is_short), weights, real},
                     three_rows, shape);
            store_tile(sums, s, output, c, shape);
            weights += shape.vectors * s->filter_vector;
            c += group_floats(shape);
            FORGET_ORIGIN(c);
        } while (c < s->channels);
    }
}

SPECIALIZED void run_strip(const struct strip *s, struct tile_shape shape)
{
    if (shape.taps == 3 && s->rows == 3)
        run_tiles(s, true, shape);
    else
        run_tiles(s, false, shape);
}

/* The shapes that get a kernel, as X(vectors, taps, stride, edge, width), the most specialized
 * first. A row is cut into even tiles, so tiles of few pixels occur only in short rows, and those
 * make do with the general kernels. */
/* clang-format off */
#define WIDTHS_1_2(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2)
#define WIDTHS_3_5(X, ...) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4) X(__VA_ARGS__, 5)
#define WIDTHS_6_8(X, ...) X(__VA_ARGS__, 6) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
#define WIDTHS_1_5(X, ...) WIDTHS_1_2(X, __VA_ARGS__) WIDTHS_3_5(X, __VA_ARGS__)
#define WIDTHS_7_10(X, ...) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8) X(__VA_ARGS__, 9) X(__VA_ARGS__, 10)
#define WIDTHS_7_12(X, ...) WIDTHS_7_10(X, __VA_ARGS__) X(__VA_ARGS__, 11) X(__VA_ARGS__, 12)

#define INNER_OR_NOT(WIDTHS, X, ...) WIDTHS(X, __VA_ARGS__, INNER) WIDTHS(X, __VA_ARGS__, MASKED)
#define USUAL_EDGES(WIDTHS, X, ...) \
    WIDTHS(X, __VA_ARGS__, INNER) WIDTHS(X, __VA_ARGS__, LEFT) WIDTHS(X, __VA_ARGS__, RIGHT)

#if LANES == 16 || defined(VEC_NEON) /* With 32 registers. */
#define WIDTHS_13_14(X, ...) X(__VA_ARGS__, 13) X(__VA_ARGS__, 14)
#define WIDTHS_11_14(X, ...) X(__VA_ARGS__, 11) X(__VA_ARGS__, 12) WIDTHS_13_14(X, __VA_ARGS__)
#define WIDTH_14(X, ...) X(__VA_ARGS__, 14)
#define SAME_AT_14(X, taps) USUAL_EDGES(WIDTH_14, X, 1, taps, 1) X(1, taps, 1, BOTH, 14)
#define WIDE(X) SAME_AT_14(X, 3) SAME_AT_14(X, 5) SAME_AT_14(X, 7)
#define WIDE_AND_GENERAL(X) INNER_OR_NOT(WIDTHS_11_14, X, 1, 0, 1)
#else
#define WIDE(X)
#define WIDE_AND_GENERAL(X)
#endif

#define ONE_VECTOR(X) \
    WIDE(X) \
    USUAL_EDGES(WIDTHS_7_12, X, 1, 3, 1) WIDTHS_7_12(X, 1, 3, 1, BOTH) WIDTHS_7_12(X, 1, 3, 1, MASKED) \
    USUAL_EDGES(WIDTHS_6_8, X, 1, 3, 2) \
    USUAL_EDGES(WIDTHS_7_10, X, 1, 5, 1) X(1, 5, 1, BOTH, 7) \
    USUAL_EDGES(WIDTHS_7_10, X, 1, 7, 1) X(1, 7, 1, BOTH, 7) \
    INNER_OR_NOT(WIDTHS_7_10, X, 1, 0, 1) WIDTHS_1_5(X, 1, 0, 1, MASKED) X(1, 0, 1, MASKED, 6) \
    WIDE_AND_GENERAL(X) \
    INNER_OR_NOT(WIDTHS_6_8, X, 1, 0, 2) WIDTHS_1_5(X, 1, 0, 2, MASKED) \
    INNER_OR_NOT(WIDTHS_6_8, X, 1, 0, 0) WIDTHS_1_5(X, 1, 0, 0, MASKED)

#if LANES < 16
#define TWO_VECTORS(X) \
    USUAL_EDGES(WIDTHS_3_5, X, 2, 3, 1) USUAL_EDGES(WIDTHS_3_5, X, 2, 3, 2) \
    USUAL_EDGES(WIDTHS_3_5, X, 2, 7, 1) \
    WIDTHS_3_5(X, 2, 0, 1, INNER) WIDTHS_1_5(X, 2, 0, 1, MASKED) \
    WIDTHS_3_5(X, 2, 0, 2, INNER) WIDTHS_1_5(X, 2, 0, 2, MASKED)
#else
#define TWO_VECTORS(X) /* One is a whole cache line already. */
#endif

/* Those that read bf16 are fewer. At other strides, the input is widened as it is staged. */
#if LANES == 16
#define WIDTHS_7_8(X, ...) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
#define SHORTS(X) \
    WIDE(X) X(1, 3, 1, BOTH, 7) X(1, 5, 1, BOTH, 7) X(1, 7, 1, BOTH, 7) \
    X(1, 3, 1, INNER, 8) X(1, 3, 1, INNER, 10) X(1, 3, 1, INNER, 12) X(1, 3, 1, INNER, 13) \
    WIDTHS_7_8(X, 1, 3, 2, INNER) X(1, 3, 2, LEFT, 7) \
    X(1, 0, 1, INNER, 10) X(1, 0, 1, INNER, 12) WIDTHS_13_14(X, 1, 0, 1, INNER) \
    WIDTHS_1_5(X, 1, 0, 1, MASKED) X(1, 0, 1, MASKED, 6) WIDTHS_7_12(X, 1, 0, 1, MASKED) \
    WIDTHS_13_14(X, 1, 0, 1, MASKED) \
    WIDTHS_7_8(X, 1, 0, 2, INNER) WIDTHS_1_5(X, 1, 0, 2, MASKED) WIDTHS_6_8(X, 1, 0, 2, MASKED)
#else
#define SHORTS(X)
#endif
/* clang-format on */

#define NAME(type, vectors, taps, stride, edge, width) \
    type##_##vectors##_##taps##_##stride##_##edge##_##width
#define DEFINE_AS(type, is_short, ...)                                \
    static void NAME(type, __VA_ARGS__)(const struct strip *strip)    \
    {                                                                 \
        run_strip(strip, (struct tile_shape){__VA_ARGS__, is_short}); \
    }
#define DEFINE(...) DEFINE_AS(strip, false, __VA_ARGS__)
#define DEFINE_SHORT(...) DEFINE_AS(short_strip, true, __VA_ARGS__)
#define LIST(...) {{__VA_ARGS__, false}, NAME(strip, __VA_ARGS__)},
#define LIST_SHORT(...) {{__VA_ARGS__, true}, NAME(short_strip, __VA_ARGS__)},

ONE_VECTOR(DEFINE)
TWO_VECTORS(DEFINE)
SHORTS(DEFINE_SHORT)

static const struct entry {
    struct tile_shape shape;
    strip_kernel *kernel;
} entries[] = {ONE_VECTOR(LIST) TWO_VECTORS(LIST) SHORTS(LIST_SHORT)};

static bool serves(struct tile_shape own, struct tile_shape wanted)
{
    const bool mask_fits = (MAX_TILE_WIDTH - 1) * own.stride + wanted.taps <= MASK_BITS;
    return own.vectors == wanted.vectors && own.is_short == wanted.is_short &&
           (!own.taps || own.taps == wanted.taps) &&
           (!own.stride || (own.stride == wanted.stride && mask_fits));
}

/* A MASKED kernel stands in for any edge that has none before it. */
static int list(struct tile_shape shape, strip_kernel *(*table)[EDGE_KINDS])
{
    int widest = 0;
    for (const struct entry *e = entries; e < entries + sizeof entries / sizeof *entries; e++) {
        if (!serves(e->shape, shape) || table[e->shape.width - 1][MASKED])
            continue;
        strip_kernel **row = table[e->shape.width - 1];
        for (enum edge edge = e->shape.edge == MASKED ? INNER : e->shape.edge;
             edge <= e->shape.edge; edge++)
            row[edge] = row[edge] ? row[edge] : e->kernel;
        widest = e->shape.edge == MASKED && e->shape.width > widest ? e->shape.width : widest;
    }
    return widest;
}

const struct strip_kernels ISA_SYMBOL(strip_kernels) = {VEC_NAME, LANES, list};
