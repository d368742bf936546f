#include "bias_grad.h"

#include "../util.h"

enum { PLANE_COLUMNS = 32 };

static void add_rows(const opd_call *call, const struct bias_block *b, double *restrict sums)
{
    if (b->dtype != OPD_F64) {
        ISA_PICK(bias_kernel, call->setup->backend->isa)->add_rows(b, sums);
        return;
    }
    for (int64_t r = 0; r < b->rows; r++)
        for (int64_t c = 0; c < b->columns; c++)
            sums[c] += ((const double *)b->data)[r * b->stride + c];
}

static double sum_planes(const opd_call *call, struct bias_block b, int64_t width)
{
    const opd_conv_params *p = call->params;
    const int64_t pixels = volume(p->out), rest = pixels % PLANE_COLUMNS;
    double sums[PLANE_COLUMNS] = {0}, total = 0;
    for (int64_t n = 0; n < p->batch; n++, b.data += p->out_channels * pixels * width) {
        add_rows(call,
                 &(struct bias_block){b.data, pixels / PLANE_COLUMNS, PLANE_COLUMNS, PLANE_COLUMNS,
                                      b.dtype},
                 sums);
        add_rows(call, &(struct bias_block){b.data + (pixels - rest) * width, 1, rest, 0, b.dtype},
                 sums);
    }
    for (int c = 0; c < PLANE_COLUMNS; c++)
        total += sums[c];
    return total;
}

static int64_t channels_per_task(const opd_call *call)
{
    const opd_conv_params *p = call->params;
    const double elements = (double)(p->batch * p->out_channels * volume(p->out));
    const int64_t share =
        ceil_div(p->out_channels, useful_threads(4 * elements, call->setup->backend->threads));
    return min64(round_up(share, LINE_FLOATS), MOST_BIAS_COLUMNS);
}

static void sum_channels(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_conv_params *p = call->params;
    const opd_desc *desc = call->setup->inputs[OPD_CONV_OUTPUT_GRAD];
    const int64_t most = channels_per_task(call), first = task * most;
    const int64_t width = opd_element_bytes(desc->dtype), step = desc->strides[1] * width;
    struct bias_block block = {(const char *)call->inputs[OPD_CONV_OUTPUT_GRAD] + first * step,
                               p->batch * volume(p->out), min64(most, p->out_channels - first),
                               p->out_channels, desc->dtype};
    double sums[MOST_BIAS_COLUMNS] = {0};
    if (desc->layout == OPD_NHWC)
        add_rows(call, &block, sums);
    for (int64_t c = 0; desc->layout != OPD_NHWC && c < block.columns; c++, block.data += step)
        sums[c] = sum_planes(call, block, width);

    double *doubles = (double *)call->outputs[OPD_BIAS_GRAD];
    float *floats = (float *)call->outputs[OPD_BIAS_GRAD];
    for (int64_t c = first; c < first + block.columns; c++)
        if (desc->dtype == OPD_F64)
            doubles[c] = sums[c - first] + (p->accumulate ? doubles[c] : 0);
        else
            floats[c] = (float)sums[c - first] + (p->accumulate ? floats[c] : 0);
}

opd_status bias_grad_execute(const opd_call *call)
{
    const opd_conv_params *p = call->params;
    call->host->parallel_for(call, ceil_div(p->out_channels, channels_per_task(call)), sum_channels,
                             call);
    return OPD_OK;
}
