/* Unfolds part of an image, 2-D or 3-D, into the matrix that a filter multiplies, or folds it back.
 *
 *   channels first: [depth][pixel], where depth runs over (channel, tap)
 *   channels last:  [pixel][depth], where depth runs over (tap, channel)
 *
 * Either way, the copies run along what is contiguous in the image. */
#pragma once

#include "../common/util.h"

struct patches {
    const opd_conv_params *p;
    size_t width; /* Of an element. */
    bool channels_last;
    char *image; /* At the group's first channel. */
    /* Output positions in row-major order. With channels last, they run on through the batch. */
    struct range pixels;
    struct range depth;
    struct range rows; /* Of the image, counted through its depth. The others count as padding. */
};

void im2col(const struct patches *patches, char *matrix);
/* Adds each element of the matrix to the one in the image that im2col would take it from. */
void col2im(const struct patches *patches, const char *matrix);
