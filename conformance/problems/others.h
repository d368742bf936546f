/* Random jobs for pooling, LRN and int8 convolution. */
#pragma once

#include "conv.h"

/* Of the shape's input, with its window, and as yet no mode. */
struct job pool_job(const struct conv *shape, opd_dtype dtype, opd_layout layout, bool global,
                    bool ceil_mode);
struct job pool_random(int axes, opd_dtype dtype, opd_layout layout);
struct job lrn_random(opd_dtype dtype, opd_layout layout);

static inline opd_desc retyped(opd_desc desc, opd_dtype dtype)
{
    desc.dtype = dtype;
    return desc;
}

/* Gives the tensor `count` scales near `scale` along axis 0, and one zero point for all. */
struct tensor *quantized(struct tensor *tensor, int64_t count, double scale, int32_t zero_point);
/* Full-range values, with any types, zero points and fusions that go together. */
struct job int8_random(const struct conv *conv);
/* The same, from the shapes of a convolution or product whose first two operands are its input and
 * its weights. Those have the output's channels along `weights_axis`. */
struct job int8_layer(struct job job, int weights_axis);
