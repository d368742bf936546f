/* Between opdock's descriptors and oneDNN's shapes, and the blocked layouts that we publish. */
#pragma once

#include "../common/util.h"
#include "library/onednn.h"

/* dnnl_data_type_undef for a type that we do not give to oneDNN. */
dnnl_data_type_t type_of(opd_dtype dtype);

/* NCHW, NHWC or one of our blocked layouts, on the host. */
bool is_native(const opd_desc *desc);
bool is_blocked(const opd_desc *desc);

/* For a native descriptor or a view. In a query, it follows changes to `layout` and `format`. */
struct shape shape_of(const opd_desc *desc);

/* Those that an image can have. Both functions ignore NULL. */
enum form { CHANNELS_LAST, BLOCKS_OF_16, BLOCKS_OF_8, BLOCKS_OF_4, CHANNELS_FIRST, FORMS };
/* False, with no change, if the rank rules it out. */
bool set_form(opd_desc *desc, enum form form);
void set_form_like(opd_desc *desc, const opd_desc *model);
/* Gives `desc` the form that oneDNN chose, or channels last if it is none of them. */
void adopt_layout(opd_desc *desc, layout chosen);

/* Every form is [batch][blocks][pixels][lanes]. NHWC has one block, and NCHW one lane. A plain
 * filter is an image too, with its outputs as the batch and its taps as the pixels. */
struct image {
    int64_t batch, channels, pixels, lanes;
};

/* For a native descriptor. */
struct image image_of(const opd_desc *desc);

static inline int64_t image_blocks(const struct image *image)
{
    return ceil_div(image->channels, image->lanes);
}

/* With the lanes past the last channel. */
static inline int64_t image_elements(const struct image *image)
{
    return image->batch * image_blocks(image) * image->pixels * image->lanes;
}

static inline int64_t image_at(const struct image *image, int64_t n, int64_t channel, int64_t pixel)
{
    const int64_t lane = take_digit(&channel, image->lanes);
    return ((n * image_blocks(image) + channel) * image->pixels + pixel) * image->lanes + lane;
}
