/* `data_format` and `filter_format`: between the caller's order of axes and the logical one. */
#pragma once

#include <opdock/plugin.h>

/* Each is a list of one attribute, as attrs_import takes them. */
extern const opd_attr *const data_format_attr[];
extern const opd_attr *const filter_format_attr[];

enum axis_order { AXES_LOGICAL, AXES_NHWC, AXES_HWIO, AXES_HWCM };

struct axes {
    enum axis_order image, filter;
    int64_t channels; /* The first input's, which HWCM splits an axis by. */
};

/* Either value may be NULL. */
struct axes axes_read(const opd_value *data_format, const opd_value *filter_format);

/* The order in which a tensor of this layout lists its axes, in a slot with these flags. */
enum axis_order axes_order(const struct axes *axes, uint32_t slot_flags, opd_layout layout);

/* These reorder the descriptor's axes. The memory that it describes stays as it is. */
opd_status axes_to_logical(opd_desc *desc, enum axis_order order, int64_t channels);
void axes_from_logical(opd_desc *desc, enum axis_order order, int64_t channels);
