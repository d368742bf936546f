/* Pooling and resizing, with channels across the lanes. */
#include "../../common/simd/vec.h"
#include "../micro.h"

#include <math.h>

enum { WIDE = 4, FLOAT_TERMS = 64 };

struct pooled {
    vec values[WIDE];
    dvec aside[WIDE]; /* A long sum moves here every FLOAT_TERMS. */
    int terms;
};

enum mode { MAXIMUM, SHORT_SUM, LONG_SUM };

SPECIALIZED void add_tap(struct pooled *p, const float *in, int vectors, int lanes, enum mode mode)
{
    UNROLL
    for (int v = 0; v < vectors; v++) {
        const vec x = vec_load_some(in + v * VEC_STEP, lanes);
        p->values[v] = mode == MAXIMUM ? vec_max(p->values[v], x) : p->values[v] + x;
    }
    if (mode != LONG_SUM || ++p->terms < FLOAT_TERMS)
        return;
    p->terms = 0;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        p->aside[v] += __builtin_convertvector(p->values[v], dvec);
        p->values[v] = (vec){0};
    }
}

SPECIALIZED void pool_vectors(const struct windows *w, const float *in, float *out, int vectors,
                              int lanes, enum mode mode)
{
    struct pooled p = {0};
    UNROLL
    for (int v = 0; v < vectors; v++)
        p.values[v] = vec_splat(mode == MAXIMUM ? -INFINITY : 0);
    for (int64_t z = 0; z < w->taps[OPD_D]; z++)
        for (int64_t y = 0; y < w->taps[OPD_H]; y++) {
            const float *row = in + z * w->tap_step[OPD_D] + y * w->tap_step[OPD_H];
            for (int64_t x = 0; x < w->taps[OPD_W]; x++)
                add_tap(&p, row + x * w->tap_step[OPD_W], vectors, lanes, mode);
        }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        vec result = mode == MAXIMUM ? p.values[v] : p.values[v] * (float)w->scale;
        if (mode == LONG_SUM)
            result += __builtin_convertvector(p.aside[v] * w->scale, vec);
        vec_store_some(out + v * VEC_STEP, result, lanes);
    }
}

SPECIALIZED void pool_row(const struct windows *windows, enum mode mode)
{
    const struct windows w = *windows;
    for (int64_t pixel = 0; pixel < w.pixels; pixel++) {
        const float *in = w.in + pixel * w.in_step;
        float *out = w.out + pixel * w.out_step;
        int64_t c = 0;
        for (; c + WIDE * VEC_STEP <= w.channels; c += WIDE * VEC_STEP)
            pool_vectors(&w, in + c, out + c, WIDE, LANES, mode);
        for (; c + LANES <= w.channels; c += LANES)
            pool_vectors(&w, in + c, out + c, 1, LANES, mode);
        if (c < w.channels)
            pool_vectors(&w, in + c, out + c, 1, (int)((w.channels - c) % LANES), mode);
    }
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

SPECIALIZED void blend_vector(const struct blend *b, const struct share *columns, int count,
                              int64_t channel, float *out, int lanes)
{
    vec sum = vec_splat(-0.0F);
    for (const struct share *row = b->rows; row < b->rows + b->row_count; row++) {
        UNROLL
        for (int i = 0; i < count; i++)
            sum = vec_fma(vec_splat(row->weight * columns[i].weight),
                          vec_load_some(b->in + row->at + columns[i].at + channel, lanes), sum);
    }
    vec_store_some(out + channel, sum, lanes);
}

SPECIALIZED void blend_pixel(const struct blend *b, int64_t pixel, int count)
{
    const int rest = (int)(b->channels % LANES);
    float *out = b->out + pixel * b->channels;
    for (int64_t c = 0; c < b->channels - rest; c += LANES)
        blend_vector(b, b->columns[pixel], count, c, out, LANES);
    if (rest)
        blend_vector(b, b->columns[pixel], count, b->channels - rest, out, rest);
}

static void blend(const struct blend *given)
{
    const struct blend b = *given;
    for (int64_t pixel = 0; pixel < b.pixels; pixel++)
        if (b.columns[pixel][1].weight != 0)
            blend_pixel(&b, pixel, 2);
        else
            blend_pixel(&b, pixel, 1);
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
