/* deform_conv2d. A task samples the windows of a block of pixels into rows, and takes those through
 * the panels as a pointwise layer would. */
#include "../cost/cost.h"
#include "../kernels.h"
#include "../product/multiply.h"

struct deform {
    struct layer layer;
    struct panels panels;
    int64_t pixels, block, pitch;
    struct split split;
    struct run *runs;
    int64_t run_count;
};

static opd_status query(opd_setup *setup)
{
    enum { DEEPEST = 1 << 15 }; /* The smallest block of such rows takes 6 MB. */
    const opd_conv_params *p = setup->params;
    if (p->in_channels * volume(p->kernel) > DEEPEST)
        return setup->host->fail(OPD_DECLINED, "takes windows of up to %d values", DEEPEST);
    layer_settle_layouts(setup, false);
    return OPD_OK;
}

static void pack_panel(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct packing *args = arg;
    const struct deform *d = args->plan;
    const struct panel *panel = &d->panels.at[index];
    panel_pack(&d->layer, args->desc, args->source, panel,
               args->packed + panel->before * layer_units(&d->layer));
}

static opd_status pack(const opd_call *call, const opd_desc *desc, const void *source, void *packed)
{
    const struct deform *d = call->data;
    call->host->parallel_for(call, d->panels.count, pack_panel,
                             &(struct packing){d, desc, source, packed});
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    struct deform *d = setup->data = setup->host->plan_allocate(setup, sizeof *d);
    if (!d)
        return OPD_OUT_OF_MEMORY;
    const struct layer *l = &d->layer;
    d->layer = layer_of(setup);
    d->panels = panels_of(l);
    TRY(panels_list(&d->panels, l, setup));
    d->runs = setup->host->plan_allocate(setup, (size_t)(l->taps * runs_in(l->group_in)) *
                                                    sizeof *d->runs);
    if (!d->runs)
        return OPD_OUT_OF_MEMORY;
    for (int64_t tap = 0, terms = 0; tap < l->taps; tap++)
        d->run_count = runs_add(d->runs + d->run_count,
                                (struct span){tap * l->p.in_channels, tap * l->group_in},
                                l->group_in, &terms) -
                       d->runs;
    const int64_t floats = d->panels.width * layer_units(l);
    d->pixels = l->p.batch * volume(l->p.out);
    d->pitch = odd_lines(l->taps * l->p.in_channels);
    /* Shares would each sample the rows again, so the panels count as one. */
    d->split = split_rows(
        &l->blocking,
        &(struct workload){d->pixels, d->pitch, l->p.out_channels, floats, 1, l->threads},
        &d->block);
    setup->worker_scratch_bytes = (size_t)(d->block * d->pitch) * sizeof(float);
    return panels_request_packing(l, setup, OPD_CONV_FILTER, "taps", floats, pack);
}

/* Lists those of the four pixels round a place that are inside the input. The place is (y, x) from
 * the pixel (top, left). Its fractions are taken first, so a large image costs them no bits. */
static void find_corners(const struct layer *l, int64_t top, int64_t left, float y, float x,
                         float mask, struct blend *blend)
{
    blend->count = 0;
    if (!(fabsf(y) < 0x1p31F && fabsf(x) < 0x1p31F))
        return;
    const int64_t rows = (int64_t)y - (y < (float)(int64_t)y),
                  columns = (int64_t)x - (x < (float)(int64_t)x);
    const float down = y - (float)rows, across = x - (float)columns;
    UNROLL
    for (int i = 0; i < 4; i++) {
        const int64_t row = top + rows + i / 2, column = left + columns + i % 2;
        if (row < 0 || row >= l->p.in[OPD_H] || column < 0 || column >= l->p.in[OPD_W])
            continue;
        blend->at[blend->count] = row * l->in.axis[OPD_H] + column * l->in.axis[OPD_W];
        blend->weights[blend->count++] =
            mask * (i / 2 ? down : 1 - down) * (i % 2 ? across : 1 - across);
    }
}

static void sample_window(const opd_call *call, int64_t image, const int64_t *position, float *row)
{
    const struct layer *l = &((const struct deform *)call->data)->layer;
    const opd_conv_params *p = &l->p;
    const opd_desc *moves = call->setup->inputs[OPD_DEFORM_OFFSETS],
                   *masks = call->setup->inputs[OPD_DEFORM_MASK];
    const float *move =
        (const float *)call->inputs[OPD_DEFORM_OFFSETS] + image_offset(moves, image, 0, position);
    const float *mask = masks ? (const float *)call->inputs[OPD_DEFORM_MASK] +
                                    image_offset(masks, image, 0, position)
                              : NULL;
    const struct stored_kernels *kernels = ISA_PICK(stored_kernels, l->isa);
    const int64_t channels = p->in_channels / (moves->dims[1] / 2 / l->taps);
    const int64_t top = position[OPD_H] * p->stride[OPD_H] - p->pad_before[OPD_H],
                  left = position[OPD_W] * p->stride[OPD_W] - p->pad_before[OPD_W];
    const float *in = (const float *)call->inputs[OPD_CONV_INPUT] + image * l->in.image;
    for (int64_t first = 0, i = 0; first < p->in_channels; first += channels)
        for (int64_t y = 0, tap = 0; y < p->kernel[OPD_H]; y++)
            for (int64_t x = 0; x < p->kernel[OPD_W]; x++, tap++, i++) {
                struct blend blend;
                find_corners(l, top + y * p->dilation[OPD_H], left + x * p->dilation[OPD_W],
                             move[2 * i * moves->strides[1]], move[(2 * i + 1) * moves->strides[1]],
                             mask ? mask[i * masks->strides[1]] : 1, &blend);
                kernels->blend(&blend, in + first, channels, row + tap * p->in_channels + first);
            }
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct deform *d = call->data;
    const struct layer *l = &d->layer;
    ptrdiff_t in_at[MOST_BLOCK_ROWS], out_at[MOST_BLOCK_ROWS];
    struct product p = {min64(d->block, d->pixels - task * d->block),
                        .in = scratch,
                        .in_at = in_at,
                        .out_at = out_at,
                        .count = d->run_count,
                        .runs = d->runs};
    for (int64_t r = 0; r < p.rows; r++) {
        const int64_t pixel = task * d->block + r, image = pixel / volume(l->p.out);
        int64_t position[OPD_AXES];
        unravel(pixel, l->p.out, position);
        in_at[r] = r * d->pitch;
        out_at[r] = image_offset(call->setup->outputs[0], image, 0, position);
        sample_window(call, image, position, (float *)scratch + in_at[r]);
    }
    multiply_block(&(struct block){l, &d->panels, &(struct room){0}, call->inputs[OPD_CONV_FILTER],
                                   call->outputs[0], layer_fusion(l, call), .pieces = &p,
                                   .count = 1, .share = {0, d->panels.count}});
}

static opd_status execute(const opd_call *call)
{
    call->host->parallel_for(call, ((const struct deform *)call->data)->split.blocks, run_task,
                             call);
    return OPD_OK;
}

const opd_kernel deform_kernel = {.size = sizeof(opd_kernel),
                                  .op = "deform_conv2d",
                                  .name = "sampled_rows",
                                  .layout = OPD_STRIDED,
                                  .features = OPD_FEATURE_ANY_GEOMETRY | FUSED,
                                  .keeps_nan = true,
                                  .query = query,
                                  .prepare = prepare,
                                  .execute = execute};
