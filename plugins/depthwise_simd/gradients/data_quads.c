/* The data pass of the commonest strided layer, 3x3 at stride 2. As sweeps it has too few products
 * for each store. Quad (y, x) is the inputs from (2y, 2x), counted from the padding's start.
 * Beyond the borders, quads read a pixel of zeros and write to scratch. */
#include "../../common/loops/shorts.h"
#include "../passes.h"
#include "quads.h"

#include <stdio.h>

struct quads {
    const struct quad_kernel *kernel;
    struct range rows, columns;
    struct range inner; /* The columns that touch no border. */
    int64_t tasks;
    float zeros[];
};

bool quads_suit(const opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    bool suit = p->out_channels == p->in_channels && !p->relu_before && !p->accumulate &&
                p->in_channels >= ISA_PICK(quad_kernel, setup->backend->isa)->lanes;
    for (int a = OPD_H; a <= OPD_W; a++)
        suit &= p->kernel[a] == 3 && p->stride[a] == 2 && p->dilation[a] == 1;
    return suit;
}

static opd_status pack_filter(const opd_call *call, const opd_desc *desc, const void *source,
                              void *packed)
{
    const int64_t lanes = ((const struct quads *)call->data)->kernel->lanes, *s = desc->strides;
    float *to = packed;
    for (int64_t next = 0; next < desc->dims[0]; next += lanes)
        for (int64_t tap = 0, first = min64(next, desc->dims[0] - lanes); tap < 9; tap++)
            for (int64_t c = first; c < first + lanes; c++)
                *to++ = ((const float *)source)[c * s[0] + tap / 3 * s[2] + tap % 3 * s[3]];
    return OPD_OK;
}

static struct range quads_along(const opd_conv_params *p, int a)
{
    return (struct range){p->pad_before[a] / 2, ceil_div(p->pad_before[a] + p->in[a], 2)};
}

opd_status quads_prepare(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const size_t pixel_bytes = (size_t)p->in_channels * sizeof(float);
    struct quads *q = setup->data = setup->host->plan_allocate(setup, sizeof *q + pixel_bytes);
    if (!q)
        return OPD_OUT_OF_MEMORY;
    q->kernel = ISA_PICK(quad_kernel, setup->backend->isa);
    q->rows = quads_along(p, OPD_H);
    q->columns = quads_along(p, OPD_W);
    q->inner = (struct range){max64(1, ceil_div(p->pad_before[OPD_W], 2)),
                              min64(p->out[OPD_W], (p->pad_before[OPD_W] + p->in[OPD_W]) / 2)};
    const double products = 9.0 * (double)(p->batch * p->out_channels * volume(p->out));
    q->tasks =
        min64(useful_threads(products, setup->backend->threads), p->batch * range_size(q->rows));
    setup->worker_scratch_bytes = pixel_bytes;
    snprintf(setup->detail, sizeof setup->detail, "quads of 2x2 pixels");
    const int64_t floats = 9 * round_up(p->in_channels, q->kernel->lanes);
    char format[64];
    snprintf(format, sizeof format, "9 taps of %d channels", q->kernel->lanes);
    return setup->host->pack(setup, OPD_CONV_FILTER, format, (size_t)floats * sizeof(float),
                             pack_filter);
}

/* NULL outside the image. */
static void *pixel_at(const void *images, const int64_t *sizes, int64_t pixel_bytes,
                      const int64_t at[3])
{
    const bool inside = at[1] >= 0 && at[1] < sizes[OPD_H] && at[2] >= 0 && at[2] < sizes[OPD_W];
    return inside ? (char *)images +
                        ((at[0] * sizes[OPD_H] + at[1]) * sizes[OPD_W] + at[2]) * pixel_bytes
                  : NULL;
}

static void run_row(const opd_call *call, int64_t image, int64_t y, float *scratch)
{
    const struct quads *q = call->data;
    const opd_conv_params *p = call->params;
    struct quad_run run = {.channels = p->in_channels,
                           .filter = call->inputs[OPD_CONV_FILTER],
                           .is_short = is_bf16(call->setup->outputs[OPD_INPUT_GRAD])};
    const int64_t pixel_bytes = run.channels * (run.is_short ? 2 : 4);
    for (int64_t x = q->columns.begin; x < q->columns.end; x += run.quads) {
        run.quads = x == q->inner.begin ? max64(1, range_size(q->inner)) : 1;
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 2; j++) {
                const void *from = pixel_at(call->inputs[OPD_CONV_OUTPUT_GRAD], p->out, pixel_bytes,
                                            (int64_t[]){image, y - 1 + i, x - 1 + j});
                void *to = pixel_at(call->outputs[OPD_INPUT_GRAD], p->in, pixel_bytes,
                                    (int64_t[]){image, 2 * y + i - p->pad_before[OPD_H],
                                                2 * x + j - p->pad_before[OPD_W]});
                run.from[i][j] = from ? from : q->zeros;
                run.absent[i][j] = !from;
                run.from_step[i] = from ? run.channels : 0;
                run.to[i][j] = to ? to : scratch;
                run.to_step[i] = to ? 2 * run.channels : 0;
            }
        q->kernel->run(&run);
    }
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct quads *q = call->data;
    const int64_t height = range_size(q->rows);
    const struct range rows =
        split_evenly(((const opd_conv_params *)call->params)->batch * height, q->tasks, task);
    for (int64_t row = rows.begin; row < rows.end; row++)
        run_row(call, row / height, q->rows.begin + row % height, scratch);
}

opd_status quads_execute(const opd_call *call)
{
    call->host->parallel_for(call, ((const struct quads *)call->data)->tasks, run_task, call);
    return OPD_OK;
}
