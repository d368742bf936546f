#include "stage.h"

#include "../common/vec.h"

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

SPECIALIZED void stage_row(const struct staging *s, const float *from, float *to, ivec order,
                           bool whole_vector)
{
    const vec low = vec_splat(s->relu ? 0 : -INFINITY);
    for (int64_t x = 0; x < s->columns; x++, from += s->from_column, to += s->to_column) {
        const vec pixel = whole_vector ? vec_load(from) : vec_load_first(from, (int)s->in_channels);
        vec_store(to, vec_at_least(vec_permute(pixel, order), low));
    }
}

static void run(const struct staging *staging)
{
    const struct staging s = *staging;
    for (int64_t c = s.channels.begin; c < s.channels.end; c += LANES) {
        const struct source source = find_source(&s, c);
        for (int64_t y = 0; y < s.rows; y++) {
            const float *from = s.from + y * s.from_row + source.first;
            float *to = s.to + y * s.columns * s.to_column + (c - s.channels.begin);
            if (s.in_channels >= LANES)
                stage_row(&s, from, to, source.order, true);
            else
                stage_row(&s, from, to, source.order, false);
        }
    }
}

const struct stager ISA_SYMBOL(stager) = {run};
