/* The place, and its layouts. A texel has four channels, or a filter's four output channels:
 *
 *                       x                        y
 *     image             c / 4 * W + w            n * H + h          a bias is 1 x C x 1 x 1
 *     filter            in                       out / 4 * taps + tap
 *     depthwise filter  tap                      out / 4
 *
 * A handle is a cl_mem: an image for these, and a buffer for NCHW and NHWC. */
#pragma once

#include "device.h"

enum content { IMAGE, FILTER, DEPTHWISE_FILTER, CONTENTS };

opd_place place_for(struct client *client);

bool is_image(const struct client *client, const opd_desc *desc);

/* How reorder.cl finds each texel's elements in a buffer with the strides of `plain`. */
struct texel_map {
    int64_t width, height;
    struct value inner, strides, lanes;
};
struct texel_map texel_map(const opd_desc *image, const opd_desc *plain);

/* For a query. Declines an image past the device's limits. */
opd_status check_image(const struct client *client, const opd_desc *desc);
/* For a query: has the plan bring `desc`, unless it is NULL, as such an image. */
opd_status want_image(const opd_setup *setup, opd_desc *desc, enum content content);
