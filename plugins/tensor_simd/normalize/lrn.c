/* Local response normalization in NHWC. */
#include "../kernels.h"
#include "../micro.h"

#include <string.h>

enum { BLOCK_FLOATS = 2048 }; /* Of squares, which stay in L1. */

/* Describes one task's pixels. A window need reach no further than the last channel. */
static struct lrn_rows block_of(const opd_setup *setup)
{
    const opd_lrn_params *p = setup->params;
    const int64_t channels = setup->inputs[0]->dims[1];
    return (struct lrn_rows){.pixels = ceil_div(BLOCK_FLOATS, channels),
                             .channels = channels,
                             .below = min64((p->window - 1) / 2, channels - 1),
                             .above = min64(p->window / 2, channels - 1),
                             .k = (float)p->k,
                             .factor = (float)(p->alpha / (double)p->window),
                             .beta = (float)p->beta};
}

static opd_status query(opd_setup *setup)
{
    const opd_lrn_params *p = setup->params;
    if (!((float)p->k > 0 && p->alpha >= 0))
        return setup->host->fail(OPD_DECLINED, "takes only a positive k, and no negative alpha");
    defer_to_private_layouts(setup);
    if (setup->features & OPD_FEATURE_STATE)
        setup->reluctance = "it leaves an empty state, so the gradient would have to start again";
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    const struct lrn_rows b = block_of(setup);
    setup->worker_scratch_bytes =
        (size_t)(b.pixels * (b.below + b.channels + b.above)) * sizeof(float);
    return OPD_OK;
}

static void run_block(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    struct lrn_rows rows = block_of(call->setup);
    const int64_t first = task * rows.pixels * rows.channels;
    rows.in = (const float *)call->inputs[0] + first;
    rows.out = (float *)call->outputs[0] + first;
    rows.squares = scratch;
    rows.pixels =
        min64(rows.pixels, (opd_element_count(call->setup->inputs[0]) - first) / rows.channels);
    ISA_PICK(lrn_kernels, call->setup->backend->isa)->run(&rows);
}

static opd_status execute(const opd_call *call)
{
    const struct lrn_rows b = block_of(call->setup);
    const int64_t elements = opd_element_count(call->setup->inputs[0]);
    if (call->outputs[1])
        memset(call->outputs[1], 0, (size_t)opd_element_count(call->setup->outputs[1]));
    call->host->parallel_for(call, ceil_div(elements, b.pixels * b.channels), run_block, call);
    return OPD_OK;
}

const opd_kernel lrn_list[] = {KERNEL("lrn", "rows", .layout = OPD_NHWC,
                                      .features = OPD_FEATURE_STATE, .query = query,
                                      .prepare = prepare, .execute = execute),
                               {0}};
