/* The filter pass. A task owns a tile of the filter's gradient and sums over every pixel of the
 * batch, so there are no partial sums to merge. It unfolds only its own part of the depth. */
#include "passes.h"

#include <inttypes.h>
#include <stdio.h>

struct filter {
    struct matrices m;
    /* Of the product turned around: its "pixels" are the depth, and its "depth" the pixels. */
    struct tiling turned;
};

opd_status filter_prepare(opd_setup *setup, const struct matrices *m)
{
    struct filter *f = setup->data = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    struct products turned = m->products;
    turned.count = m->p.groups;
    turned.pixels = m->products.depth;
    turned.depth = m->p.batch * volume(m->p.out);
    *f = (struct filter){*m, tiling_choose(&turned, setup->backend->threads)};
    setup->worker_scratch_bytes = f->turned.patch_bytes;
    snprintf(setup->detail, sizeof setup->detail, "%" PRId64 " tiles of the filter%s",
             f->turned.tiles, m->products.unfolded ? "" : ", with no copy");
    return OPD_OK;
}

static void compute_tile(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct filter *f = call->data;
    const struct matrices *m = &f->m;
    const struct range channels = take_tile(&index, m->products.channels, f->turned.channels);
    const struct range depth = take_tile(&index, m->products.depth, f->turned.pixels);
    struct tile tile = {.channels = range_shifted(channels, index * m->products.channels)};
    struct product product = {.dtype = m->dtype,
                              .m = range_size(channels),
                              .n = range_size(depth),
                              .c =
                                  element_at(m, call->outputs[OPD_FILTER_GRAD],
                                             tile.channels.begin * m->products.depth + depth.begin),
                              .c_stride = m->products.depth,
                              .accumulate = m->p.accumulate};

    for (; tile.image < m->products.count / m->p.groups; tile.image++)
        FOR_EACH_TILE (pixels, ((struct range){0, m->products.pixels}), f->turned.depth) {
            tile.pixels = pixels;
            const struct placement y = place_in_y(m, tile);
            product.a = (struct matrix){element_at(m, call->inputs[OPD_CONV_OUTPUT_GRAD], y.offset),
                                        y.stride, m->channels_last};
            product.b = patches_of(m, call->inputs[OPD_CONV_INPUT], tile, depth, scratch);
            product.b.transposed = !m->channels_last;
            product.k = range_size(pixels);
            blas_multiply(&product);
            product.accumulate = true;
        }
}

opd_status filter_execute(const opd_call *call)
{
    const struct filter *f = call->data;
    return run_products(call, f->turned.tiles, compute_tile);
}
