/* The guard of Winograd's filter pass, for one chunk of tiles.
 *
 * The gradient between two channels errs in proportion to the sum, over the tiles, of the patch's
 * norm in one times the tile's norm in the other. That is one more plane of the same product. A
 * result that is large beside it stands, since S, the summed magnitudes of its terms, is no
 * smaller. For the few others the terms are added up, tile by tile. Usually a tile or two show that
 * S is large enough. If none do, that has made the plain sum, which takes the result's place. */
#pragma once

#include "../product/panels.h"
#include "../winograd/transforms.h"

/* The most tiles whose products go into one running sum. Equal tiles all round the same way, so the
 * error grows in step with this. */
enum { RUN_TILES = 32 };
enum { MOST_CHUNK = 128 }; /* Tiles. One plane of a panel of them is at most 32 KB, and fits L1. */

/* The addresses of one tile's pixels, row by row, as tiling.h lists them. */
struct tile_pixels {
    const float *patch[36], *grads[16];
};

/* One chunk's part of the gradient, for a band of input channels and a panel of outputs. */
struct gradient_block {
    const struct transforms *kind;
    int64_t tiles, chunks; /* `chunks` counts all those that go into `sums`. */
    const struct tile_pixels *pixels;
    const float *patch_norms, *tile_norms; /* [tile][channel] and [tile][column] */
    ptrdiff_t band;                        /* From one tile of `patch_norms` to the next. */
    struct planes planes; /* [channel][column], and after the last, the summed products of norms. */
    struct planes results;
    struct filter_block sums;
    bool adds; /* The sums hold earlier chunks. */
};

struct gradient_kernels {
    /* Gives the 2-norm in each channel of a tile's patch, or else of its gradients, in whole
     * vectors. Each pixel is weighed by how much error it can cause, and a norm is 0 only if all
     * the pixels are. Returns whether all the norms are finite. */
    bool (*measure)(const struct transforms *kind, bool is_patch, const float *const *pixels,
                    struct range channels, float *norms);
    /* Replaces the results that cannot stand. False if a value is not finite, a transform may have
     * overflowed, or so many are in doubt that a plain sum of the block is quicker. */
    bool (*mend)(const struct gradient_block *block);
};

ISA_DECLARE(struct gradient_kernels, gradient_kernels);
