#include "matrices.h"

#include "../common/finite.h"
#include "im2col.h"

struct matrices matrices_of(const opd_setup *setup, bool transposed)
{
    const uint64_t needs_copy = OPD_FEATURE_STRIDES | OPD_FEATURE_PADDING | OPD_FEATURE_RELU_BEFORE;
    const opd_conv_params *given = setup->params;
    struct matrices m = {.p = transposed ? opd_conv_reversed(given) : *given,
                         .dtype = setup->key->dtype,
                         .channels_last = setup->kernel->layout == OPD_NHWC,
                         .epilogue = epilogue_for(setup->key->dtype, setup->backend->isa)};
    const opd_conv_params *p = &m.p;
    const int64_t batch_in_pixels = m.channels_last ? p->batch : 1;
    m.products =
        (struct products){.count = p->batch / batch_in_pixels * p->groups,
                          .pixels = batch_in_pixels * volume(p->out),
                          .channels = p->out_channels / p->groups,
                          .depth = p->in_channels / p->groups * volume(p->kernel),
                          .width = opd_element_bytes(m.dtype),
                          .unfolded = volume(p->kernel) > 1 || setup->features & needs_copy};
    return m;
}

opd_status check_additions(const opd_setup *setup, int64_t additions)
{
    return setup->key->dtype == OPD_F32 && additions > MOST_ADDITIONS
               ? setup->host->fail(OPD_DECLINED, "sums this long would lose accuracy in f32")
               : OPD_OK;
}

static struct placement place(const struct matrices *m, struct tile tile, int64_t channels,
                              int64_t pixels)
{
    const struct range rows = m->channels_last ? tile.pixels : tile.channels;
    const struct range columns = m->channels_last ? tile.channels : tile.pixels;
    const int64_t stride = m->channels_last ? channels : pixels;
    return (struct placement){range_size(rows), range_size(columns), stride,
                              (tile.image * channels + rows.begin) * stride + columns.begin};
}

struct placement place_in_x(const struct matrices *m, struct tile tile)
{
    return place(m, tile, m->p.in_channels, volume(m->p.in));
}

struct placement place_in_y(const struct matrices *m, struct tile tile)
{
    return place(m, tile, m->p.out_channels, volume(m->p.out));
}

void *element_at(const struct matrices *m, const void *memory, int64_t offset)
{
    return memory ? (char *)memory + offset * (int64_t)m->products.width : NULL;
}

struct matrix patches_of(const struct matrices *m, const void *x, struct tile tile,
                         struct range depth, void *scratch)
{
    const int64_t first =
        tile.channels.begin / m->products.channels * (m->p.in_channels / m->p.groups);
    if (!m->products.unfolded) {
        const struct placement at =
            place_in_x(m, (struct tile){tile.image, tile.pixels, range_shifted(depth, first)});
        return (struct matrix){.data = element_at(m, x, at.offset), .stride = at.stride};
    }
    const struct placement group =
        place_in_x(m, (struct tile){tile.image, .channels = {first, first}});
    const struct patches patches = {&m->p,
                                    m->products.width,
                                    m->channels_last,
                                    element_at(m, x, group.offset),
                                    tile.pixels,
                                    depth,
                                    {0, m->p.in[OPD_D] * m->p.in[OPD_H]}};
    im2col(&patches, scratch);
    return (struct matrix){.data = scratch,
                           .stride = range_size(m->channels_last ? depth : tile.pixels)};
}

struct epilogue_block addends_of(const opd_call *call, const struct matrices *m, struct tile tile,
                                 struct placement place)
{
    const bool full_bias = call->setup->features & OPD_FEATURE_FULL_BIAS;
    return (struct epilogue_block){
        .rows = place.rows,
        .columns = place.columns,
        .out = element_at(m, call->outputs[0], place.offset),
        .out_stride = place.stride,
        .bias = element_at(m, call->inputs[OPD_CONV_BIAS],
                           full_bias ? place.offset : tile.channels.begin),
        .bias_stride = full_bias ? place.stride : !m->channels_last,
        .bias_per_row = !full_bias && !m->channels_last,
        .residual = element_at(m, call->inputs[OPD_CONV_RESIDUAL], place.offset),
        .residual_weight = m->p.residual_weight};
}

void activate_block(const struct matrices *m, struct epilogue_block block)
{
    if (m->p.activation->kind == OPD_IDENTITY)
        return;
    block.bias = block.residual = NULL;
    block.in = block.out;
    block.in_stride = block.out_stride;
    block.activation = m->p.activation;
    m->epilogue->run(&block);
}

opd_status run_products(const opd_call *call, int64_t count, opd_task *task, const void *arg)
{
    TRY(blas_enter(call->setup->backend));
    call->host->parallel_for(call, count, task, arg);
    blas_leave(call->setup->backend);
    return OPD_OK;
}
