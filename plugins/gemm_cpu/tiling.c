#include "tiling.h"

enum {
    /* OpenBLAS cuts a longer depth itself, and the patches would leave the second-level cache. */
    MOST_DEPTH = 640,
    TILE_BYTES =
        /* A tile's patches and output take half of a small L2, beside OpenBLAS's copies. */
    256 * 1024,
    /* With no patches to keep in cache, OpenBLAS's own blocking is the better one. */
    UNCOPIED_TILE_BYTES = 2 << 20,
    FEWEST_PIXELS = 48, /* A few of OpenBLAS's own register tiles. */
    MOST_PIXELS = 4096, /* A 64x64 map. Larger ones are cut, so that threads can share them. */
    /* OpenBLAS packs the filter again for every tile, so a wide filter needs this many pixels. */
    PIXELS_PER_CHANNEL = 4,
    ENOUGH_PIXELS = 1024,
    SMALLEST_SIDE = 16,   /* One of OpenBLAS's register tiles. */
    TILES_PER_THREAD = 8, /* From here, an uneven share costs little. */
    SIDE_MULTIPLE = 8,    /* A vector of AVX2. */
};

static int64_t even_size(int64_t total, int64_t parts)
{
    return min64(total, round_up(ceil_div(total, parts), SIDE_MULTIPLE));
}

/* The patches of this many take at most ENOUGH_PIXELS * MOST_DEPTH doubles: 5 MB. */
static int64_t most_pixels(const struct products *all, int64_t depth)
{
    const int64_t per_pixel = (min64(depth, 1024) + all->channels) * (int64_t)all->width;
    const int64_t for_filter = min64(all->channels * PIXELS_PER_CHANNEL, ENOUGH_PIXELS);
    const int64_t bytes = all->unfolded ? TILE_BYTES : UNCOPIED_TILE_BYTES;
    return clamp64(max64(bytes / per_pixel, for_filter), FEWEST_PIXELS, MOST_PIXELS);
}

struct tiling tiling_choose(const struct products *all, int threads)
{
    const int64_t depth =
        all->unfolded ? even_size(all->depth, ceil_div(all->depth, MOST_DEPTH)) : all->depth;
    const double work =
        (double)all->count * (double)all->pixels * (double)all->channels * (double)all->depth;
    const int64_t busy = useful_threads(work, threads);

    int64_t pixel_parts = ceil_div(all->pixels, most_pixels(all, depth)), channel_parts = 1;
    for (;;) {
        const int64_t tiles = all->count * pixel_parts * channel_parts;
        const int64_t pixels = all->pixels / pixel_parts, channels = all->channels / channel_parts;
        if (tiles % busy == 0 || tiles >= TILES_PER_THREAD * busy ||
            max64(pixels, channels) < SMALLEST_SIDE)
            break;
        /* Tiles that share pixels each unfold them. */
        if (channels > pixels * (all->unfolded ? 2 : 1))
            channel_parts++;
        else
            pixel_parts++;
    }
    struct tiling t = {even_size(all->pixels, pixel_parts), even_size(all->channels, channel_parts),
                       .depth = depth};
    t.tiles = all->count * ceil_div(all->pixels, t.pixels) * ceil_div(all->channels, t.channels);
    t.patch_bytes = all->unfolded ? (size_t)(t.pixels * depth) * all->width : 0;
    return t;
}
