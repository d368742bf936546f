#include "axes.h"

#include "desc.h"

#include <inttypes.h>

static const char *const data_formats[] = {"NCHW", "NHWC", "NCDHW", "NDHWC", NULL};
static const char *const filter_formats[] = {"OIHW", "HWIO", "HWCM", "OIDHW", "DHWIO", NULL};

const opd_attr *const data_format_attr[] = {OPD_ATTR("data_format", OPD_ATTR_CHOICE,
                                                     .preset = "NCHW", .choices = data_formats,
                                                     .help = "the order of an image's axes"),
                                            NULL};
const opd_attr *const filter_format_attr[] = {OPD_ATTR("filter_format", OPD_ATTR_CHOICE,
                                                       .preset = "OIHW", .choices = filter_formats,
                                                       .help = "the order of the filter's axes"),
                                              NULL};

struct axes axes_read(const opd_value *data_format, const opd_value *filter_format)
{
    static const enum axis_order images[] = {AXES_LOGICAL, AXES_NHWC, AXES_LOGICAL, AXES_NHWC};
    static const enum axis_order filters[] = {AXES_LOGICAL, AXES_HWIO, AXES_HWCM, AXES_LOGICAL,
                                              AXES_HWIO};
    return (struct axes){.image = data_format ? images[data_format->ints[0]] : AXES_LOGICAL,
                         .filter = filter_format ? filters[filter_format->ints[0]] : AXES_LOGICAL};
}

enum axis_order axes_order(const struct axes *axes, uint32_t slot_flags, opd_layout layout)
{
    if (layout == OPD_NHWC || layout == OPD_PRIVATE)
        return AXES_LOGICAL;
    if (slot_flags & OPD_SLOT_IMAGE)
        return axes->image;
    return slot_flags & OPD_SLOT_FILTER ? axes->filter : AXES_LOGICAL;
}

/* Where the caller lists a logical axis. */
static int position(enum axis_order order, int rank, int axis)
{
    if (order == AXES_NHWC)
        return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
    return axis < 2 ? rank - 1 - axis : axis - 2;
}

/* HWCM is HWIO with one input channel, once its last two axes are merged. */
static opd_status merge_multiplier(opd_desc *desc, int64_t channels)
{
    const int c = desc->rank - 2, m = desc->rank - 1;
    if (desc->dims[c] != channels)
        return invalid("as HWCM, shape %s is for %" PRId64 " channels, but the input has %" PRId64,
                       opd_shape_text(desc).text, desc->dims[c], channels);
    if (desc->dims[m] == 1)
        desc->strides[m] = desc->strides[c];
    else if (channels > 1 && desc->strides[c] != desc->dims[m] * desc->strides[m])
        return invalid("a view as HWCM must keep its last two axes adjacent, and %s do not",
                       layout_label(desc).text);
    if (desc->quant_count > 1 && desc->quant_axis >= c) {
        if (desc->quant_count != channels * desc->dims[m])
            return invalid(
                "with a multiplier, scales per channel need the same memory listed as HWIO");
        desc->quant_axis = m;
    }
    desc->dims[m] *= channels;
    desc->dims[c] = 1;
    return OPD_OK;
}

opd_status axes_to_logical(opd_desc *desc, enum axis_order order, int64_t channels)
{
    if (order != AXES_LOGICAL && desc->rank >= 3) {
        if (order == AXES_HWCM)
            TRY(merge_multiplier(desc, channels));
        int from[OPD_MAX_RANK] = {0};
        for (int axis = 0; axis < desc->rank; axis++)
            from[axis] = position(order, desc->rank, axis);
        opd_permute(desc, from);
    }
    desc_recognize_layout(desc);
    return OPD_OK;
}

void axes_from_logical(opd_desc *desc, enum axis_order order, int64_t channels)
{
    if (order == AXES_LOGICAL || desc->rank < 3)
        return;
    int from[OPD_MAX_RANK] = {0};
    for (int axis = 0; axis < desc->rank; axis++)
        from[position(order, desc->rank, axis)] = axis;
    opd_permute(desc, from);
    if (order == AXES_HWCM && channels > 0) {
        const int c = desc->rank - 2, m = desc->rank - 1;
        desc->dims[c] = channels;
        desc->dims[m] /= channels;
        desc->strides[c] = desc->dims[m] * desc->strides[m];
    }
    /* OPD_NHWC would say that the axes are logical, which they no longer are. */
    const opd_desc compact = opd_on_host(desc, OPD_ROW_MAJOR);
    if (desc->layout == OPD_STRIDED && opd_same_storage(desc, &compact))
        opd_set_layout(desc, OPD_ROW_MAJOR);
}
