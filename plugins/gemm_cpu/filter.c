/* The filter pass. A task owns a tile of the filter's gradient and sums over every pixel of the
 * batch, so there are no partial sums to merge. It unfolds only its own part of the depth. */
#include "../common/finite.h"
#include "padding.h"
#include "passes.h"

#include <inttypes.h>
#include <stdio.h>

struct filter {
    struct matrices m;
    /* Of the product turned around: its "pixels" are the depth, and its "depth" the pixels. */
    struct tiling turned;
    /* In a very long sum, this many products at a time go into a subtotal, which is then added to
     * the gradient. Otherwise it is 0. */
    int64_t period;
    size_t subtotal_bytes; /* In scratch, after the patches. */
};

static void plan_subtotals(struct filter *f)
{
    const struct products *all = &f->m.products;
    const int64_t pixels = min64(f->turned.depth, all->pixels);
    const int64_t products = all->count / f->m.p.groups * ceil_div(all->pixels, pixels);
    if (products * ceil_div(pixels, BLAS_BLOCK) <= MOST_ADDITIONS / 2)
        return;
    f->period = (int64_t)sqrt((double)products);
    f->subtotal_bytes = (size_t)(f->turned.channels * f->turned.pixels) * all->width;
}

opd_status filter_prepare(opd_setup *setup, const struct matrices *m)
{
    struct filter *f = setup->data = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    struct products turned = m->products;
    turned.count = m->p.groups;
    turned.pixels = m->products.depth;
    turned.depth = m->p.batch * volume(m->p.out);
    *f = (struct filter){*m, .turned = tiling_choose(&turned, setup->backend->threads)};
    f->turned.depth = min64(f->turned.depth, BLAS_MOST_TERMS);
    plan_subtotals(f);
    setup->worker_scratch_bytes = f->turned.patch_bytes + f->subtotal_bytes +
                                  padding_scratch_bytes(m, f->turned.depth, f->turned.pixels);
    snprintf(setup->detail, sizeof setup->detail, "%" PRId64 " tiles of the filter%s",
             f->turned.tiles, m->products.unfolded ? "" : ", with no copy");
    return OPD_OK;
}

/* Adds the product's result to the tile of the gradient, and starts it afresh. */
static void add_subtotal(const struct matrices *m, struct product *product,
                         struct epilogue_block *total)
{
    total->in = product->c;
    total->in_stride = product->c_stride;
    m->epilogue->run(total);
    total->residual = total->out;
    product->accumulate = false;
}

static void compute_tile(const void *arg, int64_t index, void *scratch)
{
    const opd_call *call = arg;
    const struct filter *f = call->data;
    const struct matrices *m = &f->m;
    const struct range channels = take_tile(&index, m->products.channels, f->turned.channels);
    const struct range depth = take_tile(&index, m->products.depth, f->turned.pixels);
    struct tile tile = {.channels = range_shifted(channels, index * m->products.channels)};
    void *gradient = element_at(m, call->outputs[OPD_FILTER_GRAD],
                                tile.channels.begin * m->products.depth + depth.begin);
    char *subtotal = (char *)scratch + f->turned.patch_bytes;
    struct epilogue_block total = {range_size(channels),
                                   range_size(depth),
                                   gradient,
                                   .out_stride = m->products.depth,
                                   .residual = m->p.accumulate ? gradient : NULL,
                                   .residual_weight = 1};
    struct product product = {.dtype = m->dtype,
                              .m = range_size(channels),
                              .n = range_size(depth),
                              .c = f->period ? subtotal : gradient,
                              .c_stride = f->period ? range_size(depth) : m->products.depth,
                              .accumulate = m->p.accumulate && !f->period};

    for (int64_t done = 0; tile.image < m->products.count / m->p.groups; tile.image++)
        FOR_EACH_TILE (pixels, ((struct range){0, m->products.pixels}), f->turned.depth) {
            tile.pixels = pixels;
            const struct placement y = place_in_y(m, tile);
            product.a = (struct matrix){element_at(m, call->inputs[OPD_CONV_OUTPUT_GRAD], y.offset),
                                        y.stride, m->channels_last};
            product.b = patches_of(m, call->inputs[OPD_CONV_INPUT], tile, depth, scratch);
            product.b.transposed = !m->channels_last;
            product.k = range_size(pixels);
            multiply_patches(&(struct patch_product){m, product, pixels, depth, true,
                                                     subtotal + f->subtotal_bytes});
            product.accumulate = true;
            if (f->period && ++done % f->period == 0)
                add_subtotal(m, &product, &total);
        }
    if (f->period && product.accumulate)
        add_subtotal(m, &product, &total);
}

opd_status filter_execute(const opd_call *call)
{
    const struct filter *f = call->data;
    return run_products(call, f->turned.tiles, compute_tile, call);
}
