/* Pooling and resizing, with channels across the lanes. */
#include "../../common/loops/shorts_vec.h"
#include "../../common/simd/bytes.h"
#include "../micro.h"

#include <math.h>

enum { WIDE = 4, MOST_VALUES = VEC_REGISTERS / 4, FLOAT_TERMS = 64 };

struct pooled {
    vec values[MOST_VALUES];
    dvec aside[MOST_VALUES]; /* A long sum moves here every FLOAT_TERMS. */
    int terms;
};

enum mode { MAXIMUM, SHORT_SUM, LONG_SUM };

/* Some neighbouring vectors of some pixels. Only a pixel's last may have fewer lanes than all. */
struct group {
    int pixels, vectors, last_lanes;
    bool is_short; /* In the input. */
};

SPECIALIZED int lanes_of(struct group group, int i)
{
    return i % group.vectors == group.vectors - 1 ? group.last_lanes : LANES;
}

SPECIALIZED ptrdiff_t offset_of(struct group group, int i, ptrdiff_t step)
{
    return i / group.vectors * step + i % group.vectors * VEC_STEP;
}

SPECIALIZED void add_tap(struct pooled *p, const void *in, ptrdiff_t step, struct group group,
                         enum mode mode)
{
    const int count = group.pixels * group.vectors;
    UNROLL
    for (int i = 0; i < count; i++) {
        const vec x =
            stored_load(in, offset_of(group, i, step), lanes_of(group, i), group.is_short);
        p->values[i] = mode == MAXIMUM ? vec_max(p->values[i], x) : p->values[i] + x;
    }
    if (mode != LONG_SUM || ++p->terms < FLOAT_TERMS)
        return;
    p->terms = 0;
    UNROLL
    for (int i = 0; i < count; i++) {
        p->aside[i] += __builtin_convertvector(p->values[i], dvec);
        p->values[i] = (vec){0};
    }
}

SPECIALIZED void pool_vectors(const struct windows *w, int64_t pixel, int64_t channel,
                              struct group group, enum mode mode)
{
    struct pooled p = {0};
    UNROLL
    for (int i = 0; i < group.pixels * group.vectors; i++)
        p.values[i] = vec_splat(mode == MAXIMUM ? -INFINITY : 0);
    const void *in = stored_at(w->in, pixel * w->in_step + channel, group.is_short);
    for (int64_t z = 0; z < w->taps[OPD_D]; z++)
        for (int64_t y = 0; y < w->taps[OPD_H]; y++) {
            const void *row =
                stored_at(in, z * w->tap_step[OPD_D] + y * w->tap_step[OPD_H], group.is_short);
            for (int64_t x = 0; x < w->taps[OPD_W]; x++)
                add_tap(&p, stored_at(row, x * w->tap_step[OPD_W], group.is_short), w->in_step,
                        group, mode);
        }
    UNROLL
    for (int i = 0; i < group.pixels * group.vectors; i++) {
        vec result = mode == MAXIMUM ? p.values[i] : p.values[i] * (float)w->scale;
        if (mode == LONG_SUM)
            result += __builtin_convertvector(p.aside[i] * w->scale, vec);
        stored_store(w->out, pixel * w->out_step + channel + offset_of(group, i, w->out_step),
                     result, lanes_of(group, i), HAS_SHORTS && w->short_out);
    }
}

/* Pixels of a few channels go several at a time, which share the loops over the taps. Returns how
 * many it has done. */
SPECIALIZED int64_t pool_thin_pixels(const struct windows *w, enum mode mode, bool is_short)
{
    const int last_lanes = (int)((w->channels - 1) & (LANES - 1)) + 1;
    int64_t pixel = 0;
    UNROLL
    for (int vectors = 1; vectors <= MOST_VALUES / 2; vectors++) {
        const struct group group = {(int)min64(4, MOST_VALUES / vectors), vectors, last_lanes,
                                    is_short};
        for (; vectors == ceil_div(w->channels, LANES) && pixel + group.pixels <= w->pixels;
             pixel += group.pixels)
            pool_vectors(w, pixel, 0, group, mode);
    }
    return pixel;
}

/* The channels that are left after the whole groups go as one group, so that each tap is visited
 * as seldom as can be. */
SPECIALIZED void pool_pixels(const struct windows *windows, enum mode mode, bool is_short)
{
    const struct windows w = *windows;
    const int64_t whole = w.channels & -(WIDE * VEC_STEP);
    const int rest = (int)(w.channels - whole), last_lanes = ((rest - 1) & (LANES - 1)) + 1;
    for (int64_t pixel = mode == LONG_SUM ? 0 : pool_thin_pixels(&w, mode, is_short);
         pixel < w.pixels; pixel++) {
        for (int64_t c = 0; c < whole; c += WIDE * VEC_STEP)
            pool_vectors(&w, pixel, c, (struct group){1, WIDE, LANES, is_short}, mode);
        UNROLL
        for (int vectors = 1; vectors <= WIDE; vectors++)
            if (vectors == (rest + LANES - 1) / LANES)
                pool_vectors(&w, pixel, whole, (struct group){1, vectors, last_lanes, is_short},
                             mode);
    }
}

