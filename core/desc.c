#include "desc.h"

#include "../util/abi.h"
#include "../util/strides.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

const char *opd_dtype_name(opd_dtype dtype)
{
    return opd_traits(dtype)->name;
}

static opd_status check_shape(const opd_desc *desc)
{
    for (int i = 0; i < desc->rank; i++)
        if (desc->dims[i] < 0)
            return invalid("shape %s has a negative size", opd_shape_text(desc).text);
    if (!opd_shape_fits(desc))
        return invalid("shape %s is past the limit of 2^48 elements", opd_shape_text(desc).text);
    int64_t reach = 0;
    for (int i = 0; desc->layout == OPD_STRIDED && i < desc->rank; i++) {
        const int64_t steps = desc->dims[i] - 1, stride = desc->strides[i];
        if (steps <= 0)
            continue;
        if (stride == INT64_MIN || llabs(stride) > (OPD_MAX_ELEMENTS - reach) / steps)
            return invalid("%s reach past the limit of 2^48 elements", layout_label(desc).text);
        reach += llabs(stride) * steps;
    }
    return OPD_OK;
}

static opd_status check_quantization(const opd_desc *desc)
{
    const int64_t count = desc->quant_count;
    const int axis = desc->quant_axis;
    if (count < 0 || (count == 0 && (desc->scales || desc->zero_points)))
        return invalid("quant_count is %" PRId64 "; it counts the scales and zero points", count);
    if (count > 1 && (axis < 0 || axis >= desc->rank || desc->dims[axis] != count))
        return invalid("%" PRId64 " scales do not fit axis %d of shape %s", count, axis,
                       opd_shape_text(desc).text);
    for (int64_t i = 0; desc->scales && i < count; i++)
        if (!(desc->scales[i] > 0) || isinf(desc->scales[i]))
            return invalid("scale %" PRId64 " is %g, but must be positive and finite", i,
                           desc->scales[i]);
    return OPD_OK;
}

static opd_status check_header(const opd_desc *desc, bool is_output)
{
    if (!opd_dtype_name(desc->dtype) && !(is_output && desc->dtype == OPD_INFER_DTYPE))
        return invalid("dtype %d is not a data type", (int)desc->dtype);
    if ((unsigned)desc->layout > OPD_ANY)
        return invalid("layout %d is not a layout", (int)desc->layout);
    if ((desc->layout == OPD_PRIVATE) != (desc->format != NULL))
        return invalid("the layout OPD_PRIVATE and a format go together");
    const bool infers = is_output && desc->rank == OPD_INFER_RANK;
    if (!infers && (desc->rank < 0 || desc->rank > OPD_MAX_RANK))
        return invalid("rank %d is not between 0 and %d", desc->rank, OPD_MAX_RANK);
    if (infers && desc->layout == OPD_STRIDED)
        return invalid("a strided output needs its shape");
    return OPD_OK;
}

opd_status desc_check_size(const opd_desc *theirs)
{
    if (theirs->size < offsetof(opd_desc, zero_points) + sizeof(void *))
        return invalid("the descriptor's size is %zu; set it to sizeof(opd_desc)", theirs->size);
    return OPD_OK;
}

opd_status desc_import(opd_desc *desc, const opd_desc *theirs, bool is_output)
{
    if (!theirs)
        return invalid("the descriptor is NULL");
    TRY(desc_check_size(theirs));
    copy_sized(desc, sizeof *desc, theirs);
    TRY(check_header(desc, is_output));
    TRY(check_shape(desc));
    TRY(check_quantization(desc));
    for (int i = 0; i < OPD_MAX_RANK; i++) {
        if (i >= desc->rank)
            desc->dims[i] = 0;
        if (desc->dims[i] <= 1)
            desc->strides[i] = 0;
    }
    if (desc->quant_count <= 1)
        desc->quant_axis = 0;
    opd_set_layout(desc, desc->layout);
    return OPD_OK;
}

