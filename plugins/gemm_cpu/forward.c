/* The forward pass. A tile of y starts as bias plus residual, gains the product of the filter and
 * the patches, and is activated while it is in cache. */
#include "padding.h"
#include "passes.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

struct forward {
    struct matrices m;
    struct tiling tiling;
};

opd_status forward_prepare(opd_setup *setup, const struct matrices *m)
{
    TRY(check_additions(setup, m->products.depth / BLAS_BLOCK));
    struct forward *f = setup->data = setup->host->plan_allocate(setup, sizeof *f);
    if (!f)
        return OPD_OUT_OF_MEMORY;
    *f = (struct forward){*m, tiling_choose(&m->products, setup->backend->threads)};
    setup->worker_scratch_bytes =
        f->tiling.patch_bytes + padding_scratch_bytes(m, f->tiling.depth, f->tiling.pixels);
    snprintf(setup->detail, sizeof setup->detail,
             "%" PRId64 " tiles of %" PRId64 " pixels by %" PRId64 " channels%s", f->tiling.tiles,
             f->tiling.pixels, f->tiling.channels, m->products.unfolded ? "" : ", with no copy");
    return OPD_OK;
}

/* With channels last, the groups of a pixel share cache lines, so they follow each other. */
static struct tile find_tile(const struct forward *f, int64_t index)
{
    const struct products *all = &f->m.products;
    const struct range channels = take_tile(&index, all->channels, f->tiling.channels);
    int64_t group = f->m.channels_last ? take_digit(&index, f->m.p.groups) : 0;
    const struct range pixels = take_tile(&index, all->pixels, f->tiling.pixels);
    if (!f->m.channels_last)
        group = take_digit(&index, f->m.p.groups);
    return (struct tile){index, pixels, range_shifted(channels, group * all->channels)};
}

/* Returns false if the tile has to be summed again, with `carefully` set. */
static bool sum_tile(const opd_call *call, struct tile tile, struct epilogue_block block,
                     char *scratch, bool carefully)
{
    const struct forward *f = call->data;
    const struct matrices *m = &f->m;
    struct product product = {.dtype = m->dtype,
                              .m = block.rows,
                              .n = block.columns,
                              .c = block.out,
                              .c_stride = block.out_stride,
                              .accumulate = block.bias || block.residual};
    if (product.accumulate)
        m->epilogue->run(&block);

    FOR_EACH_TILE (depth, ((struct range){0, m->products.depth}), f->tiling.depth) {
        const struct matrix patches =
            patches_of(m, call->inputs[OPD_CONV_INPUT], tile, depth, scratch);
        const struct matrix filter = {
            element_at(m, call->inputs[OPD_CONV_FILTER],
                       tile.channels.begin * m->products.depth + depth.begin),
            m->products.depth, .transposed = m->channels_last};
        product.a = m->channels_last ? patches : filter;
        product.b = m->channels_last ? filter : patches;
        product.k = range_size(depth);
        const struct patch_product next = {m,     product, tile.pixels,
                                           depth, false,   scratch + f->tiling.patch_bytes};
        if (carefully)
            multiply_patches(&next);
        else if (!try_multiply_patches(&next))
            return false;
        product.accumulate = true;
    }
    return true;
}

struct execution {
    const opd_call *call;
    atomic_bool *has_failed;
};

/* A small tile is first tried without a look at the filter, until one such try has failed. A
 * residual that is the output's own memory would not be there for a second try. */
static void compute_tile(const void *arg, int64_t index, void *scratch)
{
    enum { PIXELS_THAT_HIDE_A_SCAN = 224 };
    const opd_call *call = ((const struct execution *)arg)->call;
    const struct forward *f = call->data;
    const struct tile tile = find_tile(f, index);
    const struct epilogue_block block = addends_of(call, &f->m, tile, place_in_y(&f->m, tile));
    atomic_bool *has_failed = ((const struct execution *)arg)->has_failed;
    const bool tries = block.residual != block.out && !*has_failed &&
                       range_size(tile.pixels) < PIXELS_THAT_HIDE_A_SCAN;
    if (!sum_tile(call, tile, block, scratch, !tries)) {
        *has_failed = true;
        sum_tile(call, tile, block, scratch, true);
    }
    activate_block(&f->m, block);
}

opd_status forward_execute(const opd_call *call)
{
    const struct forward *f = call->data;
    atomic_bool has_failed = false;
    return run_products(call, f->tiling.tiles, compute_tile,
                        &(struct execution){call, &has_failed});
}
