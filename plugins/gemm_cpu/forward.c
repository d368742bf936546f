/* The forward convolution. For each group, a tile of the output starts as bias plus residual,
 * gains the product of the filter and the unfolded image, and is activated while it is in cache.
 *
 *   channels first: output[channel][pixel] = filter[channel][depth] patches[depth][pixel]
 *   channels last:  output[pixel][channel] = patches[pixel][depth] filter[channel][depth]^T
 */
#include "forward.h"

#include "../common/epilogue.h"
#include "blas.h"
#include "im2col.h"
#include "tiling.h"

#include <inttypes.h>
#include <stdio.h>

struct forward {
    bool channels_last;
    struct products products;
    struct tiling tiling;
    int64_t pixel_tiles, channel_tiles;
    const struct epilogue *epilogue;
};

struct tile {
    int64_t image, group;
    struct range pixels, channels; /* The channels count from the first of all groups. */
};

static bool is_channels_last(const opd_setup *setup)
{
    return setup->kernel->layout == OPD_NHWC;
}

static struct products products_of(const opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const uint64_t needs_copy = OPD_FEATURE_STRIDES | OPD_FEATURE_PADDING | OPD_FEATURE_RELU_BEFORE;
    const int64_t batch_in_pixels = is_channels_last(setup) ? p->batch : 1;
    return (struct products){.count = p->batch / batch_in_pixels * p->groups,
                             .pixels = batch_in_pixels * volume(p->out),
                             .channels = p->out_channels / p->groups,
                             .depth = p->in_channels / p->groups * volume(p->kernel),
                             .width = element_bytes(setup->outputs[0]->dtype),
                             .unfolded = volume(p->kernel) > 1 || setup->features & needs_copy};
}

opd_status forward_query(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    const int64_t row =
        is_channels_last(setup) ? max64(p->in_channels, p->out_channels) : volume(p->out);
    const int64_t longest = max64(max64(row, p->out_channels), products_of(setup).depth);
    if (longest > BLAS_MAX_SIZE)
        return setup->host->fail(
            OPD_DECLINED, "a matrix side of %" PRId64 " is past OpenBLAS's limit of 2^31 - 1",
            longest);
    /* Channels last takes the filter as [out][tap][in], which is the same permutation. */
    setup->inputs[OPD_CONV_FILTER]->layout = setup->kernel->layout;
    return OPD_OK;
}

opd_status forward_prepare(opd_setup *setup)
{
    struct forward *f = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    f->channels_last = is_channels_last(setup);
    f->products = products_of(setup);
    f->tiling = tiling_choose(&f->products, setup->backend->threads);
    f->pixel_tiles = ceil_div(f->products.pixels, f->tiling.pixels);
    f->channel_tiles = ceil_div(f->products.channels, f->tiling.channels);
    f->epilogue = setup->outputs[0]->dtype == OPD_F64 ? &epilogue_f64
                                                      : ISA_PICK(epilogue_f32, setup->backend->isa);
    setup->data = f;
    if (f->products.unfolded)
        setup->worker_scratch_bytes =
            (size_t)(f->tiling.pixels * f->tiling.depth) * f->products.width;
    snprintf(setup->detail, sizeof setup->detail,
             "%" PRId64 " tiles of %" PRId64 " pixels by %" PRId64 " channels%s",
             f->products.count * f->pixel_tiles * f->channel_tiles, f->tiling.pixels,
             f->tiling.channels, f->products.unfolded ? "" : ", with no copy");
    return OPD_OK;
}

/* With channels last, the groups of a pixel share cache lines, so they follow each other. */
static struct tile find_tile(const struct forward *f, int64_t groups, int64_t index)
{
    struct tile tile = {0};
    const int64_t channel_tile = take_digit(&index, f->channel_tiles);
    if (f->channels_last)
        tile.group = take_digit(&index, groups);
    tile.pixels =
        tile_range(f->products.pixels, f->tiling.pixels, take_digit(&index, f->pixel_tiles));
    if (!f->channels_last)
        tile.group = take_digit(&index, groups);
    tile.image = index;
    tile.channels = tile_range(f->products.channels, f->tiling.channels, channel_tile);
    tile.channels.begin += tile.group * f->products.channels;
    tile.channels.end += tile.group * f->products.channels;
    return tile;
}

