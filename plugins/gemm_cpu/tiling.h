/* Cuts a convolution's matrix products into tiles that fit the cache and fill every thread. */
#ifndef GEMM_CPU_TILING_H
#define GEMM_CPU_TILING_H

#include "../common/util.h"

/* `count` independent products, each of [pixels, depth] by [depth, channels]. */
struct products {
    int64_t count, pixels, channels, depth;
    size_t width;  /* Of an element. */
    bool unfolded; /* The [pixels, depth] matrix has to be made, tile by tile, in scratch. */
};

/* The size of a tile along each dimension; the last one may be smaller. */
struct tiling {
    int64_t pixels, channels, depth;
};

struct tiling tiling_choose(const struct products *all, int threads);

static inline struct range tile_range(int64_t total, int64_t size, int64_t index)
{
    return (struct range){index * size, min64(total, (index + 1) * size)};
}

#endif
