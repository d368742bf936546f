/* Patches have zeros where a window lies on padding, and those times an infinity or a NaN would be
 * NaN, though padding is no term of a sum. This product leaves them out. */
#pragma once

#include "matrices.h"

/* One product of a tile's patches: with the filter, or for the filter's gradient with y. */
struct patch_product {
    const struct matrices *m;
    struct product product;
    struct range pixels, depth; /* Where the patches lie in the whole unfolded matrix. */
    bool sums_pixels;           /* Otherwise it sums the depth. */
    void *scratch;              /* With room for padding_scratch_bytes. */
};

/* The scratch for products that sum up to `terms`, with up to `columns` results for each
 * channel. */
size_t padding_scratch_bytes(const struct matrices *m, int64_t terms, int64_t columns);
void multiply_patches(const struct patch_product *p);
/* Multiplies without first looking for factors that are not finite, which is slow beside a product
 * of few columns. Returns false if such a factor may have spoiled the results. */
bool try_multiply_patches(const struct patch_product *p);
