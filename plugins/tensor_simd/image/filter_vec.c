/* Loops for the compiler to vectorize. The weights are worked out as they are needed, so no table
 * grows with an axis. */
#include "filter.h"

#include <math.h>
#include <string.h>

enum { MOST_TAPS = 64 };

struct taps {
    int count;
    ptrdiff_t at[MOST_TAPS];
    double weights[MOST_TAPS];
};

/* Keys's cubic, or a triangle. */
SPECIALIZED double weight_of(const opd_resize_params *p, double d)
{
    const double a = p->cubic_slope;
    if (p->sampling == OPD_LINEAR)
        return d < 1 ? 1 - d : 0;
    return d < 1 ? ((a + 2) * d - a - 3) * d * d + 1 : d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

SPECIALIZED double load(const void *in, ptrdiff_t at, opd_dtype dtype)
{
    return dtype == OPD_F64   ? ((const double *)in)[at]
           : dtype == OPD_F32 ? (double)((const float *)in)[at]
           : dtype == OPD_U8  ? (double)((const uint8_t *)in)[at]
                              : (double)((const int8_t *)in)[at];
}

SPECIALIZED void add_taps_as(double *restrict sums, const struct filter_pass *pass,
                             const struct filter_part *part, const struct taps *taps,
                             opd_dtype dtype)
{
    const int64_t width = range_size(part->inner);
    const void *in = pass->in;
    for (int64_t line = part->outer.begin; line < part->outer.end; line++, sums += width) {
        const ptrdiff_t start = line * pass->in_size * pass->inner + part->inner.begin;
        if (width == 1) {
            double sum = *sums;
            for (int t = 0; t < taps->count; t++)
                sum += taps->weights[t] * load(in, start + taps->at[t], dtype);
            *sums = sum;
            continue;
        }
        for (int t = 0; t < taps->count; t++)
            for (int64_t i = 0; i < width; i++)
                sums[i] += taps->weights[t] * load(in, start + taps->at[t] + i, dtype);
    }
}

static void add_taps(double *restrict sums, const struct filter_pass *pass,
                     const struct filter_part *part, const struct taps *taps)
{
    if (pass->from == OPD_F32)
        add_taps_as(sums, pass, part, taps, OPD_F32);
    else if (pass->from == OPD_F64)
        add_taps_as(sums, pass, part, taps, OPD_F64);
    else if (pass->from == OPD_U8)
        add_taps_as(sums, pass, part, taps, OPD_U8);
    else
        add_taps_as(sums, pass, part, taps, OPD_S8);
}

/* Returns the sum of the weights. */
static double sum_output(double *sums, const struct filter_pass *pass,
                         const struct filter_part *part, int64_t output)
{
    const opd_resize_params *p = pass->params;
    const int axis = pass->axis;
    const double position =
        ((double)output + p->offset[axis]) * p->numerator[axis] / p->denominator[axis] +
        p->shift[axis];
    const double below = floor(position), last = (double)(pass->in_size - 1);
    const int64_t reach = (int64_t)ceil((p->sampling == OPD_CUBIC ? 2 : 1) * p->stretch[axis]);
    struct taps taps;
    double total = 0;
    for (int64_t step = 1 - reach; step <= reach;) {
        for (taps.count = 0; step <= reach && taps.count < MOST_TAPS; step++) {
            const double place = below + (double)step, inside = place < 0      ? 0
                                                                : place > last ? last
                                                                               : place;
            const double weight = p->excludes_outside && place != inside
                                      ? 0
                                      : weight_of(p, fabs(place - position) / p->stretch[axis]);
            if (weight == 0)
                continue;
            taps.at[taps.count] = (int64_t)inside * pass->inner;
            total += taps.weights[taps.count++] = weight;
        }
        add_taps(sums, pass, part, &taps);
    }
    return total;
}

/* Bytes round to even and saturate. */
SPECIALIZED void store(void *out, ptrdiff_t at, double x, opd_dtype dtype)
{
    const double low = dtype == OPD_U8 ? 0 : INT8_MIN, high = low + UINT8_MAX;
    if (dtype == OPD_F32)
        ((float *)out)[at] = (float)x;
    else if (dtype == OPD_F64)
        ((double *)out)[at] = x;
    else
        ((uint8_t *)out)[at] = (uint8_t)(int)nearbyint(x > low ? (x < high ? x : high) : low);
}

SPECIALIZED void run_as(const struct filter_pass *pass, const struct filter_part *part,
                        opd_dtype to)
{
    const int64_t width = range_size(part->inner), lines = range_size(part->outer);
    void *const out = pass->out;
    double sums[FILTER_SUMS];
    for (int64_t output = part->outputs.begin; output < part->outputs.end; output++) {
        memset(sums, 0, (size_t)(lines * width) * sizeof *sums);
        const double total = sum_output(sums, pass, part, output), divisor = total != 0 ? total : 1;
        for (int64_t line = 0; line < lines; line++) {
            const ptrdiff_t start =
                ((part->outer.begin + line) * pass->out_size + output) * pass->inner +
                part->inner.begin;
            for (int64_t i = 0; i < width; i++)
                store(out, start + i, sums[line * width + i] / divisor, to);
        }
    }
}

static void run(const struct filter_pass *pass, const struct filter_part *part)
{
    if (pass->to == OPD_F32)
        run_as(pass, part, OPD_F32);
    else if (pass->to == OPD_F64)
        run_as(pass, part, OPD_F64);
    else
        run_as(pass, part, pass->to);
}

const struct filter_kernels ISA_SYMBOL(filter_kernels) = {run};