static const char *offset_by(const void *memory, int64_t elements, const struct forward *f)
{
    return memory ? (const char *)memory + elements * (int64_t)f->products.width : NULL;
}

/* The tile in the output, with what has to be added to it. */
static struct epilogue_block output_block(const opd_call *call, const struct tile *tile)
{
    const struct forward *f = call->data;
    const opd_conv_params *p = call->params;
    const struct range rows = f->channels_last ? tile->pixels : tile->channels;
    const struct range columns = f->channels_last ? tile->channels : tile->pixels;
    const int64_t stride = f->channels_last ? p->out_channels : f->products.pixels;
    const int64_t offset = (tile->image * p->out_channels + rows.begin) * stride + columns.begin;
    const bool full_bias = call->setup->features & OPD_FEATURE_FULL_BIAS;
    return (struct epilogue_block){
        .rows = range_size(rows),
        .columns = range_size(columns),
        .out = (void *)offset_by(call->outputs[0], offset, f),
        .out_stride = stride,
        .bias =
            offset_by(call->inputs[OPD_CONV_BIAS], full_bias ? offset : tile->channels.begin, f),
        .bias_stride = full_bias ? stride : !f->channels_last,
        .bias_per_row = !full_bias && !f->channels_last,
        .residual = offset_by(call->inputs[OPD_CONV_RESIDUAL], offset, f),
        .residual_weight = p->residual_weight};
}

/* Part of the tile's patches: in the image itself if the filter is 1x1, or else in `scratch`. */
static struct matrix unfold(const opd_call *call, const struct tile *tile, struct range depth,
                            void *scratch)
{
    const struct forward *f = call->data;
    const opd_conv_params *p = call->params;
    const int64_t channel = tile->group * (p->in_channels / p->groups);
    const int64_t stride = f->channels_last ? p->in_channels : volume(p->in);
    const char *image = offset_by(
        call->inputs[OPD_CONV_INPUT],
        f->channels_last ? channel : (tile->image * p->in_channels + channel) * stride, f);
    if (!f->products.unfolded) {
        const int64_t row = f->channels_last ? tile->pixels.begin : depth.begin;
        const int64_t column = f->channels_last ? depth.begin : tile->pixels.begin;
        return (struct matrix){.data = offset_by(image, row * stride + column, f),
                               .stride = stride};
    }
    const struct patches patches = {p, f->products.width, image, tile->pixels, depth};
    (f->channels_last ? im2col_channels_last : im2col_channels_first)(&patches, scratch);
    return (struct matrix){.data = scratch,
                           .stride = range_size(f->channels_last ? depth : tile->pixels)};
}

static void compute_tile(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct forward *f = call->data;
    const opd_conv_params *p = call->params;
    const struct tile tile = find_tile(f, p->groups, index);
    struct epilogue_block block = output_block(call, &tile);
    struct product product = {.dtype = call->setup->outputs[0]->dtype,
                              .m = block.rows,
                              .n = block.columns,
                              .c = block.out,
                              .c_stride = block.out_stride,
                              .accumulate = block.bias || block.residual};
    if (product.accumulate)
        f->epilogue->run(&block);

    for (int64_t i = 0; i * f->tiling.depth < f->products.depth; i++) {
        const struct range depth = tile_range(f->products.depth, f->tiling.depth, i);
        const struct matrix patches = unfold(call, &tile, depth, scratch);
        const struct matrix filter = {
            offset_by(call->inputs[OPD_CONV_FILTER],
                      tile.channels.begin * f->products.depth + depth.begin, f),
            f->products.depth, .transposed = f->channels_last};
        product.a = f->channels_last ? patches : filter;
        product.b = f->channels_last ? filter : patches;
        product.k = range_size(depth);
        blas_multiply(&product);
        product.accumulate = true;
    }

    if (p->activation->kind == OPD_IDENTITY)
        return;
    block.bias = block.residual = NULL;
    block.in = block.out;
    block.in_stride = block.out_stride;
    block.activation = p->activation;
    f->epilogue->run(&block);
}

opd_status forward_execute(const opd_call *call)
{
    const struct forward *f = call->data;
    blas_enter();
    call->host->parallel_for(call, f->products.count * f->pixel_tiles * f->channel_tiles,
                             compute_tile, call);
    blas_leave();
    return OPD_OK;
}
