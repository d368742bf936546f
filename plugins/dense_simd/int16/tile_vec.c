#include "tile.h"

#include "../product/fuse.h"

enum { UNROLLED = 4, LINE_BYTES = 64, MOST_ROWS = 8 };

struct shape {
    int rows, vectors;
};

SPECIALIZED int tallest_tile(int vectors)
{
    if (CAN_PAIR)
        return vectors < 3 ? INT16_ROWS : 6;
    return vectors > TILE_VECTORS ? 3 : INT16_ROWS;
}

/* The prefetches in each turn of a loop, which spread over all the tiles. */
struct pace {
    int64_t fetches;
    ptrdiff_t step;
};

/* What the tiles of one product share. */
struct sweep {
    const struct product *p;
    int64_t paired, units; /* The units up to the last that is in a vector with pairs, and all. */
    const char *ahead;
    struct pace pace;
    struct pending *pending;
    vec bias[WIDEST_TILE];
};

SPECIALIZED const char *look_ahead(const char *ahead, struct pace pace)
{
    for (int64_t i = pace.fetches; i > 0; i--, ahead += pace.step) {
        __builtin_prefetch(ahead, 0, 2);
        FORGET_ORIGIN(i);
    }
    return ahead;
}

SPECIALIZED void load_weights(ivec *w, const float *from, int vectors)
{
    UNROLL
    for (int v = 0; v < vectors; v++) {
        ivec loaded = ints_load(from + v * VEC_STEP);
        KEEP_ORDER(loaded); /* In a register, and not loaded again for each row. */
        w[v] = loaded;
    }
}

SPECIALIZED void add_unit(ivec *sums, struct shape s, const float *const *rows, ptrdiff_t k,
                          const float *weights)
{
    ivec w[WIDEST_TILE];
    load_weights(w, weights, s.vectors);
    UNROLL
    for (int r = 0; r < s.rows; r++, sums += s.vectors) {
        dot_row(sums, unit_splat((const char *)(rows[r] + k)), w, s.vectors, true);
    }
}

/* Given three steps, GCC moves the sums from one register to another, and the loop has no time for
 * that. */
SPECIALIZED ivec dot_pair(ivec sum, ivec x0, ivec x1, ivec w0, ivec w1)
{
#if defined(VEC_AVX512) && defined(DOT_BYTES)
    ivec a, b;
    __asm__ volatile("vpaddw %3, %6, %1\n\tvpaddw %4, %5, %2\n\tvpdpwssd %1, %2, %0"
                     : "+v"(sum), "=&v"(a), "=v"(b)
                     : "v"(x0), "v"(x1), "v"(w0), "v"(w1));
    return sum;
#else
    typedef uint16_t words __attribute__((vector_size(BYTE_LANES)));
    return dot_words(sum, (ivec)((words)x0 + (words)w1), (ivec)((words)x1 + (words)w0));
#endif
}

SPECIALIZED void add_pair(ivec *sums, struct shape s, const float *const *rows, ptrdiff_t k,
                          const float *weights)
{
    ivec w0[WIDEST_TILE], w1[WIDEST_TILE];
    load_weights(w0, weights, s.vectors);
    load_weights(w1, weights + s.vectors * VEC_STEP, s.vectors);
    UNROLL
    for (int r = 0; r < s.rows; r++, sums += s.vectors) {
        const ivec x0 = unit_splat((const char *)(rows[r] + k)),
                   x1 = unit_splat((const char *)(rows[r] + k + 1));
        UNROLL
        for (int v = 0; v < s.vectors; v++)
            sums[v] = dot_pair(sums[v], x0, x1, w0[v], w1[v]);
    }
}

/* Pairs and single units take turns, so that the adders and the multipliers both have work. */
SPECIALIZED void add_vector(ivec *sums, struct shape s, const float *const *rows, ptrdiff_t k,
                            const float *weights)
{
    const ptrdiff_t width = s.vectors * VEC_STEP, singles = 2L * INT16_PAIRS;
    UNROLL
    for (ptrdiff_t i = 0; singles + i < LANES; i++) {
        add_unit(sums, s, rows, k + singles + i, weights + (singles + i) * width);
        if (i < INT16_PAIRS)
            add_pair(sums, s, rows, k + 2 * i, weights + 2 * i * width);
    }
}

SPECIALIZED void add_products(ivec *sums, struct shape s, struct sweep *sweep,
                              const float *const *rows)
{
    const ptrdiff_t width = s.vectors * VEC_STEP;
    const float *weights = sweep->p->weights + INT16_HEAD * width;
    const char *ahead = sweep->ahead;
    ptrdiff_t k = 0;
    for (; CAN_PAIR && k < sweep->paired; k += LANES, weights += LANES * width) {
        FORGET_ORIGIN(k);
        ahead = look_ahead(ahead, sweep->pace);
        add_vector(sums, s, rows, k, weights);
    }
    for (; k <= sweep->units - UNROLLED; k += UNROLLED, weights += UNROLLED * width) {
        FORGET_ORIGIN(k);
        if (!CAN_PAIR || !sweep->paired)
            ahead = look_ahead(ahead, sweep->pace);
        UNROLL
        for (int i = 0; i < UNROLLED; i++)
            add_unit(sums, s, rows, k + i, weights + i * width);
    }
    for (; k < sweep->units; k++, weights += width) {
        FORGET_ORIGIN(k);
        add_unit(sums, s, rows, k, weights);
    }
    sweep->ahead = ahead;
}

