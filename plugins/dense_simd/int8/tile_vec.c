/* The register tile of int8: a few rows by a panel, with one broadcast unit for each row. */
#include "../../common/simd/dot.h"
#include "paired.h"
#include "sums.h"

enum { UNROLLED = 4, TURN_BYTES = UNROLLED * UNIT_BYTES, LINE_BYTES = 64 };

/* ---- Staging ---- */

SPECIALIZED void stage_chunk(char *to, const uint8_t *from, half_bvec flip)
{
    const half_bvec bytes = half_load(from, WORD_LANES) ^ flip;
    if (DOT_DEPTH == 2)
        ints_store(to, (ivec)bytes_to_words(bytes, false));
    else
        memcpy(to, &bytes, sizeof bytes);
}

/* Each run overwrites what the last chunk of the one before wrote too much. */
SPECIALIZED void stage_rows(struct staging s, bool is_short)
{
    enum { WIDTH = UNIT_BYTES / DOT_DEPTH };
    const half_bvec flip = (half_bvec){0} + (uint8_t)(s.flip ^ DOT_OFFSET);
    for (int64_t row = 0; row < s.rows; row++) {
        char *to = s.to + (s.first + row) * s.pitch;
        for (int64_t run = 0; run < s.run_count; run++, to += s.run_bytes * WIDTH) {
            const uint8_t *from = s.in + row * s.step + s.runs[run];
            stage_chunk(to, from, flip);
            for (int64_t i = WORD_LANES; !is_short && i < s.run_bytes; i += WORD_LANES)
                stage_chunk(to + i * WIDTH, from + i, flip);
        }
        memset(to, 0, IS_PAIRED ? sizeof(ivec) : UNIT_BYTES);
    }
}

static void stage(const struct staging *s)
{
    if (s->run_bytes <= WORD_LANES)
        stage_rows(*s, true);
    else
        stage_rows(*s, false);
}

static void sum_rows(const struct dots *d, int32_t *row_sums)
{
    const ivec ones = (ivec){0} + (DOT_DEPTH == 2 ? 0x00010001 : 0x01010101);
    for (int64_t row = 0; row < d->rows; row++) {
        ivec sum = {0};
        for (int64_t unit = 0; unit < d->units; unit += LANES) {
            const int bytes = (int)min64(LANES, d->units - unit) * UNIT_BYTES;
            sum =
                dot(sum, (ivec)bytes_load(d->in + row * d->pitch + unit * UNIT_BYTES, bytes), ones);
        }
        row_sums[row] = sum_of_lanes(sum);
    }
}

/* ---- The tile ---- */

struct shape {
    int rows, vectors;
    bool words;
};

/* The next weights are fetched evenly over all the tiles of a product. */
struct fetch {
    const char *at;
    ptrdiff_t step;
};

SPECIALIZED int tile_rows(bool words)
{
    return IS_PAIRED && !words ? PAIRED_DOT_ROWS : DOT_ROWS;
}

/* A whole tile fetches half as many lines as it reads. A lower one has the time for all. */
SPECIALIZED int fetches_per_turn(struct shape s)
{
    return (s.vectors * LANES + 7) / 8 * (s.rows < tile_rows(s.words) ? 2 : 1);
}

/* Spreads what is left to fetch over that many tiles of a shape. */
SPECIALIZED void set_pace(struct fetch *fetch, const struct dots *d, int64_t tiles, struct shape s)
{
    const int64_t fetches = tiles * (d->units / UNROLLED) * fetches_per_turn(s);
    fetch->step =
        fetches ? min64(LINE_BYTES, (d->ahead + d->ahead_bytes - fetch->at) / fetches) : 0;
}

/* With `pairs` it adds the next unit too. */
SPECIALIZED void add_unit(ivec *sums, const char *const *rows, ptrdiff_t at, const char *panel,
                          struct shape s, bool pairs)
{
    ivec weights[DOT_VECTORS];
    UNROLL
    for (int v = 0; v < s.vectors; v++) {
        ivec loaded = ints_load(panel + v * sizeof(ivec));
        KEEP_ORDER(loaded); /* In a register, and not loaded again for each row. */
        weights[v] = loaded;
    }
    UNROLL
    for (int r = 0; r < s.rows; r++, sums += s.vectors)
        if (pairs)
            add_pair(sums, rows[r] + at, weights, panel + s.vectors * sizeof(ivec), s.vectors);
        else
            dot_row(sums, unit_splat(rows[r] + at), weights, s.vectors, s.words);
}

