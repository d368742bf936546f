#include "desc.h"

#include "../util/abi.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    size_t bytes;
} dtypes[] = {
    [OPD_F32] = {"f32", 4},   [OPD_F64] = {"f64", 8}, [OPD_F16] = {"f16", 2},
    [OPD_BF16] = {"bf16", 2}, [OPD_S32] = {"s32", 4}, [OPD_S64] = {"s64", 8},
    [OPD_S8] = {"s8", 1},     [OPD_U8] = {"u8", 1},   [OPD_BOOL] = {"bool", 1},
};

const char *opd_dtype_name(opd_dtype dtype)
{
    return (size_t)dtype < sizeof dtypes / sizeof *dtypes ? dtypes[dtype].name : NULL;
}

size_t dtype_bytes(opd_dtype dtype)
{
    return dtypes[dtype].bytes;
}

bool dtype_is_float(opd_dtype dtype)
{
    return dtype == OPD_F32 || dtype == OPD_F64 || dtype == OPD_F16 || dtype == OPD_BF16;
}

bool dtype_is_int8(opd_dtype dtype)
{
    return dtype == OPD_U8 || dtype == OPD_S8;
}

opd_status desc_check_shape(const opd_desc *desc)
{
    int64_t elements = 1, reach = 0;
    for (int i = 0; i < desc->rank; i++) {
        const int64_t dim = desc->dims[i], stride = desc->strides[i];
        if (dim < 0)
            return invalid("shape %s has a negative size", shape_label(desc).text);
        if (__builtin_mul_overflow(elements, dim ? dim : 1, &elements) || elements > MAX_ELEMENTS)
            return invalid("shape %s is past the limit of 2^48 elements", shape_label(desc).text);
        if (desc->layout != OPD_STRIDED || dim <= 1)
            continue;
        if (stride == INT64_MIN || llabs(stride) > (MAX_ELEMENTS - reach) / (dim - 1))
            return invalid("%s reach past the limit of 2^48 elements", layout_label(desc).text);
        reach += llabs(stride) * (dim - 1);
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
                       shape_label(desc).text);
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
    TRY(desc_check_shape(desc));
    TRY(check_quantization(desc));
    for (int i = 0; i < OPD_MAX_RANK; i++) {
        if (i >= desc->rank)
            desc->dims[i] = 0;
        if (desc->dims[i] <= 1)
            desc->strides[i] = 0;
    }
    if (desc->quant_count <= 1)
        desc->quant_axis = 0;
    desc_set_layout(desc, desc->layout);
    return OPD_OK;
}

void desc_drop_quantization(opd_desc *desc)
{
    desc->quant_count = desc->quant_axis = 0;
    desc->scales = NULL;
    desc->zero_points = NULL;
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

void desc_set_layout(opd_desc *desc, opd_layout layout)
{
    desc->layout = layout;
    if (layout != OPD_PRIVATE)
        desc->format = NULL;
    if (layout == OPD_STRIDED)
        return;
    memset(desc->strides, 0, sizeof desc->strides);
    if (!desc_has_strides(desc))
        return;
    const bool channels_last = layout == OPD_NHWC && desc->rank > 2;
    int64_t stride = channels_last ? desc->dims[1] : 1;
    for (int i = desc->rank - 1; i >= 0; i--) {
        if (channels_last && i == 1) {
            desc->strides[i] = 1;
        } else {
            desc->strides[i] = stride;
            stride *= desc->dims[i];
        }
    }
}

opd_desc desc_on_host(const opd_desc *desc, opd_layout layout)
{
    opd_desc result = *desc;
    result.place = NULL;
    desc_set_layout(&result, layout);
    return result;
}

void desc_permute(opd_desc *desc, const int *order)
{
    const opd_desc old = *desc;
    for (int i = 0; i < old.rank; i++) {
        desc->dims[i] = old.dims[order[i]];
        desc->strides[i] = old.strides[order[i]];
        if (old.quant_count > 1 && order[i] == old.quant_axis)
            desc->quant_axis = i;
    }
    if (desc_has_strides(desc))
        desc->layout = OPD_STRIDED;
}

void desc_recognize_layout(opd_desc *desc)
{
    const opd_layout compact[] = {OPD_ROW_MAJOR, OPD_NHWC};
    for (int i = 0; i < 2 && desc->layout == OPD_STRIDED; i++) {
        const opd_desc candidate = desc_on_host(desc, compact[i]);
        if (desc_same_storage(desc, &candidate))
            desc_set_layout(desc, compact[i]);
    }
}

int64_t desc_span(const opd_desc *desc, int begin, int end)
{
    int64_t elements = 1;
    for (int i = begin; i < end; i++)
        elements *= desc->dims[i];
    return elements;
}

bool desc_has_strides(const opd_desc *desc)
{
    return desc->layout != OPD_PRIVATE && desc->layout != OPD_ANY;
}

struct extent desc_extent(const opd_desc *desc)
{
    const ptrdiff_t width = (ptrdiff_t)dtype_bytes(desc->dtype);
    if (opd_element_count(desc) == 0)
        return (struct extent){0, 0};
    if (desc->layout == OPD_PRIVATE)
        return (struct extent){0, (ptrdiff_t)desc->format->bytes(desc)};
    struct extent extent = {0, width};
    for (int i = 0; i < desc->rank; i++) {
        const ptrdiff_t reach = (desc->dims[i] - 1) * desc->strides[i] * width;
        *(reach < 0 ? &extent.low : &extent.high) += reach;
    }
    return extent;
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

bool desc_same_shape(const opd_desc *a, const opd_desc *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

bool desc_same_quantization(const opd_desc *a, const opd_desc *b)
{
    if (a->quant_count != b->quant_count || a->quant_axis != b->quant_axis)
        return false;
    for (int64_t i = 0; i < a->quant_count; i++)
        if ((a->scales ? a->scales[i] : 1) != (b->scales ? b->scales[i] : 1) ||
            (a->zero_points ? a->zero_points[i] : 0) != (b->zero_points ? b->zero_points[i] : 0))
            return false;
    return true;
}

bool desc_same_storage(const opd_desc *a, const opd_desc *b)
{
    if (a->dtype != b->dtype || a->format != b->format || !desc_same_shape(a, b))
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] > 1 && a->strides[i] != b->strides[i])
            return false;
    return true;
}

bool desc_needs_conversion(const opd_desc *given, const opd_desc *wanted)
{
    return given->layout != OPD_ANY &&
           (given->place != wanted->place || !desc_same_storage(given, wanted));
}

static struct label join(const int64_t *values, int count, const char *separator)
{
    struct label result = {""};
    for (int i = 0; i < count; i++)
        append(result.text, sizeof result.text, "%s%" PRId64, i ? separator : "", values[i]);
    return result;
}

struct label shape_label(const opd_desc *desc)
{
    return desc->rank ? join(desc->dims, desc->rank, "x") : label("scalar");
}

struct label layout_label(const opd_desc *desc)
{
    struct label result = {"any"};
    if (desc->layout == OPD_ROW_MAJOR)
        result = label("%s", desc->rank == 4 ? "NCHW" : desc->rank == 5 ? "NCDHW" : "row-major");
    else if (desc->layout == OPD_NHWC)
        result = label("%s", desc->rank == 5 ? "NDHWC" : "NHWC");
    else if (desc->layout == OPD_STRIDED)
        result = label("strides %s", join(desc->strides, desc->rank, ",").text);
    else if (desc->layout == OPD_PRIVATE)
        result = label("%s", desc->format->name);
    if (desc->place)
        append(result.text, sizeof result.text, " on %s", desc->place->name);
    return result;
}