SPECIALIZED void run_tile(struct sweep *sweep, int64_t first, struct shape s)
{
    const struct product *p = sweep->p;
    const ptrdiff_t width = s.vectors * VEC_STEP;
    const float *rows[MOST_ROWS];
    ivec sums[TILE_SUMS];
    UNROLL
    for (int r = 0; r < s.rows; r++) {
        rows[r] = p->in + p->in_at[first + r];
        FORGET_ORIGIN(rows[r]);
        UNROLL
        for (int v = 0; v < s.vectors; v++)
            sums[r * s.vectors + v] =
                CAN_PAIR
                    ? (ivec)((uvec)ints_load(p->weights + COLUMN_STARTS * width + v * VEC_STEP) -
                             (uint32_t)p->notes[first + r].term)
                    : (ivec){0};
    }
    add_products(sums, s, sweep, rows);
    vec reals[TILE_SUMS];
    UNROLL
    for (int i = 0; i < s.rows * s.vectors; i++) {
        const vec scale = vec_load(p->weights + COLUMN_SCALES * width + i % s.vectors * VEC_STEP);
        reals[i] =
            vec_fma(__builtin_convertvector(sums[i], vec) * scale,
                    vec_splat(p->notes[first + i / s.vectors].scale), sweep->bias[i % s.vectors]);
    }
    store_or_keep_tile(p, first, s.rows, s.vectors, reals, sweep->pending);
}

SPECIALIZED void run_tiles(struct sweep *sweep, struct range rows, struct shape s)
{
    if (s.vectors > INT16_WIDEST || s.rows > tallest_tile(s.vectors))
        return;
    for (int64_t row = rows.begin; row < rows.end; row += s.rows)
        run_tile(sweep, row, s);
}

/* clang-format off */
#define EACH_ROWS(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors) \
    X(7, vectors) X(8, vectors)
#define EACH_SHAPE(X) EACH_ROWS(X, 1) EACH_ROWS(X, 2) EACH_ROWS(X, 3) EACH_ROWS(X, 4)
#define DEFINE(rows, vectors) \
    static void words_##rows##x##vectors(struct sweep *sweep, struct range range) \
    { run_tiles(sweep, range, (struct shape){rows, vectors}); }
#define LIST(rows, vectors) [vectors][rows] = words_##rows##x##vectors,
EACH_SHAPE(DEFINE)
static void (*const by_shape[5][MOST_ROWS + 1])(struct sweep *, struct range) = {EACH_SHAPE(LIST)};
/* clang-format on */

static struct pace pace_for(const struct sweep *s, int vectors, uint32_t tiles)
{
    const struct product *p = s->p;
    const uint32_t turns = tiles * (uint32_t)(s->paired ? s->paired / LANES : s->units / UNROLLED);
    if (!p->ahead || !turns)
        return (struct pace){0};
    const float bytes = (p->ahead_share > 0 ? p->ahead_share : 1) *
                        (float)((s->units + INT16_HEAD) * vectors * BYTE_LANES);
    const uint32_t in_turn = (uint32_t)(bytes / (float)turns) + 1;
    const uint32_t most = (s->paired ? LANES : UNROLLED) * vectors * BYTE_LANES / LINE_BYTES;
    const uint32_t fetches = (uint32_t)clamp64(ceil_div(in_turn, LINE_BYTES), 1, most);
    return (struct pace){fetches, min64(LINE_BYTES, (in_turn + fetches - 1) / fetches)};
}

/* The tiles differ in height by at most one row, so that none is too low to be efficient. */
void ISA_SYMBOL(multiply_int16)(const struct product *p, bool pairs)
{
    const int vectors = (int)ceil_div(p->columns, LANES);
    const uint32_t rows = (uint32_t)p->rows, most = (uint32_t)tallest_tile(vectors);
    const uint32_t tiles = (rows + most - 1) / most, low = rows / tiles,
                   tall_rows = rows % tiles * (low + 1);
    struct pending pending;
    pending.rows = 0;
    struct sweep sweep = {p, pairs ? p->count / WORD_LANES * LANES : 0, ceil_div(p->count, 2),
                          .ahead = (const char *)p->ahead, .pending = &pending};
    sweep.pace = pace_for(&sweep, vectors, tiles);
    for (int v = 0; v < vectors; v++)
        sweep.bias[v] =
            bias_at(&p->fusion, v * VEC_STEP, (int)min64(LANES, p->columns - v * VEC_STEP));
    if (tall_rows)
        by_shape[vectors][low + 1](&sweep, (struct range){0, tall_rows});
    by_shape[vectors][low](&sweep, (struct range){tall_rows, rows});
    finish_pending(p, &pending);
}
