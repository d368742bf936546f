/* With blocks of 8 and 12 channels, an image is two NHWC images of 8, the second half empty:
 *
 *     [n][c / 8][h][w][c % 8]
 *
 * oneDNN counts on zeros in the empty lanes. */
#include "layouts.h"

static size_t blocked_bytes(const opd_desc *desc);

static const opd_format formats[] = {
    [BLOCKS_OF_16] = {sizeof(opd_format), "nChw16c", blocked_bytes},
    [BLOCKS_OF_8] = {sizeof(opd_format), "nChw8c", blocked_bytes},
    [BLOCKS_OF_4] = {sizeof(opd_format), "nChw4c", blocked_bytes}};
static const dnnl_format_tag_t tags[][2] = {[BLOCKS_OF_16] = {dnnl_nChw16c, dnnl_nCdhw16c},
                                            [BLOCKS_OF_8] = {dnnl_nChw8c, dnnl_nCdhw8c},
                                            [BLOCKS_OF_4] = {dnnl_nChw4c, dnnl_nCdhw4c}};

struct image image_of(const opd_desc *desc)
{
    struct image image = {desc->rank > 0 ? desc->dims[0] : 1, desc->rank > 1 ? desc->dims[1] : 1,
                          .pixels = 1, .lanes = 1};
    for (int i = 2; i < desc->rank; i++)
        image.pixels *= desc->dims[i];
    if (desc->layout == OPD_PRIVATE)
        image.lanes = 16 >> (desc->format - &formats[BLOCKS_OF_16]);
    else if (desc->layout == OPD_NHWC)
        image.lanes = max64(1, image.channels);
    return image;
}

static size_t blocked_bytes(const opd_desc *desc)
{
    const struct image image = image_of(desc);
    return (size_t)image_elements(&image) * opd_element_bytes(desc->dtype);
}

dnnl_data_type_t type_of(opd_dtype dtype)
{
    static const dnnl_data_type_t types[] = {
        [OPD_F32] = dnnl_f32, [OPD_S32] = dnnl_s32, [OPD_S8] = dnnl_s8, [OPD_U8] = dnnl_u8};
    return (size_t)dtype < sizeof types / sizeof *types ? types[dtype] : dnnl_data_type_undef;
}

static bool can_block(const opd_desc *desc)
{
    return desc->rank == 4 || desc->rank == 5;
}

bool is_blocked(const opd_desc *desc)
{
    bool ours = false;
    for (enum form form = BLOCKS_OF_16; form <= BLOCKS_OF_4; form++)
        ours |= desc->format == &formats[form];
    return ours && can_block(desc) && !desc->place;
}

bool is_native(const opd_desc *desc)
{
    return is_blocked(desc) ||
           (!desc->place && (desc->layout == OPD_NCHW || desc->layout == OPD_NHWC));
}

/* oneDNN checks the strides of axes of size 1 too, so they go outermost. */
static void copy_view_strides(struct shape *shape, const opd_desc *desc)
{
    int64_t reach = 1;
    for (int i = 0; i < desc->rank; i++)
        reach = max64(reach, desc->dims[i] * desc->strides[i]);
    for (int i = 0; i < desc->rank; i++)
        shape->strides[i] = desc->dims[i] > 1 ? desc->strides[i] : reach;
}

struct shape shape_of(const opd_desc *desc)
{
    struct shape shape = {.rank = desc->rank ? desc->rank : 1,
                          .type = type_of(desc->dtype),
                          .dims = {1},
                          .strides = {1}};
    const bool channels_last = desc->layout == OPD_NHWC && desc->rank > 2;
    int64_t stride = channels_last ? desc->dims[1] : 1;
    for (int i = desc->rank - 1; i >= 0; i--) {
        shape.dims[i] = desc->dims[i];
        shape.strides[i] = channels_last && i == 1 ? 1 : stride;
        stride *= channels_last && i == 1 ? 1 : desc->dims[i];
    }
    if (desc->layout == OPD_STRIDED)
        copy_view_strides(&shape, desc);
    if (is_blocked(desc))
        shape.tag = tags[desc->format - formats][desc->rank - 4];
    return shape;
}

bool set_form(opd_desc *desc, enum form form)
{
    const bool blocked = form != CHANNELS_FIRST && form != CHANNELS_LAST;
    if (!desc || (blocked && !can_block(desc)))
        return false;
    desc->place = NULL;
    desc->layout = blocked ? OPD_PRIVATE : form == CHANNELS_LAST ? OPD_NHWC : OPD_NCHW;
    desc->format = blocked ? &formats[form] : NULL;
    return true;
}

void set_form_like(opd_desc *desc, const opd_desc *model)
{
    if (!desc)
        return;
    desc->place = NULL;
    desc->layout = model->layout;
    desc->format = model->format;
}

void adopt_layout(opd_desc *desc, layout chosen)
{
    for (enum form form = 0; form < FORMS; form++) {
        set_form(desc, form);
        const struct shape shape = shape_of(desc);
        if (layout_equals(chosen, &shape))
            return;
    }
    set_form(desc, CHANNELS_LAST);
}
