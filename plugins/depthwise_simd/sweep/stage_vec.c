#include "stage.h"

#include "../../common/loops/shorts_vec.h"

#include <math.h>

/* One vector of output channels: a vector of input channels from `first`, in this order. */
struct source {
    int64_t first;
    ivec order;
};

/* Near the end of a pixel, the load starts early so as not to run past it. */
static struct source find_source(const struct staging *s, int64_t channel)
{
    int64_t input = channel / s->multiplier, copy = channel % s->multiplier;
    struct source source = {.first = clamp64(input, 0, s->in_channels - LANES)};
    for (int lane = 0; lane < LANES; lane++) {
        source.order[lane] = (int32_t)min64(input - source.first, LANES - 1);
        if (++copy == s->multiplier) {
            copy = 0;
            input++;
        }
    }
    return source;
}

SPECIALIZED void stage_row(const struct staging *s, ptrdiff_t from, float *to, ivec order,
                           int lanes, bool is_short)
{
    const vec low = vec_splat(s->relu ? 0 : -INFINITY);
    for (int64_t x = 0; x < s->columns; x++, from += s->from_column, to += s->to_column)
        vec_store(
            to, vec_at_least(vec_permute(stored_load(s->from, from, lanes, is_short), order), low));
}

/* With no multiplier, a pixel's channels are one run of memory. */
SPECIALIZED void copy_pixels(const struct staging *s, bool is_short)
{
    const vec low = vec_splat(s->relu ? 0 : -INFINITY);
    const int64_t last = range_size(s->channels) - LANES;
    float *to = s->to;
    for (int64_t y = 0; y < s->rows; y++) {
        const void *from = stored_at(s->from, y * s->from_row + s->channels.begin, is_short);
        for (int64_t x = 0; x < s->columns; x++, to += s->to_column) {
#pragma GCC unroll 4
            for (int64_t c = 0; c < last; c += LANES)
                vec_store(to + c, vec_at_least(stored_load(from, c, LANES, is_short), low));
            vec_store(to + last, vec_at_least(stored_load(from, last, LANES, is_short), low));
            from = stored_at(from, s->from_column, is_short);
        }
    }
}

SPECIALIZED void stage(struct staging s, bool is_short)
{
    if (s.multiplier == 1 && range_size(s.channels) >= LANES) {
        copy_pixels(&s, is_short);
        return;
    }
    for (int64_t c = s.channels.begin; c < s.channels.end; c += LANES) {
        const struct source source = find_source(&s, c);
        for (int64_t y = 0; y < s.rows; y++) {
            const ptrdiff_t from = y * s.from_row + source.first;
            float *to = s.to + y * s.columns * s.to_column + (c - s.channels.begin);
            if (s.in_channels >= LANES)
                stage_row(&s, from, to, source.order, LANES, is_short);
            else
                stage_row(&s, from, to, source.order, (int)s.in_channels, is_short);
        }
    }
}

static void run(const struct staging *staging)
{
    if (HAS_SHORTS && staging->is_short)
        stage(*staging, true);
    else
        stage(*staging, false);
}

/* With a constant multiplier, the compiler vectorizes this. */
SPECIALIZED void sum_copies(const float *restrict from, float *restrict to, int64_t channels,
                            int64_t multiplier)
{
    for (int64_t c = 0; c < channels; c++) {
        float sum = from[c * multiplier];
        for (int64_t m = 1; m < multiplier; m++)
            sum += from[c * multiplier + m];
        to[c] = sum;
    }
}

static void sum_any_copies(const float *from, float *to, int64_t channels, int64_t multiplier)
{
    if (multiplier == 2)
        sum_copies(from, to, channels, 2);
    else if (multiplier == 3)
        sum_copies(from, to, channels, 3);
    else if (multiplier == 4)
        sum_copies(from, to, channels, 4);
    else
        sum_copies(from, to, channels, multiplier);
}

SPECIALIZED void deliver(const struct merging *m, const float *sums, ptrdiff_t at, int lanes)
{
    vec x = vec_load_some(sums, lanes);
    if (m->gate)
        x = vec_select(vec_load_some(m->gate + at, lanes) <= 0, vec_splat(0), x);
    vec_store_some(m->to + at, m->accumulate ? x + vec_load_some(m->to + at, lanes) : x, lanes);
}

static void merge(const struct merging *merging)
{
    enum { CHUNK = 256 };
    const struct merging m = *merging;
    const bool direct = m.multiplier > 1 && !m.gate && !m.accumulate;
    float buffer[CHUNK];
    for (int64_t x = 0; x < m.columns; x++)
        for (int64_t first = 0; first < m.channels; first += CHUNK) {
            const int64_t count = min64(CHUNK, m.channels - first), at = x * m.to_column + first;
            const float *sums = m.from + x * m.from_column + first * m.multiplier;
            if (m.multiplier > 1) {
                sum_any_copies(sums, direct ? m.to + at : buffer, count, m.multiplier);
                sums = buffer;
            }
            const int rest = (int)(count % LANES);
            for (int64_t c = 0; !direct && c < count - rest; c += LANES)
                deliver(&m, sums + c, at + c, LANES);
            if (!direct && rest)
                deliver(&m, sums + count - rest, at + count - rest, rest);
        }
}

const struct stager ISA_SYMBOL(stager) = {run, merge};