opd_status desc_keep_quantization(opd_desc *desc, struct arena *arena)
{
    const size_t count = (size_t)desc->quant_count;
    if (desc->scales)
        desc->scales = arena_copy(arena, desc->scales, count * sizeof *desc->scales);
    if (desc->zero_points)
        desc->zero_points = arena_copy(arena, desc->zero_points, count * sizeof *desc->zero_points);
    return arena->failed ? OPD_OUT_OF_MEMORY : OPD_OK;
}

void desc_recognize_layout(opd_desc *desc)
{
    const opd_layout compact[] = {OPD_ROW_MAJOR, OPD_NHWC};
    for (int i = 0; i < 2 && desc->layout == OPD_STRIDED; i++) {
        const opd_desc candidate = opd_on_host(desc, compact[i]);
        if (opd_same_storage(desc, &candidate))
            opd_set_layout(desc, compact[i]);
    }
}

struct extent desc_extent(const opd_desc *desc)
{
    if (opd_element_count(desc) == 0)
        return (struct extent){0, 0};
    if (desc->layout == OPD_PRIVATE)
        return (struct extent){0, (ptrdiff_t)desc->format->bytes(desc)};
    int64_t before = 0, from = 1;
    for (int i = 0; i < desc->rank; i++)
        *(desc->strides[i] < 0 ? &before : &from) += (desc->dims[i] - 1) * llabs(desc->strides[i]);
    return (struct extent){-opd_bytes_for(desc->dtype, before), opd_bytes_for(desc->dtype, from)};
}

opd_status opd_desc_bytes(const opd_desc *desc, size_t *bytes)
{
    opd_desc checked;
    if (!bytes)
        return invalid("opd_desc_bytes: bytes is NULL");
    TRY(desc_import(&checked, desc, false));
    if (checked.layout == OPD_ANY)
        return invalid("the layout OPD_ANY has no size; ask the plan which layout it chose");
    const struct extent extent = desc_extent(&checked);
    *bytes = (size_t)(extent.high - extent.low);
    return OPD_OK;
}

bool desc_needs_conversion(const opd_desc *given, const opd_desc *wanted)
{
    if (given->layout == OPD_ANY)
        return given->dtype != wanted->dtype;
    return given->place != wanted->place || !opd_same_storage(given, wanted);
}

void desc_settle(opd_desc *open, const opd_desc *wanted)
{
    const opd_dtype dtype = open->dtype;
    if (open->layout != OPD_ANY)
        return;
    *open = dtype == wanted->dtype
                ? *wanted
                : opd_on_host(wanted, wanted->layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR);
    open->dtype = dtype;
}

opd_desc desc_widened(const opd_desc *desc)
{
    opd_desc wide = *desc;
    const struct extent extent = desc_extent(desc);
    const bool is_dense = desc->layout == OPD_STRIDED && !may_overlap_itself(desc) && !extent.low &&
                          extent.high == opd_bytes_for(desc->dtype, opd_element_count(desc));
    if (desc->layout == OPD_PRIVATE || (desc->layout == OPD_STRIDED && !is_dense))
        opd_set_layout(&wide, desc->rank > 2 && desc->strides[1] == 1 ? OPD_NHWC : OPD_ROW_MAJOR);
    wide.dtype = OPD_F32;
    return wide;
}

static struct label strides_label(const opd_desc *desc)
{
    struct label result = {"strides "};
    for (int i = 0; i < desc->rank; i++)
        append(result.text, sizeof result.text, "%s%" PRId64, i ? "," : "", desc->strides[i]);
    return result;
}

struct label layout_label(const opd_desc *desc)
{
    struct label result = {"any"};
    if (desc->layout == OPD_ROW_MAJOR)
        result = label("%s", desc->rank == 4 ? "NCHW" : desc->rank == 5 ? "NCDHW" : "row-major");
    else if (desc->layout == OPD_NHWC)
        result = label("%s", desc->rank == 5 ? "NDHWC" : "NHWC");
    else if (desc->layout == OPD_STRIDED)
        result = strides_label(desc);
    else if (desc->layout == OPD_PRIVATE)
        result = label("%s", desc->format->name);
    if (desc->place)
        append(result.text, sizeof result.text, " on %s", desc->place->name);
    return result;
}
