#include "window.h"

#include "checks.h"

#include <inttypes.h>

enum { STRIDES, DILATIONS, PADDINGS, AUTO_PAD };
enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER };
const char *const pad_modes[] = {"none", "valid", "same_upper", "same_lower", NULL};

const struct window_axis unit_axis = {.in = 1, .kernel = 1, .stride = 1, .dilation = 1, .out = 1};

opd_status window_value(const opd_value *value, const char *name, int axes, int axis,
                        int64_t *result)
{
    if (value->count > 1 && value->count != axes)
        return invalid("%s has %d values, but there are %d spatial axes", name, value->count, axes);
    if (value->count)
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
    if (window_value(value, "paddings", axes, axis, &window->before) != OPD_OK)
        return invalid("paddings has %d values, but %d spatial axes take 1, %d or %d", value->count,
                       axes, axes, 2 * axes);
    window->after = window->before;
    return OPD_OK;
}

static const char *axis_name(int axes, int axis)
{
    static const char *const names[] = {"depth", "height", "width"};
    return names[OPD_AXES - axes + axis];
}

static opd_status read_attrs(const opd_value *const *attrs, int axes, int axis,
                             struct window_axis *window)
{
    TRY(window_value(attrs[STRIDES], "strides", axes, axis, &window->stride));
    TRY(window_value(attrs[DILATIONS], "dilations", axes, axis, &window->dilation));
    TRY(read_paddings(attrs[PADDINGS], axes, axis, window));
    if (window->kernel - 1 > OPD_MAX_ELEMENTS / window->dilation)
        return invalid("the dilated filter's %s is past the limit of 2^48", axis_name(axes, axis));
    const int64_t mode = attrs[AUTO_PAD]->ints[0];
    if (mode != PAD_EXPLICIT && (window->before || window->after))
        return invalid("auto_pad=%s and paddings are both set; give one of them", pad_modes[mode]);
    return OPD_OK;
}

static int64_t span_of(const struct window_axis *window)
{
    return window->dilation * (window->kernel - 1) + 1;
}

/* Splits the `needed` padding between the two ends, and returns true, if auto_pad asks for that. */
static bool pad_to_same(const opd_value *const *attrs, struct window_axis *window, int64_t needed)
{
    const int64_t mode = attrs[AUTO_PAD]->ints[0], total = needed > 0 ? needed : 0;
    if (mode != PAD_SAME_UPPER && mode != PAD_SAME_LOWER)
        return false;
    window->before = (total + (mode == PAD_SAME_LOWER)) / 2;
    window->after = total - window->before;
    return true;
}

opd_status window_resolve(const opd_value *const *attrs, int axes, int axis,
                          struct window_axis *window)
{
    TRY(read_attrs(attrs, axes, axis, window));
    const int64_t in = window->in, stride = window->stride, span = span_of(window);
    pad_to_same(attrs, window, (in - 1) / stride * stride + span - in);
    const int64_t padded = in + window->before + window->after;
    const int64_t overhang = window->rounds_up ? stride - 1 : 0;
    const char *name = axis_name(axes, axis);
    if (span > padded + overhang)
        return invalid("filter %s %" PRId64 " at dilation %" PRId64 " spans %" PRId64
                       ", but input %s %" PRId64 " with padding %" PRId64 " and %" PRId64
                       " is only %" PRId64,
                       name, window->kernel, window->dilation, span, name, in, window->before,
                       window->after, padded);
    window->out = (padded + overhang - span) / stride + 1;
    if (window->rounds_up && (window->out - 1) * stride >= in + window->before)
        window->out--;
    return OPD_OK;
}

opd_status window_resolve_transposed(const opd_value *const *attrs, const opd_value *output_padding,
                                     int axes, int axis, struct window_axis *window)
{
    const char *name = axis_name(axes, axis);
    int64_t extra = 0;
    TRY(read_attrs(attrs, axes, axis, window));
    TRY(window_value(output_padding, "output_padding", axes, axis, &extra));
    const int64_t in = window->in, stride = window->stride;
    if (extra >= stride && extra >= window->dilation)
        return invalid("output_padding %" PRId64 " must be less than the stride %" PRId64
                       " or the dilation %" PRId64,
                       extra, stride, window->dilation);
    if (in > OPD_MAX_ELEMENTS / stride)
        return invalid("the output's %s is past the limit of 2^48", name);

    const int64_t reach = (in - 1) * stride + span_of(window) + extra;
    const bool same = pad_to_same(attrs, window, reach - in * stride);
    window->out = same ? in * stride : reach - window->before - window->after;
    if (window->out < 1)
        return invalid("padding %" PRId64 " and %" PRId64
                       " leaves nothing of the output's %s %" PRId64,
                       window->before, window->after, name, reach);
    window->after -= extra - extra % stride;
    return OPD_OK;
}

uint64_t window_features(int64_t stride, int64_t dilation, int64_t before, int64_t after)
{
    return (stride > 1 ? OPD_FEATURE_STRIDES : 0) | (dilation > 1 ? OPD_FEATURE_DILATIONS : 0) |
           (before || after ? OPD_FEATURE_PADDING : 0) |
           (before != after ? OPD_FEATURE_ASYMMETRIC_PADDING : 0);
}

const char *window_feature_name(int bit)
{
    static const char *const names[] = {NULL,        NULL,      "strides",
                                        "dilations", "padding", "asymmetric padding"};
    return (size_t)bit < sizeof names / sizeof *names ? names[bit] : NULL;
}
