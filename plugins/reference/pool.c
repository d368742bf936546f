/* Pooling and its gradient. */
#include "reference.h"

#include <math.h>
#include <string.h>

/* The first tap that holds the window's maximum, or a NaN; -1 if all of them are padding. */
static int64_t find_maximum(const opd_call *call, struct cell y, double *maximum)
{
    const opd_pool_params *p = call->params;
    struct cell x = y;
    int64_t best = -1, at[OPD_AXES] = {0};
    *maximum = -INFINITY;
    for (int64_t tap = 0; tap < volume(p->kernel) && !isnan(*maximum);
         tap++, advance(at, p->kernel))
        if (window_source(WINDOW_OF(p), y.at, at, x.at) &&
            (best < 0 || !(read_cell(call, 0, x) <= *maximum))) {
            *maximum = read_cell(call, 0, x);
            best = tap;
        }
    return best;
}

/* What overhangs the padding never counts. An empty window's average is 0. */
static double divisor(const opd_call *call, const int64_t *out)
{
    const opd_pool_params *p = call->params;
    const bool counts_pad = call->setup->features & OPD_FEATURE_COUNT_PAD;
    double count = 1;
    for (int a = 0; a < OPD_AXES; a++) {
        const int64_t start = out[a] * p->stride[a] - (counts_pad ? 0 : p->pad_before[a]);
        const int64_t size = p->in[a] + (counts_pad ? p->pad_before[a] + p->pad_after[a] : 0);
        double inside = 0;
        for (int64_t k = 0, at = start; k < p->kernel[a] && at < size; k++, at += p->dilation[a])
            inside += at >= 0;
        count *= inside;
    }
    return fmax(count, 1);
}

/* Padding is real zero, which in u8 and s8 is stored as the zero point. */
static double average_at(const opd_call *call, struct cell y)
{
    const opd_pool_params *p = call->params;
    const double zero = opd_zero_point(call->setup->inputs[0], 0);
    struct cell x = y;
    double sum = 0;
    int64_t tap[OPD_AXES] = {0};
    do
        if (window_source(WINDOW_OF(p), y.at, tap, x.at))
            sum += read_cell(call, 0, x) - zero;
    while (advance(tap, p->kernel));
    const double average = sum / divisor(call, y.at) + zero;
    if (call->setup->features & OPD_FEATURE_REQUANTIZE)
        return stored_of(call->setup->outputs[0], real_of(call->setup->inputs[0], average));
    return average;
}

static double pooled_at(const opd_call *call, struct cell y)
{
    if (!(call->setup->features & OPD_FEATURE_MAX))
        return average_at(call, y);
    double maximum = 0;
    find_maximum(call, y, &maximum);
    return maximum;
}

static opd_status prepare_pool_grad(opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    setup->worker_scratch_bytes = (size_t)volume(p->in) * sizeof(double);
    return OPD_OK;
}

/* Adds the gradient of `y` to the `sums` of the inputs in its window. */
static void spread(const opd_call *call, struct cell y, double *sums)
{
    const opd_pool_params *p = call->params;
    const bool is_max = call->setup->features & OPD_FEATURE_MAX;
    const int64_t best = is_max ? find_maximum(call, y, &(double){0}) : -1;
    const double share =
        read_cell(call, OPD_GRAD_OUTPUT_GRAD, y) / (is_max ? 1 : divisor(call, y.at));
    int64_t at[OPD_AXES], within[OPD_AXES] = {0};
    for (int64_t tap = 0; tap < volume(p->kernel); tap++, advance(within, p->kernel))
        if ((!is_max || tap == best) && window_source(WINDOW_OF(p), y.at, within, at))
            sums[(at[OPD_D] * p->in[OPD_H] + at[OPD_H]) * p->in[OPD_W] + at[OPD_W]] += share;
}

static void spread_plane(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const opd_pool_params *p = call->params;
    const opd_desc *desc = call->setup->outputs[0];
    double *sums = memset(scratch, 0, (size_t)volume(p->in) * sizeof *sums);
    struct cell cell = {.outer = index / desc->dims[1], .channel = index % desc->dims[1]};
    for (int64_t i = 0; i < volume(p->out); i++) {
        unravel(i, p->out, cell.at);
        spread(call, cell, sums);
    }
    for (int64_t i = 0; i < volume(p->in); i++) {
        unravel(i, p->in, cell.at);
        element_store(desc->dtype, call->outputs[0], cell_offset(desc, cell), sums[i]);
    }
}

static opd_status run_pool_grad(const opd_call *call)
{
    const opd_desc *desc = call->setup->outputs[0];
    call->host->parallel_for(call, desc->dims[0] * desc->dims[1], spread_plane, call);
    return OPD_OK;
}

const struct entry pool_list[] = {
    {"pool2d", FLOATS | BYTES, OPD_FEATURE_ANY_POOL | OPD_FEATURE_REQUANTIZE, .cell = pooled_at},
    {"pool3d", FLOATS | BYTES, OPD_FEATURE_ANY_POOL | OPD_FEATURE_REQUANTIZE, .cell = pooled_at},
    {"pool2d_grad", FLOATS, OPD_FEATURE_ANY_POOL, .execute = run_pool_grad,
     .prepare = prepare_pool_grad},
    {"pool3d_grad", FLOATS, OPD_FEATURE_ANY_POOL, .execute = run_pool_grad,
     .prepare = prepare_pool_grad},
    {0}};
