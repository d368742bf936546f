/* Removes dilation. Along an axis with stride s and dilation d, where g = gcd(s, d), outputs that
 * are d / g apart read inputs that are all d apart. So each such phase is an undilated
 * convolution, of stride s / g, between sub-grids of the two images. For s = 1 and d = 2:
 *
 *     input   a b a b a b a b
 *     output  A B A B             A reads only a's, and B only b's
 */
#pragma once

#include "../../common/simd/blocking.h"
#include "../../common/util.h"

struct axis {
    int64_t phases;            /* Counting only those that have outputs. */
    int64_t in_step, out_step; /* Between the cells of a sub-grid, in pixels. */
    int64_t stride, taps;      /* On the sub-grid. */
};

static inline struct axis axis_of(const opd_conv_params *p, int a)
{
    const int64_t g = gcd(p->stride[a], p->dilation[a]);
    const int64_t out_step = p->dilation[a] / g;
    return (struct axis){min64(out_step, p->out[a]), p->dilation[a], out_step, p->stride[a] / g,
                         p->kernel[a]};
}

/* The first-level cache's sets repeat every 4 KB, so one channel of a row's cells falls in at most
 * this many of them. */
static inline int64_t sets_reached(const opd_conv_params *p, const struct axis *across,
                                   bool is_short)
{
    const int64_t period = 4096 / (is_short ? 2 : 4);
    return period / gcd(p->in_channels * across->in_step, period);
}

enum { CROWDED_SETS = 8 };

static inline bool is_crowded(const opd_conv_params *p, const struct axis *across, bool is_short)
{
    return sets_reached(p, across, is_short) <= CROWDED_SETS;
}

/* Whether tensors of that many floats will have left the caches by the next layer. */
static inline bool is_distant(const struct blocking *b, int64_t floats)
{
    return floats > floats_in(b->l3) / 2;
}

/* How many input cells `outputs` neighbouring outputs read. */
static inline int64_t axis_reach(const struct axis *axis, int64_t outputs)
{
    return (outputs - 1) * axis->stride + axis->taps;
}

/* Neighbouring outputs of one phase, and the cells that they read. */
struct segment {
    int64_t outputs;
    int64_t out_first, in_first; /* Pixels. The input's may lie in the padding. */
    struct range real;           /* The cells, counted from in_first, that are not padding. */
};

/* `index` counts through `parts` even parts of each phase, the phases fastest. */
static inline struct segment axis_segment(const opd_conv_params *p, int a, const struct axis *axis,
                                          int64_t parts, int64_t index)
{
    const int64_t phase = take_digit(&index, axis->phases);
    const struct range cells =
        split_evenly(ceil_div(p->out[a] - phase, axis->out_step), parts, index);
    const int64_t out_first = phase + cells.begin * axis->out_step;
    const int64_t in_first = out_first * p->stride[a] - p->pad_before[a];
    return (struct segment){
        range_size(cells), out_first, in_first,
        range_inside(in_first, axis->in_step, axis_reach(axis, range_size(cells)), p->in[a])};
}
