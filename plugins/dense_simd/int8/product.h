/* An int8 convolution or matrix product, as rows by panels. A task stages the windows of a block of
 * output pixels as rows of units, and takes those through a share of the panels. */
#pragma once

#include "../product/cost.h"
#include "micro.h"

#include <stdatomic.h>

struct int8_product {
    /* For the caller to fill in. A matrix product is a 1x1 convolution over one line of pixels. */
    opd_conv_params p;
    bool is_matmul;
    ptrdiff_t image_step, pixel_step[OPD_AXES]; /* Of the input, whose channels are neighbours. */
    int64_t filters;                            /* In one packing: a product may have several. */
    int64_t repeats;                            /* The times that an execution does all this. */

    const struct dot_kernels *kernels;
    const struct dot_kernels *packed_for; /* Others, if the rows are too few for these. */
    /* Narrow groups are merged until they fill a vector, with zeros between their weights. */
    int64_t merged, groups, group_in, group_out;
    int64_t units, rows, group_panels;
    bool needs_row_sums, reads_in_place;
    int64_t block;
    struct split split;

    ptrdiff_t *runs; /* A window, as offsets from its first tap. */
    int64_t run_count, run_bytes;
    ptrdiff_t input_bytes, pitch;
    /* Offsets in a worker's scratch, which starts with the staged rows: */
    size_t row_sums_at, row_terms_at, window_at, own_at;

    /* The same plan on the reduced-range kernels, or NULL. The packing says which one to run. */
    const struct int8_product *reduced;
};

static inline int64_t panel_width(const struct int8_product *m)
{
    return (int64_t)m->packed_for->tile_vectors * m->packed_for->lanes;
}

/* For `query`. Returns the estimated cycles. */
double product_plan(struct int8_product *m, const opd_setup *setup);
/* For `prepare`, after product_plan. It asks the host to pack the weights with product_pack. */
opd_status product_prepare(struct int8_product *m, opd_setup *setup);
/* The same for `reshape`, where the weights are constant and so packed already. */
opd_status product_reshape(struct int8_product *m, opd_setup *setup);
/* An `execute` for a setup whose data is such a product. */
opd_status product_execute(const opd_call *call);

/* ---- panels.c. A packing is a header, then each filter's panels and its channels' sums. ---- */

struct panel {
    int64_t group, channel; /* The group, and the first output channel. */
    int channels;
    int64_t at, bytes; /* Where it lies in its filter's part of the packing. */
};

struct packing_header {
    _Alignas(64) atomic_bool is_reduced;
};

struct panel panel_at(const struct int8_product *m, int64_t index);
int64_t panels_size(const struct int8_product *m); /* Of one filter. */
/* Where a filter starts, or with `filters` where the packing ends. */
size_t filter_offset(const struct int8_product *m, int64_t filter);
opd_status product_pack(const opd_call *call, const opd_desc *desc, const void *source,
                        void *packed);

/* The cycles for `rows` by `channels` over `units`. A unit takes as long as an FMA would. */
static inline double dot_cycles(const opd_backend *backend, double rows, int64_t channels,
                                int64_t units)
{
    const struct blocking blocking = blocking_of(backend);
    return product_cycles(&blocking, rows, (double)ceil_div(channels, blocking.lanes),
                          (double)units);
}
