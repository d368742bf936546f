/* An int8 convolution or matrix product, as rows by panels. A task stages the windows of a block of
 * output pixels as rows of units, and takes those through a share of the panels. */
#pragma once

#include "../cost/cost.h"
#include "../product/panels.h"
#include "micro.h"

#include <stdatomic.h>

struct int8_product {
    /* A kernel's `describe` fills in these four: of the layer, its `p` and its input's strides. A
     * matrix product is a 1x1 convolution over one line of pixels. */
    struct layer layer;
    bool is_matmul;
    int64_t filters; /* In one packing: a product may have several. */
    int64_t repeats; /* The times that an execution does all this. */

    /* The layer's format says how the weights are packed. With few rows, another may read them. */
    const struct dot_kernels *kernels;
    /* Narrow groups are merged until they fill a vector, with zeros between their weights. The
     * layer counts so many as one. */
    int64_t merged;
    struct panels panels;
    int64_t units, rows;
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

/* A kernel of such products has one of these as its `user`. */
struct int8_operator {
    void (*describe)(struct int8_product *m, const opd_setup *setup);
};

/* The estimate for its `query`, in nanoseconds, and its other three functions. */
double product_cost(const opd_setup *setup);
opd_status product_prepare(opd_setup *setup);
opd_status product_reshape(opd_setup *setup, const opd_setup *prepared);
opd_status product_execute(const opd_call *call);

#define INT8_PRODUCT(describe)                                                                \
    INT8_KERNEL, .user = &(const struct int8_operator){describe}, .prepare = product_prepare, \
                 .reshape = product_reshape, .execute = product_execute

/* ---- panels.c. A packing is a header, then each filter's panels and its channels' sums. ---- */

struct packing_header {
    _Alignas(64) atomic_bool is_reduced;
};

/* What each column of a panel takes. */
int64_t column_bytes(const struct int8_product *m);

/* Of one filter. */
static inline int64_t panels_size(const struct int8_product *m)
{
    return m->panels.width * column_bytes(m);
}

/* Where a filter starts, or with `filters` where the packing ends. */
size_t filter_offset(const struct int8_product *m, int64_t filter);
opd_status product_pack(const opd_call *call, const opd_desc *desc, const void *source,
                        void *packed);
