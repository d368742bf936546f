/* Tensor descriptors: validation, strides, comparison and names. */
#ifndef CORE_DESC_H
#define CORE_DESC_H

#include "../util/arena.h"
#include "../util/label.h"

/* Bounds a tensor's elements and its strides' reach, far enough below 2^63 that sums of sizes
 * and products with an element's width cannot overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 48)

size_t dtype_bytes(opd_dtype dtype);
bool dtype_is_float(opd_dtype dtype);
bool dtype_is_int8(opd_dtype dtype);

/* That a caller's struct has all the members of the first release. */
opd_status desc_check_size(const opd_desc *theirs);
/* Checks a caller's descriptor and copies it in canonical form, where equal descriptors have
 * equal bytes. Only an output may leave its type or shape to be inferred. */
opd_status desc_import(opd_desc *desc, const opd_desc *theirs, bool is_output);
/* That no size is negative or past the limit. */
opd_status desc_check_shape(const opd_desc *desc);
void desc_drop_quantization(opd_desc *desc);
/* Points the descriptor at copies of its scales and zero points. */
opd_status desc_keep_quantization(opd_desc *desc, struct arena *arena);

/* Changes the layout, and fills in the strides if it is a compact one. */
void desc_set_layout(opd_desc *desc, opd_layout layout);
/* The same tensor, compact, in host memory. */
opd_desc desc_on_host(const opd_desc *desc, opd_layout layout);
/* Axis i of the result is axis order[i] of `desc`. The memory stays as it is. */
void desc_permute(opd_desc *desc, const int *order);
/* Names a view's layout OPD_ROW_MAJOR or OPD_NHWC if it is in fact one of them. */
void desc_recognize_layout(opd_desc *desc);

/* The product of the sizes of the axes from `begin` up to `end`. */
int64_t desc_span(const opd_desc *desc, int begin, int end);
/* Whether `strides` say where its elements are. */
bool desc_has_strides(const opd_desc *desc);

/* The bytes that a tensor touches, relative to its pointer. */
struct extent {
    ptrdiff_t low, high;
};

struct extent desc_extent(const opd_desc *desc);

bool desc_same_shape(const opd_desc *a, const opd_desc *b);
bool desc_same_quantization(const opd_desc *a, const opd_desc *b);
/* Whether memory in the type and layout of `a` is also in those of `b`. Ignores the place. */
bool desc_same_storage(const opd_desc *a, const opd_desc *b);
/* Whether it takes a step to get from one to the other. OPD_ANY is whatever is wanted. */
bool desc_needs_conversion(const opd_desc *given, const opd_desc *wanted);

struct label shape_label(const opd_desc *desc);  /* 1x64x56x56 */
struct label layout_label(const opd_desc *desc); /* NHWC; strides 9,0,1; image on gpu */

#endif