SPECIALIZED void pool_row(const struct windows *windows, enum mode mode)
{
    if (HAS_SHORTS && windows->short_in)
        pool_pixels(windows, mode, true);
    else
        pool_pixels(windows, mode, false);
}

static void maximum(const struct windows *windows)
{
    pool_row(windows, MAXIMUM);
}

static void average(const struct windows *windows)
{
    if (volume(windows->taps) > FLOAT_TERMS)
        pool_row(windows, LONG_SUM);
    else
        pool_row(windows, SHORT_SUM);
}

SPECIALIZED void blend_vector(const struct blend *b, int64_t pixel, int count, int64_t channel,
                              int lanes)
{
    const struct share *columns = b->columns[pixel];
    vec sum = vec_splat(-0.0F);
    for (const struct share *row = b->rows; row < b->rows + b->row_count; row++) {
        UNROLL
        for (int i = 0; i < count; i++)
            sum = vec_fma(vec_splat(row->weight * columns[i].weight),
                          stored_load(b->in, row->at + columns[i].at + channel, lanes, b->short_in),
                          sum);
    }
    stored_store(b->out, pixel * b->out_step + channel, sum, lanes, b->short_out);
}

SPECIALIZED void blend_pixel(const struct blend *b, int64_t pixel, int count)
{
    const int rest = (int)(b->channels & (LANES - 1));
    for (int64_t c = 0; c < b->channels - rest; c += LANES)
        blend_vector(b, pixel, count, c, LANES);
    if (rest)
        blend_vector(b, pixel, count, b->channels - rest, rest);
}

SPECIALIZED void blend_pixels(struct blend b, bool short_in, bool short_out)
{
    b.short_in = short_in;
    b.short_out = short_out;
    for (int64_t pixel = 0; pixel < b.pixels; pixel++)
        if (b.columns[pixel][1].weight != 0)
            blend_pixel(&b, pixel, 2);
        else
            blend_pixel(&b, pixel, 1);
}

/* Each output is one input, in the same type. */
static void pick_pixels(const struct blend *given)
{
    enum { AHEAD = 24 };
    const struct blend b = *given;
    const int64_t bytes = b.channels * (b.short_in ? 2 : 4), whole = bytes & -BYTE_LANES;
    for (int64_t pixel = 0; pixel < b.pixels; pixel++) {
        const uint8_t *from = stored_at(b.in, b.rows->at + b.columns[pixel]->at, b.short_in);
        uint8_t *to = stored_at(b.out, pixel * b.out_step, b.short_in);
        /* The processor's own prefetcher is late with a concatenation's pieces. */
        __builtin_prefetch(
            stored_at(b.out, min64(pixel + AHEAD, b.pixels - 1) * b.out_step, b.short_in));
        for (int64_t at = 0; at < whole; at += BYTE_LANES)
            bytes_store(to + at, bytes_load(from + at, BYTE_LANES), 0, BYTE_LANES);
        if (whole < bytes)
            bytes_store(to + whole, bytes_load(from + whole, (int)(bytes - whole)), 0,
                        (int)(bytes - whole));
    }
}

static void blend(const struct blend *b)
{
    if (HAS_SHORTS && b->picks && b->short_in == b->short_out)
        pick_pixels(b);
    else if (HAS_SHORTS && (b->short_in || b->short_out))
        blend_pixels(*b, b->short_in, b->short_out);
    else
        blend_pixels(*b, false, false);
}

SPECIALIZED void weigh_vector(float *out, const float *in, const struct share *shares, int count,
                              bool adds, int lanes)
{
    vec sum = adds ? vec_load_some(out, lanes) : vec_splat(0);
    for (int i = 0; i < count; i++)
        sum = vec_fma(vec_load_some(in + shares[i].at, lanes), vec_splat(shares[i].weight), sum);
    vec_store_some(out, sum, lanes);
}

static void weigh(float *out, const float *in, int64_t channels, const struct share *shares,
                  int count, bool adds)
{
    const int rest = (int)(channels % LANES);
    for (int64_t c = 0; c < channels - rest; c += LANES)
        weigh_vector(out + c, in + c, shares, count, adds, LANES);
    if (rest)
        weigh_vector(out + channels - rest, in + channels - rest, shares, count, adds, rest);
}

const struct window_kernels ISA_SYMBOL(window_kernels) = {maximum, average, blend, weigh};
