/* Descriptors, and views of memory that has strides. */
#pragma once

#include "scope.h"

/* As opd_shape_text, but fit for a sentence, and with ? for a size that a model leaves open. */
opd_text desc_text(const opd_desc *desc);

/* A row-major host descriptor. Refuses sizes that are negative or past the limits. */
opd_desc desc_new(opd_dtype dtype, int64_t rank, const int64_t *dims);
/* The same tensor in host memory, OPD_ROW_MAJOR or OPD_NHWC, with its strides. */
opd_desc desc_compact(const opd_desc *desc, opd_layout layout);
size_t desc_bytes(const opd_desc *desc);

static inline int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value > high ? high : value < low ? low : value;
}

static inline bool is_unsigned(opd_dtype dtype)
{
    return opd_traits(dtype)->kind == OPD_KIND_UNSIGNED;
}

/* A float below 32 bits. A model's tensors of such a type are computed in f32. */
static inline bool is_half(opd_dtype dtype)
{
    return opd_is_float(dtype) && opd_traits(dtype)->bits < 32;
}

bool has_host_strides(const opd_desc *desc);
bool is_channels_last(const opd_desc *desc);
/* The offset in elements of the one that is number `index` in row-major order. */
int64_t element_offset(const opd_desc *desc, int64_t index);

/* Copies its elements to `to`, in row-major order. For small tensors. */
void copy_elements(void *to, const opd_desc *desc, const void *from);

/* A transposition, slice or broadcast. Axis i of the result steps along `axis[i]` of the source. */
struct remap {
    int axis[OPD_MAX_RANK];
    int64_t step[OPD_MAX_RANK]; /* 0 broadcasts. */
};

struct remap remap_identity(void);
/* These give `view`, which has its shape, strides into the memory of `source`. The first returns
 * its offset in bytes, from `starts` along the source's axes. The second returns false if no
 * strides would do. */
ptrdiff_t view_remap(opd_desc *view, const opd_desc *source, const struct remap *remap,
                     const int64_t *starts);
bool view_reshape(opd_desc *view, const opd_desc *source);
/* As view_remap, for the part of a concatenation that starts at `start` along `axis`. */
ptrdiff_t view_piece(opd_desc *piece, const opd_desc *whole, int axis, int64_t start);
