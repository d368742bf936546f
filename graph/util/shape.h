/* Shapes, and views of memory that has strides. */
#ifndef GRAPH_UTIL_SHAPE_H
#define GRAPH_UTIL_SHAPE_H

#include "scope.h"

#define MOST_ELEMENTS (INT64_C(1) << 48)

struct text shape_text(const opd_desc *desc);

/* A row-major host descriptor. Refuses sizes that are negative or past the limits. */
opd_desc shape_of(opd_dtype dtype, int64_t rank, const int64_t *dims);
/* The same tensor in host memory, OPD_ROW_MAJOR or OPD_NHWC, with its strides. */
opd_desc shape_compact(const opd_desc *desc, opd_layout layout);
/* The product of the sizes of the axes from `begin` up to `end`. */
int64_t shape_span(const opd_desc *desc, int begin, int end);
size_t shape_bytes(const opd_desc *desc);
int64_t element_bytes(opd_dtype dtype);
bool same_shape(const opd_desc *a, const opd_desc *b);

bool has_host_strides(const opd_desc *desc);
/* Of two that have. */
bool same_storage(const opd_desc *a, const opd_desc *b);
bool is_channels_last(const opd_desc *desc);
/* The offset in elements of the one that is number `index` in row-major order. */
int64_t element_offset(const opd_desc *desc, int64_t index);

/* Copies its elements to `to`, in row-major order. For small tensors. */
void copy_elements(void *to, const opd_desc *desc, const void *from);

/* A transposition, slice or broadcast. Axis i of the result steps along `axis[i]` of the source. */
struct remap {
    int axis[OPD_MAX_RANK];
    int64_t step[OPD_MAX_RANK];  /* 0 broadcasts. */
    int64_t start[OPD_MAX_RANK]; /* By the source's axis. */
};

struct remap remap_identity(void);
/* These give `view`, which has its shape, strides into the memory of `source`. The first returns
 * its offset in bytes, and the second false if no strides would do. */
ptrdiff_t view_remap(opd_desc *view, const opd_desc *source, const struct remap *remap);
bool view_reshape(opd_desc *view, const opd_desc *source);

#endif
