/* Covers a layer's output with Winograd's tiles. Along each axis:
 *
 * - With a dilation of d, the image is d interleaved ones, and each has tiles of its own.
 * - At stride 2, an even tap only ever meets even pixels, and an odd one odd pixels. So the filter
 *   falls into two parts of half its size, each at stride 1. A filter too long for the transforms
 *   is cut into parts as well. Parts add up, just as more channels would.
 * - Transposed at a stride of s, every s-th output meets every s-th tap. These s phases of the
 *   output are each at stride 1, and share the transformed input.
 * - Where the filter has one tap, nothing is transformed. */
#pragma once

#include "../layer.h"
#include "transforms.h"

struct tiled_axis {
    int tile, taps, side;
    int parts, phases;
    int stride;           /* Between the pixels of a patch. */
    int64_t first, tiles; /* `first` is the first tile's corner. */
    int64_t pad, crop;    /* What is added before the input, and cut from before the output. */
};

enum { MOST_PARTS = 16, MOST_FILTER_TAPS = 64 };

struct tiling {
    const struct transforms *kind;
    struct tiled_axis axis[OPD_AXES];
    int parts, phases; /* Over both axes, and numbered row by row. */
    int64_t planes, tiles;
    /* The rest are from tiling_prepare. */
    const float *zeros; /* A pixel of padding. */
    /* The corners of the inner tiles, which have no padding and no overhang; and from such a
     * corner, the offsets of each part's patch and of each phase's tile. */
    struct range inner[OPD_AXES];
    ptrdiff_t *patch_at, *tile_at;
};

/* Plans tiles of the kernel's size. It declines a layer for which there are no transforms. */
opd_status tiling_plan(struct tiling *tiling, const struct layer *layer, const opd_setup *setup);
/* Plans tiles of one column, in which each tap along a row is a part. They need no preparing, but
 * then have only their corners and their guard. */
opd_status tiling_plan_rows(struct tiling *tiling, const struct layer *layer,
                            const opd_setup *setup);
/* It declines an activation that would show the transforms' error. */
opd_status tiling_accepts_activation(const struct tiling *tiling, const struct layer *layer,
                                     const opd_setup *setup);
opd_status tiling_prepare(struct tiling *tiling, const struct layer *layer, opd_setup *setup);

static inline int tiling_pixels(const struct tiling *tiling)
{
    return tiling->axis[OPD_H].tile * tiling->axis[OPD_W].tile;
}

/* Where a part starts, in the filter and so in the patch. */
static inline int tiling_first_tap(const struct tiled_axis *t, int part)
{
    return part % t->stride + part / t->stride * t->stride * t->taps;
}

/* The pixels from the start of the first part's patch to the end of the last one's. */
static inline int tiling_span(const struct tiled_axis *t)
{
    return tiling_first_tap(t, t->parts - 1) + (t->side - 1) * t->stride + 1;
}

/* One part of the filter, for one phase of the output. */
struct piece {
    int part, phase;
};

/* Which of the filter's taps is at (y, x) in the piece, or -1 where they have run out. */
int64_t tiling_tap(const struct tiling *tiling, const struct layer *layer, struct piece piece,
                   int y, int x);

/* An output's window along each axis, in pixels of its grid from the start of its patch. */
void tiling_windows(const struct tiling *tiling, const struct layer *layer, int phase,
                    struct range *windows);
/* Which of the filter's taps is at (y, x) in that window. */
int64_t tiling_tap_at(const struct tiling *tiling, const struct layer *layer, int phase, int64_t y,
                      int64_t x);

/* A tile's first output. */
struct corner {
    int64_t image, y, x;
    bool is_inner;
};

struct corner tiling_corner(const struct tiling *tiling, const struct layer *layer, int64_t tile);
/* The pixels of a tile's patch of the input, or of the tile itself in `out`, row by row. */
void tiling_patch(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                  int part, const float *in, const float **pixels);
void tiling_tile(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                 const float *out, const float **pixels);
/* Prefetches the pixels of an inner tile's patches that no tile above it or to its left has. */
void tiling_prefetch(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                     const float *in);
/* The offsets of the tile's pixels, column by column, or OUTSIDE. */
void tiling_offsets(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                    int phase, ptrdiff_t *at);

/* For `tiles` side by side, gives the rows and the columns of outputs that are not OUTSIDE. Returns
 * the number of the output pixel at row and column 0, even if that one is. */
int64_t tiling_outputs(const struct tiling *tiling, const struct layer *layer, struct corner corner,
                       int64_t tiles, int phase, struct range *outputs);

/* The first row of planes holds the values at 0. They come from the filter's first row alone, and
 * go to the tile's first row alone. The same holds at infinity for the last, and for columns. So a
 * plane on a rim has no work for a piece that lacks those taps, or a tile that lacks those outputs.
 */
enum { TOP = 1, BOTTOM = 2, LEFT = 4, RIGHT = 8, RIM_SETS = 16 };

int rims_of_plane(const struct tiling *tiling, int64_t plane);
int rims_missing_from_piece(const struct tiling *tiling, const struct layer *layer,
                            struct piece piece);
int rims_missing_from_tile(const struct tiling *tiling, const struct layer *layer,
                           struct corner corner, int phase);

/* The shares of the planes' weights, and of their tiles, that remain once such rims are skipped. */
struct usage {
    double weights, tiles;
};

struct usage tiling_usage(const struct tiling *tiling, const struct layer *layer);

/* The survey's `least_weight`. The transform takes weights down by up to 2^-13, where they must
 * keep their bits. */
static inline float least_transformed_weight(const opd_backend *backend)
{
    return backend->flush_denormals ? 0x1p-90F : 0x1p-113F;
}

/* The cycles to transform one vector of one tile, either way. */
static inline double transform_cycles(const struct tiling *tiling, const struct layer *layer)
{
    return (double)tiling->planes *
           (layer->costs[COST_PLANE] +
            layer->costs[tiling->kind->is_flat ? COST_FLAT_SIDE : COST_SQUARE_SIDE] *
                tiling->kind->side);
}

/* What that costs more if the planes are not in L2. */
static inline double spill_cycles(const struct tiling *tiling, const struct layer *layer)
{
    return (double)tiling->planes * layer->blocking.lanes * layer->costs[COST_SPILL];
}
