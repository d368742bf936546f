#include "tiling.h"

#include "kernels.h"

static const struct transforms *find_kind(const struct layer *l, int tile, int stride)
{
    const struct transforms *kinds = ISA_PICK(transform_table, l->isa)->kinds;
    for (const struct transforms *kind = kinds; kind < kinds + TRANSFORM_KINDS; kind++)
        if (kind->tile == tile && kind->kernel == ceil_div(l->p.kernel[OPD_H], stride) &&
            l->p.kernel[OPD_H] == l->p.kernel[OPD_W] && (!l->to_filter || kind->filter_grad))
            return kind;
    return NULL;
}

opd_status tiling_plan(struct tiling *tiling, const struct layer *l, const opd_setup *setup)
{
    const opd_conv_params *p = &l->p;
    const int tile = method_of(setup)->winograd_tile;
    if (!setup->backend->options[OPTION_WINOGRAD]->ints[0])
        return setup->host->fail(OPD_DECLINED, "the ini file has winograd = false");
    const int stride = method_of(setup)->polyphase ? 2 : 1;
    if (p->stride[OPD_H] != stride || p->stride[OPD_W] != stride)
        return setup->host->fail(OPD_DECLINED, "is for a stride of %d", stride);
    *tiling =
        (struct tiling){find_kind(l, tile, stride), stride, stride * stride, .tiles = p->batch};
    if (!tiling->kind)
        return setup->host->fail(OPD_DECLINED, "has no transforms for a %ldx%ld filter%s",
                                 (long)p->kernel[OPD_H], (long)p->kernel[OPD_W],
                                 l->to_filter ? "'s gradient" : "");
    tiling->planes = (int64_t)tiling->kind->side * tiling->kind->side;
    for (int a = OPD_H; a <= OPD_W; a++) {
        const int64_t dilation = p->dilation[a], period = dilation * tile;
        tiling->along[a] = p->out[a] / period * dilation + min64(p->out[a] % period, dilation);
        tiling->tiles *= tiling->along[a];
        /* At stride 1, a transposed convolution is a plain one with the filter turned round. */
        tiling->pad[a] =
            l->transposed ? dilation * (p->kernel[a] - 1) - p->pad_before[a] : p->pad_before[a];
    }
    return OPD_OK;
}

opd_status tiling_prepare(struct tiling *tiling, const struct layer *l, opd_setup *setup)
{
    const int64_t channels = max64(l->p.in_channels, l->p.out_channels);
    tiling->zeros = setup->host->plan_allocate(setup, (size_t)channels * sizeof(float));
    return tiling->zeros ? OPD_OK : OPD_OUT_OF_MEMORY;
}

static int64_t origin(const struct tiling *tiling, int64_t dilation, int64_t index)
{
    if (dilation == 1)
        return index * tiling->kind->tile;
    return index / dilation * dilation * tiling->kind->tile + index % dilation;
}

struct corner tiling_corner(const struct tiling *tiling, const struct layer *l, int64_t tile)
{
    const int64_t x = take_digit(&tile, tiling->along[OPD_W]);
    const int64_t y = take_digit(&tile, tiling->along[OPD_H]);
    return (struct corner){tile, origin(tiling, l->p.dilation[OPD_H], y),
                           origin(tiling, l->p.dilation[OPD_W], x)};
}

/* Where each of `count` rows or columns is, or OUTSIDE. */
static void list_axis(const struct layer *l, bool of_input, int a, int64_t first, int count,
                      int step, ptrdiff_t *at)
{
    const int64_t size = (of_input ? l->p.in : l->p.out)[a];
    const ptrdiff_t stride = (of_input ? l->in : l->out).axis[a];
    for (int i = 0; i < count; i++, first += step * l->p.dilation[a])
        at[i] = first >= 0 && first < size ? first * stride : OUTSIDE;
}

static void list_square(const struct tiling *tiling, const struct layer *l, bool of_input,
                        struct corner corner, const float *image, const float **pixels)
{
    const int side = of_input ? tiling->kind->side : tiling->kind->tile;
    const int step = of_input ? tiling->stride : 1;
    const float *zeros = tiling->zeros;
    ptrdiff_t rows[MOST_SIDE], columns[MOST_SIDE];
    list_axis(l, of_input, OPD_H, corner.y, side, step, rows);
    list_axis(l, of_input, OPD_W, corner.x, side, step, columns);
    for (int y = 0; y < side; y++)
        for (int x = 0; x < side; x++)
            *pixels++ =
                rows[y] == OUTSIDE || columns[x] == OUTSIDE ? zeros : image + rows[y] + columns[x];
}

void tiling_patch(const struct tiling *tiling, const struct layer *l, struct corner corner,
                  int phase, const float *in, const float **pixels)
{
    corner.y = corner.y * tiling->stride + phase / 2 - tiling->pad[OPD_H];
    corner.x = corner.x * tiling->stride + phase % 2 - tiling->pad[OPD_W];
    list_square(tiling, l, true, corner, in + corner.image * l->in.image, pixels);
}

void tiling_tile(const struct tiling *tiling, const struct layer *l, struct corner corner,
                 const float *out, const float **pixels)
{
    list_square(tiling, l, false, corner, out + corner.image * l->out.image, pixels);
}

void tiling_offsets(const struct tiling *tiling, const struct layer *l, struct corner corner,
                    ptrdiff_t *at)
{
    const int side = tiling->kind->tile;
    const ptrdiff_t image = corner.image * l->out.image;
    ptrdiff_t rows[MOST_SIDE], columns[MOST_SIDE];
    list_axis(l, false, OPD_H, corner.y, side, 1, rows);
    list_axis(l, false, OPD_W, corner.x, side, 1, columns);
    for (int x = 0; x < side; x++)
        for (int y = 0; y < side; y++)
            *at++ = rows[y] == OUTSIDE || columns[x] == OUTSIDE ? OUTSIDE
                                                                : image + rows[y] + columns[x];
}
