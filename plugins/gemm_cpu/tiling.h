/* Cuts a convolution's matrix products into tiles that fit the cache and fill every thread. */
#pragma once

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
    int64_t tiles;      /* Of pixels and channels, in all the products. */
    size_t patch_bytes; /* The scratch for one tile's patches. */
};

struct tiling tiling_choose(const struct products *all, int threads);

/* Takes the fastest digit off a tile's number, as a range of [0, total). */
static inline struct range take_tile(int64_t *index, int64_t total, int64_t size)
{
    const int64_t begin = take_digit(index, ceil_div(total, size)) * size;
    return (struct range){begin, min64(total, begin + size)};
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `tile`. */
#define FOR_EACH_TILE(tile, whole, size)                                            \
    for (struct range tile = {(whole).begin, 0};                                    \
         tile.end = min64((whole).end, tile.begin + (size)), tile.begin < tile.end; \
         tile.begin = tile.end)
/* NOLINTEND(bugprone-macro-parentheses) */
