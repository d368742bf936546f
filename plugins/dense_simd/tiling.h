/* Covers a layer's output with Winograd's tiles. With a dilation of d, the image is d x d
 * interleaved ones, and each has tiles of its own.
 *
 * At stride 2, an even tap only ever meets even pixels, and an odd one odd pixels. So along both
 * axes there are four phases, each a convolution at stride 1 with a filter of half the size. They
 * add up, just as four times the channels would. */
#ifndef DENSE_SIMD_TILING_H
#define DENSE_SIMD_TILING_H

#include "layer.h"
#include "transforms.h"

struct tiling {
    const struct transforms *kind;
    int stride, phases;
    int64_t planes;
    int64_t along[OPD_AXES], tiles;
    int64_t pad[OPD_AXES];
    const float *zeros; /* A pixel of padding. NULL until tiling_prepare. */
};

/* For the kernel's tile size. Declines a layer that it has no transforms for. */
opd_status tiling_plan(struct tiling *tiling, const struct layer *layer, const opd_setup *setup);
opd_status tiling_prepare(struct tiling *tiling, const struct layer *layer, opd_setup *setup);

/* A tile's first output. */
struct corner {
    int64_t image, y, x;
};

struct corner tiling_corner(const struct tiling *tiling, const struct layer *layer, int64_t tile);
/* The pixels of a tile's patch of the input, or of the tile itself in `out`, row by row. */
void tiling_patch(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                  int phase, const float *in, const float **pixels);
void tiling_tile(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                 const float *out, const float **pixels);
/* The offsets of the tile's pixels, column by column, or OUTSIDE. */
void tiling_offsets(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                    ptrdiff_t *at);

/* The cycles to transform one vector of one tile, either way. It is an estimate for each plane of a
 * load and a store, and of additions that grow with the side. */
static inline double transform_cycles(const struct tiling *tiling)
{
    return (double)tiling->planes * (1.2 + 0.35 * tiling->kind->side);
}

/* What that costs more if the planes are not in L2: from L3, four floats come in a cycle. */
static inline double spill_cycles(const struct tiling *tiling, const struct layer *layer)
{
    return (double)tiling->planes * layer->blocking.lanes / 4;
}

/* The floats from one plane to the next: an odd number of cache lines, so that the same element of
 * all the planes does not fall in one set of the cache. */
static inline int64_t plane_stride(int64_t floats)
{
    return (ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

#endif
