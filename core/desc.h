/* What the library does with tensor descriptors beyond <opdock/desc.h>: validation and names. */
#pragma once

#include "../util/arena.h"
#include "../util/label.h"

/* Fails if a caller's descriptor is too small to have the required members. */
opd_status desc_check_size(const opd_desc *theirs);
/* Checks a caller's descriptor and copies it in canonical form, where equal descriptors have
 * equal bytes. Only an output may leave its type or shape to be inferred. */
opd_status desc_import(opd_desc *desc, const opd_desc *theirs, bool is_output);
/* Points the descriptor at copies of its scales and zero points. */
opd_status desc_keep_quantization(opd_desc *desc, struct arena *arena);
/* Names a view's layout OPD_ROW_MAJOR or OPD_NHWC if it is in fact one of them. */
void desc_recognize_layout(opd_desc *desc);

/* The bytes that a tensor touches, relative to its pointer. */
struct extent {
    ptrdiff_t low, high;
};

struct extent desc_extent(const opd_desc *desc);

/* Whether it takes a step to get from one to the other. OPD_ANY is any layout that is wanted. */
bool desc_needs_conversion(const opd_desc *given, const opd_desc *wanted);
/* If its layout is OPD_ANY, gives `open` the one that is nearest to `wanted`. It keeps its type. */
void desc_settle(opd_desc *open, const opd_desc *wanted);
/* A copy of the tensor in f32, with no gaps and as nearly as may be in the same order. */
opd_desc desc_widened(const opd_desc *desc);

struct label layout_label(const opd_desc *desc); /* NHWC; strides 9,0,1; image on gpu */