SPECIALIZED void add_products(ivec *sums, const struct dots *d, int64_t first, struct fetch *fetch,
                              struct shape s)
{
    const char *rows[DOT_ROWS], *panel = d->panel;
    const ptrdiff_t end = d->units * UNIT_BYTES, unit_step = s.vectors * (ptrdiff_t)sizeof(ivec);
    UNROLL
    for (int r = 0; r < s.rows; r++) {
        rows[r] = d->in + (first + r) * d->pitch;
        FORGET_ORIGIN(rows[r]);
    }
    const bool pairs = IS_PAIRED && !s.words;
    const char *ahead = fetch->at;
    const ptrdiff_t step = fetch->step;
    ptrdiff_t at = 0;
    for (const ptrdiff_t turns = end & -TURN_BYTES; at < turns; at += TURN_BYTES) {
        UNROLL
        for (int i = 0; i < fetches_per_turn(s); i++, ahead += step) {
            FORGET_ORIGIN(ahead);
            __builtin_prefetch(ahead, 0, 2);
        }
        UNROLL
        for (ptrdiff_t i = 0; i < UNROLLED; i += 1 + pairs)
            add_unit(sums, rows, at + i * UNIT_BYTES, panel + i * unit_step, s, pairs);
        panel += UNROLLED * unit_step;
        FORGET_ORIGIN(at);
    }
    fetch->at = ahead;
    if (pairs && d->units & 2) {
        add_unit(sums, rows, at, panel, s, true);
        at += 2L * UNIT_BYTES;
        panel += 2 * unit_step;
    }
    for (; at < end; at += UNIT_BYTES, panel += unit_step)
        add_unit(sums, rows, at, panel, s, false);
}

struct sweep {
    struct dots d;
    struct fetch fetch;
    int32_t *sums;           /* For multiply_words. */
    const struct sink *sink; /* For multiply. */
};

SPECIALIZED void tile(struct sweep *p, int64_t first, struct shape s)
{
    ivec sums[DOT_ROWS * DOT_VECTORS];
    UNROLL
    for (int i = 0; i < s.rows * s.vectors; i++)
        sums[i] = s.words ? (ivec){0} : p->sink->terms.start[i % s.vectors];
    if (IS_PAIRED && !s.words) {
        UNROLL
        for (int i = 0; i < s.rows * s.vectors; i++)
            sums[i] = (ivec)((uvec)sums[i] - (uint32_t)p->d.row_terms[first + i / s.vectors]);
    }
    add_products(sums, &p->d, first, &p->fetch, s);
    if (!s.words) {
        sink_tile(p->sink, sums, first, s.rows, s.vectors);
        return;
    }
    UNROLL
    for (int i = 0; i < s.rows * s.vectors; i++)
        ints_store(p->sums + (first * s.vectors + i) * LANES, sums[i]);
}

/* The rows that are left over go in tiles of 4, 2 and 1. */
SPECIALIZED void tiles(struct sweep p, bool words, int vectors)
{
    int64_t first = 0;
    p.fetch.at = p.d.ahead;
    set_pace(&p.fetch, &p.d, p.d.rows / tile_rows(words),
             (struct shape){tile_rows(words), vectors, words});
    for (; first + tile_rows(words) <= p.d.rows; first += tile_rows(words))
        tile(&p, first, (struct shape){tile_rows(words), vectors, words});
    const int64_t left = p.d.rows - first;
    set_pace(&p.fetch, &p.d, left / 4 + left / 2 % 2 + left % 2, (struct shape){1, vectors, words});
    if (left & 4)
        tile(&p, first, (struct shape){4, vectors, words});
    if (left & 2)
        tile(&p, first + (left & 4), (struct shape){2, vectors, words});
    if (left & 1)
        tile(&p, first + (left & 6), (struct shape){1, vectors, words});
}

