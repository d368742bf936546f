/* pool2d_grad: a task is one of pool_grad.h's tiles. A maximum's place is found again from the
 * input, so the forward pass keeps no state. */
#include "pool_grad.h"

#include "../kernels.h"

/* A tile's sums take 128 KB, and stay in the second cache. */
enum { TILE_CHANNELS = 64, TILE_PIXELS = 512, LEAST_ROWS = 8 };
enum { AHEAD_PIXELS = 32 };

struct tiling {
    int64_t rows, columns;
};

static struct tiling tiling_of(const opd_pool_params *p)
{
    const int64_t columns = min64(p->in[OPD_W], TILE_PIXELS / min64(p->in[OPD_H], LEAST_ROWS));
    return (struct tiling){min64(p->in[OPD_H], TILE_PIXELS / columns), columns};
}

static opd_status query(opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    const bool is_max = setup->features & OPD_FEATURE_MAX;
    const double window = (double)min64(p->kernel[OPD_H], p->in[OPD_H]) *
                          (double)min64(p->kernel[OPD_W], p->in[OPD_W]);
    /* Each tile that a window touches searches all of it. */
    if (is_max && window > 16 * TILE_PIXELS)
        return setup->host->fail(OPD_DECLINED, "takes the maxima of up to 8,192 pixels");
    keep_bf16_together(setup, (uint64_t)is_max << OPD_GRAD_INPUT | 1 << OPD_GRAD_OUTPUT_GRAD, 1);
    defer_to_private_layouts(setup);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_pool_params *p = setup->params;
    const struct tiling t = tiling_of(p);
    setup->tasks = p->batch * ceil_div(p->in[OPD_H], t.rows) * ceil_div(p->in[OPD_W], t.columns) *
                   ceil_div(p->channels, TILE_CHANNELS);
    setup->worker_scratch_bytes = (size_t)(t.rows * t.columns * TILE_CHANNELS) * sizeof(float);
    return OPD_OK;
}

static void run_tile(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const opd_pool_params *p = call->params;
    const struct tiling t = tiling_of(p);
    const struct range channels = take_block(&task, p->channels, TILE_CHANNELS);
    const struct range columns = take_block(&task, p->in[OPD_W], t.columns);
    const struct range rows = take_block(&task, p->in[OPD_H], t.rows);
    const opd_desc *result = call->setup->outputs[0];
    const int64_t bytes = opd_element_bytes(result->dtype);
    const int64_t in = (task * volume(p->in) * p->channels + channels.begin) * bytes;
    const int64_t out = (task * volume(p->out) * p->channels + channels.begin) * bytes;
    const bool is_max = call->setup->features & OPD_FEATURE_MAX;
    const struct pool_tile tile = {
        p,
        is_max ? (const char *)call->inputs[OPD_GRAD_INPUT] + in : NULL,
        (const char *)call->inputs[OPD_GRAD_OUTPUT_GRAD] + out,
        (char *)call->outputs[0] + in,
        is_bf16(result),
        call->setup->features & OPD_FEATURE_COUNT_PAD,
        rows,
        columns,
        range_size(channels),
        p->channels * (p->in[OPD_H] > 1 ? p->stride[OPD_H] * p->in[OPD_W] : AHEAD_PIXELS),
        scratch};
    ISA_PICK(pool_grad_kernel, call->setup->backend->isa)->run(&tile);
}

static opd_status execute(const opd_call *call)
{
    call->host->parallel_for(call, call->setup->tasks, run_tile, call);
    return OPD_OK;
}

const opd_kernel pool_grad_list[] = {
    KERNEL("pool2d_grad", "tiles", .layout = OPD_NHWC, .keeps_nan = true,
           .features = OPD_FEATURE_ANY_POOL & ~OPD_FEATURE_DILATIONS, .query = query,
           .prepare = prepare, .execute = execute, STORES_BF16),
    {0}};
