/* The attributes of a sliding window, and the output size that follows from them. */
#ifndef CORE_OPS_WINDOW_H
#define CORE_OPS_WINDOW_H

#include <opdock/plugin.h>

/* An operator with a window lists these four attributes together, in this order. */
extern const opd_attr strides_attr, dilations_attr, paddings_attr, auto_pad_attr;

struct window_axis {
    int64_t stride, dilation, before, after, out;
};

/* Resolves spatial axis `axis` of `axes`, where a window of `kernel` taps slides over `in`. */
opd_status window_resolve(const opd_value *const *attrs, int axes, int axis, int64_t in,
                          int64_t kernel, struct window_axis *window);

#endif