/* Widens a panel to s16. It also takes w0 w1, of each pair of units, off the sums' start. */
SPECIALIZED void widen(char *to, const char *panel, int64_t units, ivec *start, int vectors)
{
    ivec terms[DOT_VECTORS] = {{0}}, first[DOT_VECTORS];
    for (int64_t unit = 0; unit < units; unit += 2) {
        UNROLL
        for (int i = 0; i < 2 * vectors; i++, to += sizeof(ivec), panel += WORD_LANES) {
            if (i >= vectors && unit + 1 == units)
                break;
            const ivec weights = (ivec)bytes_to_words(half_load(panel, WORD_LANES), true);
            ints_store(to, weights);
            if (i < vectors)
                first[i] = weights;
            else if (IS_PAIRED)
                terms[i - vectors] = dot_words(terms[i - vectors], first[i - vectors], weights);
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        start[v] = (ivec)((uvec)start[v] - (uvec)terms[v]);
}

static void multiply(const struct dots *d, const struct destination *to, char *scratch)
{
    struct sink sink;
    sink_open(&sink, d, to);
    struct sweep p = {*d, .sink = &sink};
    if (DOT_DEPTH == 2) {
        WITH_VECTORS(d->channels, widen, scratch, d->panel, d->units, sink.terms.start);
        p.d.panel = scratch;
    }
    WITH_VECTORS(d->channels, tiles, p, false);
}

static void multiply_words(const struct dots *d, int32_t *sums)
{
    const struct sweep p = {*d, .sums = sums};
    WITH_VECTORS(d->channels, tiles, p, true);
}

/* ---- Sums that are in memory ---- */

SPECIALIZED void finish_rows(const struct finish *f, const struct terms *t, const ivec *sums,
                             const int64_t *pixels, int64_t rows, int vectors)
{
    enum { ROWS = 4 };
    const bool is_quick = can_finish_quickly(f, t->channels);
    for (int64_t first = 0; first < rows; first += ROWS, sums += (ptrdiff_t)ROWS * vectors) {
        const int64_t count = min64(ROWS, rows - first);
        ivec started[ROWS * DOT_VECTORS];
        if (is_quick && count == ROWS) {
            UNROLL
            for (int i = 0; i < ROWS * vectors; i++)
                started[i] = (ivec)((uvec)sums[i] + (uvec)t->start[i % vectors]);
            if (t->residual.memory)
                finish_quickly(t, started, pixels + first, ROWS, vectors, true);
            else
                finish_quickly(t, started, pixels + first, ROWS, vectors, false);
            continue;
        }
        ivec spilled[ROWS * DOT_VECTORS];
        for (int i = 0; i < count * vectors; i++)
            spilled[i] = (ivec)((uvec)sums[i] + (uvec)t->start[i % vectors]);
        finish_slowly(f, t, spilled, pixels + first, count);
    }
}

static void finish(const struct destination *to, int channels, const int32_t *sums,
                   const int64_t *pixels, int64_t rows)
{
    struct terms terms;
    find_terms(&terms, to->finish, to->channel, channels);
    WITH_VECTORS(channels, finish_rows, to->finish, &terms, (const ivec *)sums, pixels, rows);
}

static void pair_rows(const struct dots *d, int32_t *row_terms)
{
    find_row_terms(d, row_terms);
}

const struct dot_kernels ISA_SYMBOL(dot_kernels) = {
    {.name = DOT_NAME,
     .packing = "int8 for " DOT_NAME,
     .terms = DOT_DEPTH,
     .step = 1,
     .tile_rows = IS_PAIRED ? (int)PAIRED_DOT_ROWS : DOT_ROWS,
     .tile_vectors = DOT_VECTORS,
     .widest_tile = DOT_VECTORS,
     .fills_panels = true, /* Four vectors' sums become bytes together. */

     .cycles = {0.5, 2.5, 1, 0}},
    .lanes = LANES,
    .word_rows = DOT_ROWS,
    .offset = DOT_OFFSET,
    .stage = stage,
    .sum_rows = sum_rows,
    .pair_rows = IS_PAIRED ? pair_rows : NULL,
    .multiply = multiply,
    .multiply_words = multiply_words,
    .finish = finish};
