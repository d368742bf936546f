/* The attributes of a sliding window, and the output size that follows from them. */
#pragma once

#include <opdock/plugin.h>

extern const char *const pad_modes[];

/* The four attributes of an operator with a window. The arguments give the strides their default.
 */
#define WINDOW_ATTRS(...)                                                               \
    OPD_ATTR("strides", OPD_ATTR_INTS, .min = 1, .max = INT32_MAX, __VA_ARGS__),        \
        OPD_ATTR("dilations", OPD_ATTR_INTS, .preset = "1", .min = 1, .max = INT32_MAX, \
                 .help = "one for each axis, or one for all"),                          \
        OPD_ATTR("paddings", OPD_ATTR_INTS, .preset = "0", .max = INT32_MAX,            \
                 .help = "one for all axes, one for each, or before and after each "    \
                         "(top,bottom,left,right)"),                                    \
        OPD_ATTR("auto_pad", OPD_ATTR_CHOICE, .preset = "none", .choices = pad_modes,   \
                 .help = "works out the paddings")

struct window_axis {
    int64_t in, kernel;
    int64_t stride; /* Starts as the default. */
    bool rounds_up;
    int64_t dilation, before, after, out;
};

/* The depth of a 2-D problem. */
extern const struct window_axis unit_axis;

/* Both fill in spatial axis `axis` of `axes`. Any whole strides in a transposed window's output
 * padding are taken off its `after`, so that the same window in reverse is a plain convolution's.
 */
opd_status window_resolve(const opd_value *const *attrs, int axes, int axis,
                          struct window_axis *window);
opd_status window_resolve_transposed(const opd_value *const *attrs, const opd_value *output_padding,
                                     int axes, int axis, struct window_axis *window);

/* Reads an attribute that has a value for each axis, or one for all. With none, `*result` stays.
 */
opd_status window_value(const opd_value *value, const char *name, int axes, int axis,
                        int64_t *result);

/* Copies the window_axis `w` into axis `a` of a convolution's or a pool's parameters. */
#define WINDOW_STORE(p, a, w)                                                           \
    ((p)->in[a] = (w).in, (p)->out[a] = (w).out, (p)->kernel[a] = (w).kernel,           \
     (p)->stride[a] = (w).stride, (p)->dilation[a] = (w).kernel > 1 ? (w).dilation : 1, \
     (p)->pad_before[a] = (w).before, (p)->pad_after[a] = (w).after)

uint64_t window_features(int64_t stride, int64_t dilation, int64_t before, int64_t after);
const char *window_feature_name(int bit);
