#include "ring.h"

#include "../../common/loops/shorts_vec.h"

SPECIALIZED void activate_as(vec *sums, int count, opd_activation kind, bool is_rough)
{
    if (is_long(kind) && is_rough) {
        activate_for_bf16(sums, count, kind);
        return;
    }
    UNROLL
    for (int i = 0; i < count; i += ABREAST)
        if (is_long(kind))
            vec_activate_long(sums + i, count - i < ABREAST ? count - i : ABREAST, kind);
    UNROLL
    for (int i = 0; i < count; i++)
        if (!is_long(kind))
            sums[i] = vec_activate(sums[i], kind, 0, 0);
}

struct shape {
    int pixels, vectors;
    bool is_short; /* Then what counts as a float of the input is a pair of bf16. */
};

SPECIALIZED void add_channel(vec *sums, const float *const *x, ptrdiff_t k, const float *w,
                             struct shape shape)
{
    const vec weights[] = {vec_load(w), vec_load(w + (shape.vectors - 1) * VEC_STEP)};
    UNROLL
    for (int r = 0; r < shape.pixels; r++) {
        const vec value =
            shape.is_short ? (vec)unit_splat((const char *)(x[r] + k)) : vec_splat(x[r][k]);
        UNROLL
        for (int v = 0; v < shape.vectors; v++, sums++)
            *sums = shape.is_short ? dot_bf16(*sums, value, weights[v], false)
                                   : vec_accumulate(*sums, value, weights[v]);
    }
}

SPECIALIZED void expand_tile(const struct ring_row *row, const float *input, int64_t depth,
                             float *ring, struct shape shape, opd_activation kind)
{
    const int count = shape.pixels * shape.vectors;
    const int turn = shape.is_short ? DEPTH_TURN / 2 : DEPTH_TURN;
    const float *ends[EXPAND_SUMS], *w = row->weights;
    vec sums[EXPAND_SUMS];
    UNROLL
    for (int r = 0; r < shape.pixels; r++) {
        ends[r] = input + (r + 1) * depth;
        FORGET_ORIGIN(ends[r]);
    }
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = vec_load(row->bias + i % shape.vectors * VEC_STEP);
    ptrdiff_t k = -depth;
    do {
        FORGET_ORIGIN(k);
        UNROLL
        for (int i = 0; i < turn; i++, w += shape.vectors * VEC_STEP)
            add_channel(sums, ends, k + i, w, shape);
    } while (k += turn);
    activate_as(sums, count, kind, shape.is_short);
    UNROLL
    for (int i = 0; i < count; i++)
        vec_store(ring + i * VEC_STEP, sums[i]);
}

/* Tiles of 12 sums, and then up to two of 8, so that the overlap is small. */
SPECIALIZED void expand_tiles(const struct ring_row *row, const float *input, int64_t depth,
                              float *ring, int vectors, bool is_short, opd_activation kind)
{
    const struct shape tall = {EXPAND_SUMS / vectors, vectors, is_short},
                       low = {8 / vectors, vectors, is_short};
    const int64_t pixels = row->pixels, rest = pixels % tall.pixels;
    const int64_t lows = rest && rest <= low.pixels ? 1 + (2 * rest <= low.pixels) : 0;
    int64_t first = 0;
    for (; first < pixels - lows * low.pixels; first += tall.pixels) {
        first = min64(first, pixels - tall.pixels);
        expand_tile(row, input + first * depth, depth, ring + first * vectors * LANES, tall, kind);
    }
    for (first = pixels - lows * low.pixels; first < pixels; first += low.pixels)
        expand_tile(row, input + first * depth, depth, ring + first * vectors * LANES, low, kind);
}

SPECIALIZED void expand_as(const struct ring_row *row, const float *input, int64_t depth,
                           float *ring, bool is_short, opd_activation kind)
{
    if (row->vectors == PANEL_VECTORS)
        expand_tiles(row, input, depth, ring, PANEL_VECTORS, is_short, kind);
    else
        expand_tiles(row, input, depth, ring, 1, is_short, kind);
}

/* clang-format off */
#define WITH_RING_ACTIVATION(kind, function, ...) \
    switch (kind) { \
    case OPD_RELU: function(__VA_ARGS__, OPD_RELU); break; \
    case OPD_RELU6: function(__VA_ARGS__, OPD_RELU6); break; \
    case OPD_SWISH: function(__VA_ARGS__, OPD_SWISH); break; \
    case OPD_HARD_SWISH: function(__VA_ARGS__, OPD_HARD_SWISH); break; \
    default: function(__VA_ARGS__, OPD_IDENTITY); break; \
    }
/* clang-format on */

static void expand(const struct ring_row *row, const void *input, int64_t depth, float *ring)
{
    WITH_RING_ACTIVATION(row->activation, expand_as, row, input, depth, ring, false)
}

