/* The data pass: the product of the filter and y gives patches, which are folded into x.
 *
 * Patches overlap, so a task owns a part of x: some channels of a slab, which is a range along the
 * outermost spatial axis. It computes every patch that touches the slab and folds in only what
 * falls inside. No two tasks write one element, and the sums have a fixed order. */
#include "passes.h"

#include "im2col.h"

#include <inttypes.h>
#include <stdio.h>

struct data {
    struct matrices m;
    struct tiling tiling; /* Of the patches, within a task. */
    bool is_gradient;     /* Otherwise it is a transposed convolution. */
    int axis;
    int64_t slabs, channel_parts, tasks;
};

/* Slabs compute the patches on their borders twice, and parts of the channels make small
 * products. */
static void share_out(struct data *d, int threads)
{
    enum { WIDE_PART = 32, TASKS_PER_THREAD = 4 };
    const opd_conv_params *p = &d->m.p;
    const struct products *all = &d->m.products;
    const double work =
        (double)all->count * (double)all->pixels * (double)all->channels * (double)all->depth;
    const int64_t busy = useful_threads(work, threads), whole = p->batch * p->groups;
    const int64_t parts = whole >= TASKS_PER_THREAD * busy ? 1 : busy / gcd(busy, whole);
    const int64_t border = (p->kernel[d->axis] - 1) * p->dilation[d->axis];
    const bool thin_slabs = (border + 1) * parts * 8 > p->in[d->axis];
    d->channel_parts =
        thin_slabs ? gcd(parts, max64(1, p->in_channels / p->groups / WIDE_PART)) : 1;
    d->slabs = min64(parts / d->channel_parts, p->in[d->axis]);
    d->tasks = whole * d->slabs * d->channel_parts;
}

opd_status data_prepare(opd_setup *setup, const struct matrices *m)
{
    TRY(check_additions(setup, max64(volume(m->p.kernel), m->products.channels / BLAS_BLOCK)));
    struct data *d = setup->data = setup->host->plan_allocate(setup, sizeof *d);
    if (!d)
        return OPD_OUT_OF_MEMORY;
    *d = (struct data){*m, tiling_choose(&m->products, 1),
                       .is_gradient = setup->features & OPD_FEATURE_ANY_PASS,
                       .axis = m->p.in[OPD_D] > 1 || m->p.out[OPD_D] > 1 ? OPD_D : OPD_H};
    share_out(d, setup->backend->threads);
    setup->worker_scratch_bytes = d->tiling.patch_bytes;
    snprintf(setup->detail, sizeof setup->detail, "%" PRId64 " parts of the image%s", d->tasks,
             m->products.unfolded ? "" : ", with no copy");
    return OPD_OK;
}

struct task {
    const opd_call *call;
    const struct data *d;
    struct tile x, y;
    struct range channels; /* Of x, within the group. */
    struct patches patches;
};

/* A range along the slabs' axis, as the pixels of a tile. */
static struct tile tile_of(const struct data *d, const int64_t *sizes, int64_t image,
                           struct range slab, struct range channels)
{
    const int64_t step = volume(sizes) / sizes[d->axis];
    const struct range pixels = {slab.begin * step, slab.end * step};
    if (d->m.channels_last)
        return (struct tile){0, range_shifted(pixels, image * volume(sizes)), channels};
    return (struct tile){image, pixels, channels};
}

static struct task find_task(const opd_call *call, int64_t index)
{
    const struct data *d = call->data;
    const struct matrices *m = &d->m;
    const opd_conv_params *p = &m->p;
    const int a = d->axis;
    const int64_t inputs = p->in_channels / p->groups, outputs = m->products.channels;
    struct task t = {
        call, d,
        .channels = split_evenly(inputs, d->channel_parts, take_digit(&index, d->channel_parts))};
    const int64_t group = take_digit(&index, p->groups);
    const struct range slab = split_evenly(p->in[a], d->slabs, take_digit(&index, d->slabs));
    const int64_t border = (p->kernel[a] - 1) * p->dilation[a];
    const struct range readers = range_inside(border - p->pad_before[a] - slab.begin, p->stride[a],
                                              p->out[a], range_size(slab) + border);

