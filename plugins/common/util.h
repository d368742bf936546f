/* Small arithmetic and control flow that every backend needs. */
#pragma once

#include <opdock/plugin.h>

/* For bodies that become kernels once their constant arguments are folded in. Builds that only
 * test them can define UNSPECIALIZED, and compile in a fraction of the time. */
#ifdef UNSPECIALIZED
#define SPECIALIZED static inline
#define UNROLL
#else
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

#define TRY OPD_TRY

#define ALL_DTYPES (~0U)

enum { LINE_FLOATS = 16 }; /* The floats in a cache line, and in the widest vector. */

/* The size of an element-wise task: microseconds of work, against less than one to hand it out. */
enum { TASK_ELEMENTS = 16384 };

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t clamp64(int64_t value, int64_t low, int64_t high)
{
    return max64(low, min64(value, high));
}

/* a / b rounded up, for b > 0 and a of either sign. */
static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return a > 0 ? (a + b - 1) / b : a / b;
}

/* Both numbers must be positive. */
static inline int64_t gcd(int64_t a, int64_t b)
{
    return a % b ? gcd(b, a % b) : b;
}

static inline int64_t round_up(int64_t a, int64_t b)
{
    return ceil_div(a, b) * b;
}

/* A pitch with room for `floats`: an odd number of cache lines, so that the same element of many
 * rows or planes does not fall in one set of the cache. */
static inline int64_t odd_lines(int64_t floats)
{
    return (ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

struct range {
    int64_t begin, end;
};

static inline int64_t range_size(struct range range)
{
    return range.end - range.begin;
}

/* Part `index` of [0, total) cut into `parts` that differ by at most one. */
static inline struct range split_evenly(int64_t total, int64_t parts, int64_t index)
{
    const int64_t size = total / parts, extra = total % parts;
    const int64_t begin = index * size + min64(index, extra);
    return (struct range){begin, begin + size + (index < extra)};
}

/* The i in [0, count) for which 0 <= start + i * step < limit. */
static inline struct range range_inside(int64_t start, int64_t step, int64_t count, int64_t limit)
{
    const int64_t begin = clamp64(ceil_div(-start, step), 0, count);
    return (struct range){begin, clamp64(ceil_div(limit - start, step), begin, count)};
}

/* Takes the fastest digit off a mixed-radix number. */
static inline int64_t take_digit(int64_t *number, int64_t radix)
{
    const int64_t digit = *number % radix;
    *number /= radix;
    return digit;
}

static inline int64_t volume(const int64_t sizes[OPD_AXES])
{
    return sizes[OPD_D] * sizes[OPD_H] * sizes[OPD_W];
}

static inline bool is_channels_last(const opd_desc *desc)
{
    return desc->rank > 2 &&
           (desc->layout == OPD_NHWC || (desc->strides[1] == 1 && desc->dims[1] > 1));
}

/* The offset of (outer, channel, position) in an image or filter of either spatial rank. */
static inline int64_t image_offset(const opd_desc *desc, int64_t outer, int64_t channel,
                                   const int64_t position[OPD_AXES])
{
    int64_t offset = outer * desc->strides[0] + channel * desc->strides[1];
    for (int i = 2; i < desc->rank; i++)
        offset += position[OPD_AXES - desc->rank + i] * desc->strides[i];
    return offset;
}

/* The position of the element at `index` in a row-major box. */
static inline void unravel(int64_t index, const int64_t sizes[OPD_AXES], int64_t position[OPD_AXES])
{
    for (int a = OPD_AXES - 1; a >= 0; a--)
        position[a] = take_digit(&index, sizes[a]);
}

/* The one output of a convolution's gradient that a kernel is asked for. */
static inline opd_pass pass_of(const opd_setup *setup)
{
    return setup->outputs[OPD_INPUT_GRAD]    ? OPD_INPUT_GRAD
           : setup->outputs[OPD_FILTER_GRAD] ? OPD_FILTER_GRAD
                                             : OPD_BIAS_GRAD;
}

/* How many threads are worth using for this many multiply-adds. Each should get 100,000, which take
 * about 2 microseconds: several times what it costs to hand them over. */
static inline int64_t useful_threads(double products, int threads)
{
    const double worth = products / 100000;
    return worth < threads ? max64(1, (int64_t)worth) : threads;
}

/* Declares the rows that a 2-D window reads, so that its kernel can run band by band. `p` has a
 * convolution's or a pool's parameters. */
#define DECLARE_WINDOW(setup, p, band_step)                                                  \
    (*(setup)->rows = (opd_rows){sizeof(opd_rows), (band_step), 1, (p)->stride[OPD_H],       \
                                 ((p)->kernel[OPD_H] - 1) * (p)->dilation[OPD_H] + 1,        \
                                 .paddings = {(p)->pad_before[OPD_H], (p)->pad_after[OPD_H], \
                                              (p)->pad_before[OPD_W], (p)->pad_after[OPD_W]}})
