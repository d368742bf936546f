/* Cuts a layer's output into regions, whose pixels all have the same taps inside the input. So no
 * padding is ever stored or multiplied. A 3x3 filter with a padding of 1 makes nine:
 *
 *     a b b b c      Pixels are numbered region by region, and within one by image and position.
 *     d e e e f      A transposed convolution has such regions for each phase of its stride.
 *     d e e e f
 *     g h h h i
 */
#pragma once

#include "../layer.h"

#include <string.h>

/* A region along one axis. Its output j is at out + j * out_step, and for m below `taps` that has
 * tap number tap + m * tap_step on the input at in + j * in_step + m * reach. */
struct stretch {
    int64_t count, out, out_step;
    int64_t taps, tap, tap_step;
    int64_t in, in_step, reach;
};

struct regions {
    const struct stretch *stretches[OPD_AXES];
};

struct region {
    const struct stretch *axis[OPD_AXES];
    struct range pixels; /* Their numbers. */
};

opd_status regions_plan(struct regions *regions, const struct layer *layer, opd_setup *setup);
struct region region_of(const struct regions *regions, const struct layer *layer, int64_t pixel);
/* The offsets of some of a region's pixels in the output, and of their first taps in the input. */
void region_list_pixels(const struct region *region, const struct layer *layer, struct range pixels,
                        ptrdiff_t *in_at, ptrdiff_t *out_at);
/* Each tap's offset from the first, and its number in the filter. Returns how many there are. */
int64_t region_list_taps(const struct region *region, const struct layer *layer, struct span *taps);

/* Lists are written two offsets at a time. That shows on a stem, whose sums are short. */
typedef ptrdiff_t offset_pair __attribute__((vector_size(2 * sizeof(ptrdiff_t))));
_Static_assert(sizeof(offset_pair) == sizeof(struct span), "a span is such a pair");

static inline void list_evenly(ptrdiff_t *to, int64_t count, ptrdiff_t first, ptrdiff_t step)
{
    offset_pair low = {first, first + step}, high = low + 2 * step;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4, low += 4 * step, high += 4 * step) {
        memcpy(to + i, &low, sizeof low);
        memcpy(to + i + 2, &high, sizeof high);
    }
    for (; i < count; i++)
        to[i] = first + i * step;
}
