/* Unfolds part of an image, 2-D or 3-D, into the matrix that a filter multiplies.
 *
 *   channels first: [depth][pixel], where depth runs over (channel, tap)
 *   channels last:  [pixel][depth], where depth runs over (tap, channel)
 *
 * Either way, the copies run along what is contiguous in the image. */
#ifndef GEMM_CPU_IM2COL_H
#define GEMM_CPU_IM2COL_H

#include "../common/util.h"

struct patches {
    const opd_conv_params *p;
    size_t width;      /* Of an element. */
    const char *image; /* At the group's first channel. */
    /* Output positions in row-major order. With channels last, they run on through the batch. */
    struct range pixels;
    struct range depth;
};

void im2col_channels_first(const struct patches *patches, char *matrix);
void im2col_channels_last(const struct patches *patches, char *matrix);

#endif