    t.x = tile_of(d, p->in, index, slab, range_shifted(t.channels, group * inputs));
    t.y =
        tile_of(d, p->out, index, readers, (struct range){group * outputs, (group + 1) * outputs});
    const struct placement start =
        place_in_x(m, (struct tile){t.x.image, .channels = {group * inputs, group * inputs}});
    const int64_t rows = a == OPD_D ? p->in[OPD_H] : 1;
    t.patches = (struct patches){p, m->products.width, m->channels_last,
                                 element_at(m, call->outputs[0], start.offset),
                                 .rows = {slab.begin * rows, slab.end * rows}};
    return t;
}

/* Writes the patches of t->patches' pixels and depth to `out`, or adds them to it. */
static void multiply(const struct task *t, void *out, int64_t stride, bool accumulate)
{
    const struct matrices *m = &t->d->m;
    const struct range pixels = t->patches.pixels, depth = t->patches.depth;
    const struct placement at = place_in_y(m, (struct tile){t->y.image, pixels, t->y.channels});
    const void *source = t->call->inputs[t->d->is_gradient ? OPD_CONV_OUTPUT_GRAD : OPD_CONV_INPUT];
    const struct matrix y = {.data = element_at(m, source, at.offset), .stride = at.stride};
    const struct matrix w = {element_at(m, t->call->inputs[OPD_CONV_FILTER],
                                        t->y.channels.begin * m->products.depth + depth.begin),
                             m->products.depth, .transposed = !m->channels_last};
    blas_multiply(&(struct product){m->dtype, range_size(m->channels_last ? pixels : depth),
                                    range_size(m->channels_last ? depth : pixels),
                                    m->products.channels, m->channels_last ? y : w,
                                    m->channels_last ? w : y, out, stride, accumulate});
}

/* With channels last, some of the channels are a separate stretch of the depth for each tap. */
static void fold_patches(struct task *t, void *scratch)
{
    const struct matrices *m = &t->d->m;
    const int64_t taps = volume(m->p.kernel);
    const int64_t stretches = m->channels_last && t->d->channel_parts > 1 ? taps : 1;
    const struct range stretch = {t->channels.begin * taps / stretches,
                                  t->channels.end * taps / stretches};
    FOR_EACH_TILE (pixels, t->y.pixels, t->d->tiling.pixels)
        for (int64_t i = 0; i < stretches; i++)
            FOR_EACH_TILE (depth, range_shifted(stretch, i * m->products.depth / taps),
                           t->d->tiling.depth) {
                t->patches.pixels = pixels;
                t->patches.depth = depth;
                multiply(t, scratch, range_size(m->channels_last ? depth : pixels), false);
                col2im(&t->patches, scratch);
            }
}

static void run_task(const void *arg, int64_t index, void *scratch)
{
    struct task t = find_task(arg, index);
    const struct matrices *m = &t.d->m;
    const struct placement at = place_in_x(m, t.x);
    struct epilogue_block block = {
        at.rows, at.columns, element_at(m, t.call->outputs[0], at.offset), .out_stride = at.stride};
    if (!t.d->is_gradient)
        block = addends_of(t.call, m, t.x, at);
    const bool starts = block.bias || block.residual || (m->products.unfolded && !m->p.accumulate);
    if (starts)
        m->epilogue->run(&block);

    if (m->products.unfolded) {
        fold_patches(&t, scratch);
    } else {
        t.patches.pixels = t.y.pixels;
        t.patches.depth = t.channels;
        multiply(&t, block.out, block.out_stride, starts || m->p.accumulate);
    }
    activate_block(m, block);
}

opd_status data_execute(const opd_call *call)
{
    const struct data *d = call->data;
    return run_products(call, d->tasks, run_task, call);
}
