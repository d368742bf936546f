#include "window.h"

#include "../desc.h"

#include <inttypes.h>

enum { STRIDES, DILATIONS, PADDINGS, AUTO_PAD };
enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER };
static const char *const pad_modes[] = {"none", "valid", "same_upper", "same_lower", NULL};

const opd_attr strides_attr = {sizeof(opd_attr),
                               "strides",
                               OPD_ATTR_INTS,
                               .preset = "1",
                               .help = "one for each axis, or one for all",
                               .min = 1,
                               .max = INT32_MAX};
const opd_attr dilations_attr = {sizeof(opd_attr),
                                 "dilations",
                                 OPD_ATTR_INTS,
                                 .preset = "1",
                                 .help = "one for each axis, or one for all",
                                 .min = 1,
                                 .max = INT32_MAX};
const opd_attr paddings_attr = {
    sizeof(opd_attr),
    "paddings",
    OPD_ATTR_INTS,
    .preset = "0",
    .help = "one for all axes, one for each, or before and after each (top,bottom,left,right)",
    .max = INT32_MAX};
const opd_attr auto_pad_attr = {sizeof(opd_attr),
                                "auto_pad",
                                OPD_ATTR_CHOICE,
                                .preset = "none",
                                .help = "works out the paddings",
                                .choices = pad_modes};

static opd_status per_axis(const opd_value *value, const char *name, int axes, int axis,
                           int64_t *result)
{
    if (value->count != 1 && value->count != axes)
        return invalid("%s has %d values, but there are %d spatial axes", name, value->count, axes);
    *result = value->ints[value->count == 1 ? 0 : axis];
    return OPD_OK;
}

static opd_status read_paddings(const opd_value *value, int axes, int axis,
                                struct window_axis *window)
{
    if (value->count == 2 * axes) {
        window->before = value->ints[(ptrdiff_t)2 * axis];
        window->after = value->ints[2 * axis + 1];
        return OPD_OK;
    }
    if (per_axis(value, "paddings", axes, axis, &window->before) != OPD_OK)
        return invalid("paddings has %d values, but %d spatial axes take 1, %d or %d", value->count,
                       axes, axes, 2 * axes);
    window->after = window->before;
    return OPD_OK;
}

static void pad_to_same(struct window_axis *window, int64_t in, int64_t span, bool extra_before)
{
    const int64_t out = (in + window->stride - 1) / window->stride;
    const int64_t needed = (out - 1) * window->stride + span - in, total = needed > 0 ? needed : 0;
    window->before = (total + extra_before) / 2;
    window->after = total - window->before;
}

opd_status window_resolve(const opd_value *const *attrs, int axes, int axis, int64_t in,
                          int64_t kernel, struct window_axis *window)
{
    static const char *const names[] = {"depth", "height", "width"};
    const char *name = names[OPD_AXES - axes + axis];
    TRY(per_axis(attrs[STRIDES], "strides", axes, axis, &window->stride));
    TRY(per_axis(attrs[DILATIONS], "dilations", axes, axis, &window->dilation));
    TRY(read_paddings(attrs[PADDINGS], axes, axis, window));
    if (kernel - 1 > MAX_ELEMENTS / window->dilation)
        return invalid("the dilated filter's %s is past the limit of 2^48", name);
    const int64_t span = window->dilation * (kernel - 1) + 1;

    const int64_t mode = attrs[AUTO_PAD]->ints[0];
    if (mode != PAD_EXPLICIT && (window->before || window->after))
        return invalid("auto_pad=%s and paddings are both set; give one of them", pad_modes[mode]);
    if (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER)
        pad_to_same(window, in, span, mode == PAD_SAME_LOWER);

    const int64_t padded = in + window->before + window->after;
    if (span > padded)
        return invalid(
            "filter %s %" PRId64 " at dilation %" PRId64 " spans %" PRId64 ", but input %s %" PRId64
            " with padding %" PRId64 " and %" PRId64 " is only %" PRId64,
            name, kernel, window->dilation, span, name, in, window->before, window->after, padded);
    window->out = (padded - span) / window->stride + 1;
    return OPD_OK;
}
