#include "tiling.h"
#include <stdlib.h>
#define ENV(n, d) (getenv(n) ? atol(getenv(n)) : (d))

enum {
    /* OpenBLAS's register tiles divide this, so only the last of ours has a ragged edge. */
    ALIGN = 48,
    /* Waking a thread costs about as much as this many multiply-adds. */
    WORTH_A_THREAD = 100000,
};

static int64_t even_size(int64_t total, int64_t parts, int64_t multiple)
{
    return min64(total, round_up(ceil_div(total, parts), multiple));
}

struct tiling tiling_choose(const struct products *all, int threads)
{
    const int64_t width = (int64_t)all->width;
    const int64_t depth = all->unfolded ? even_size(all->depth, ceil_div(all->depth, ENV("GD", 640)), 16) : all->depth;
    const int64_t per_pixel = (min64(depth, 1024) + all->channels) * width;
    const int64_t most = clamp64(max64(ENV("GB", 256) * 1024 / per_pixel, min64(all->channels * ENV("GM", 4), ENV("GX", 1024))), ALIGN, 4096);
    int64_t pixel_parts = ceil_div(all->pixels, most), channel_parts = 1;

    const double work = (double)all->count * (double)all->pixels * (double)all->channels * (double)all->depth;
    const int64_t busy = work < (double)WORTH_A_THREAD * threads ? max64(1, (int64_t)work / WORTH_A_THREAD) : threads;
    while (all->count * pixel_parts * channel_parts < 8 * busy && all->count * pixel_parts * channel_parts % busy) {
        const int64_t pixels = all->pixels / pixel_parts, channels = all->channels / channel_parts;
        if (max64(pixels, channels) < 16)
            break;
        if (channels > pixels * (all->unfolded ? ENV("GU", 2) : 1))
            channel_parts++;
        else
            pixel_parts++;
    }
    return (struct tiling){even_size(all->pixels, pixel_parts, ENV("GA", 8)), even_size(all->channels, channel_parts, 8), depth};
}