static void expand_shorts(const struct ring_row *row, const void *input, int64_t depth, float *ring)
{
    if (HAS_SHORTS)
        WITH_RING_ACTIVATION(row->activation, expand_as, row, input, depth / 2, ring, true)
}

struct window {
    int vectors, taps, stride, tile;
};

/* Each input is loaded once, and added to every sum that it reaches. */
SPECIALIZED void add_row(vec *sums, const float *x, const float *w, struct window window)
{
    const ptrdiff_t step = window.vectors * VEC_STEP;
    vec weights[MOST_RING_TAPS];
    UNROLL
    for (int k = 0; k < window.taps; k++)
        weights[k] = vec_load(w + k * step);
    UNROLL
    for (int j = 0; j < (window.tile - 1) * window.stride + window.taps; j++) {
        vec value = vec_load(x + j * step);
        KEEP_ORDER(value);
        UNROLL
        for (int k = j % window.stride; k < window.taps; k += window.stride) {
            const int t = (j - k) / window.stride;
            if (k <= j && t < window.tile)
                sums[t] = vec_accumulate(sums[t], value, weights[k]);
        }
    }
}

SPECIALIZED void store_tile(vec *sums, int tile, struct walk *pixels, bool is_short,
                            opd_activation kind)
{
    activate_as(sums, tile, kind, is_short);
    UNROLL
    for (int t = 0; t < tile; t++)
        stored_store((void *)walk_at(pixels, t), 0, sums[t], LANES, is_short);
}

SPECIALIZED void filter_tiles(const struct ring_row *row, const float *const *ring, void *output,
                              struct window window, opd_activation kind)
{
    const ptrdiff_t step = window.vectors * VEC_STEP, pitch = row->pitch;
    const int64_t last = row->pixels - window.tile;
    const float *const weights = row->weights, *const bias = row->bias;
    const int shift = HAS_SHORTS && row->is_short ? 1 : 2; /* From elements to bytes. */
    struct walk pixels = walk_by(pitch << shift);
    for (int64_t next = 0; next < last + window.tile; next += window.tile)
        for (ptrdiff_t lane = 0; lane < step; lane += LANES) {
            const int64_t first = min64(next, last);
            vec sums[RING_TILE];
            FORGET_ORIGIN(lane);
            UNROLL
            for (int t = 0; t < window.tile; t++)
                sums[t] = vec_load(bias + lane);
            UNROLL
            for (int y = 0; y < window.taps; y++)
                add_row(sums, ring[y] + first * window.stride * step + lane,
                        weights + step * window.taps * y + lane, window);
            walk_start(&pixels, (char *)output + ((first * pitch + lane) << shift));
            if (shift == 1)
                store_tile(sums, window.tile, &pixels, true, kind);
            else
                store_tile(sums, window.tile, &pixels, false, kind);
        }
}

static void filter(const struct ring_row *row, const float *const *ring, int taps, int stride,
                   void *output)
{
    const int tile = row->pixels < RING_TILE ? SHORT_TILE : RING_TILE;
    UNROLL
    for (int i = 0; i < 16; i++) {
        const struct window window = {1 + i % 2, 3 + i / 2 % 2 * 2, 1 + i / 4 % 2,
                                      i < 8 ? RING_TILE : SHORT_TILE};
        if (row->vectors == window.vectors && taps == window.taps && stride == window.stride &&
            tile == window.tile)
            WITH_RING_ACTIVATION(row->activation, filter_tiles, row, ring, output, window)
    }
}

static void filter_part(const struct ring_row *row, const float *const *ring, int64_t column,
                        const struct ring_taps *taps, void *output)
{
    const ptrdiff_t step = row->vectors * VEC_STEP;
    for (ptrdiff_t lane = 0; lane < step; lane += LANES) {
        vec sum = vec_load(row->bias + lane);
        for (int64_t y = taps->rows.begin; y < taps->rows.end; y++)
            for (int64_t x = taps->columns.begin; x < taps->columns.end; x++)
                sum = vec_fma(vec_load(ring[y] + (column + x) * step + lane),
                              vec_load(row->weights + (y * taps->side + x) * step + lane), sum);
        stored_store(output, lane, vec_activate(sum, row->activation, 0, 0), LANES,
                     HAS_SHORTS && row->is_short);
    }
}

static void round_floats(void *shorts, const float *floats, int64_t count)
{
    for (int64_t at = 0; HAS_SHORTS && at < count; at += LANES) {
        const int lanes = (int)min64(LANES, count - at);
        stored_store(shorts, at, vec_load_some(floats + at, lanes), lanes, true);
    }
}

const struct ring_kernels ISA_SYMBOL(ring_kernels) = {
    {expand, expand_shorts}, filter, filter_part, round_floats};
