#include "desc.h"

#include <inttypes.h>
#include <string.h>

opd_text desc_text(const opd_desc *desc)
{
    opd_text shape = {"a scalar"};
    for (int i = 0, length = 0; i < desc->rank; i++)
        length += snprintf(shape.text + length, sizeof shape.text - (size_t)length,
                           desc->dims[i] == -1 ? "%s?" : "%s%" PRId64, i ? "x" : "", desc->dims[i]);
    return shape;
}

opd_desc desc_new(opd_dtype dtype, int64_t rank, const int64_t *dims)
{
    if (rank > OPD_MAX_RANK)
        decline("a tensor has %" PRId64 " axes, and the limit is %d", rank, OPD_MAX_RANK);
    opd_desc desc = {.size = sizeof desc, .dtype = dtype, .rank = (int)rank};
    for (int i = 0; i < rank; i++)
        if ((desc.dims[i] = dims[i]) < 0)
            refuse("a tensor has the size %" PRId64 " along axis %d", dims[i], i);
    if (!opd_shape_fits(&desc))
        refuse("the shape %s is past the limit of 2^48 elements", desc_text(&desc).text);
    opd_set_layout(&desc, OPD_ROW_MAJOR);
    return desc;
}

opd_desc desc_compact(const opd_desc *desc, opd_layout layout)
{
    opd_desc compact = {.size = sizeof compact, .dtype = desc->dtype, .rank = desc->rank};
    memcpy(compact.dims, desc->dims, (size_t)desc->rank * sizeof *desc->dims);
    opd_set_layout(&compact, desc->rank > 2 ? layout : OPD_ROW_MAJOR);
    return compact;
}

size_t desc_bytes(const opd_desc *desc)
{
    size_t bytes = 0;
    must(opd_desc_bytes(desc, &bytes));
    return bytes;
}

bool has_host_strides(const opd_desc *desc)
{
    return !desc->place && opd_has_strides(desc);
}

bool is_channels_last(const opd_desc *desc)
{
    return desc->rank > 2 && has_host_strides(desc) &&
           (desc->layout == OPD_NHWC || (desc->dims[1] > 1 && desc->strides[1] == 1));
}

int64_t element_offset(const opd_desc *desc, int64_t index)
{
    int64_t offset = 0;
    for (int i = desc->rank - 1; i >= 0; index /= desc->dims[i--])
        offset += index % desc->dims[i] * desc->strides[i];
    return offset;
}

struct remap remap_identity(void)
{
    struct remap remap = {0};
    for (int i = 0; i < OPD_MAX_RANK; i++) {
        remap.axis[i] = i;
        remap.step[i] = 1;
    }
    return remap;
}

/* Whether the strides are those of OPD_ROW_MAJOR, or with `fastest` at 1 those of OPD_NHWC. */
static bool is_compact(const opd_desc *view, int fastest)
{
    bool is = view->dims[fastest] == 1 || view->strides[fastest] == 1;
    int64_t stride = view->dims[fastest];
    for (int i = view->rank - 1; is && i >= 0; i--)
        if (i != fastest) {
            is = view->dims[i] == 1 || view->strides[i] == stride;
            stride *= view->dims[i];
        }
    return is;
}

/* Kernels know the compact layouts by name. */
static void name_layout(opd_desc *view)
{
    const bool is_rows =
        !view->rank || !opd_element_count(view) || is_compact(view, view->rank - 1);
    opd_set_layout(view, is_rows                                 ? OPD_ROW_MAJOR
                         : view->rank > 2 && is_compact(view, 1) ? OPD_NHWC
                                                                 : OPD_STRIDED);
}

ptrdiff_t view_remap(opd_desc *view, const opd_desc *source, const struct remap *remap,
                     const int64_t *starts)
{
    const bool is_empty = !opd_element_count(view);
    int64_t offset = 0;
    for (int i = 0; i < view->rank; i++)
        view->strides[i] = view->dims[i] > 1 ? remap->step[i] * source->strides[remap->axis[i]] : 0;
    for (int i = 0; i < source->rank && !is_empty; i++)
        offset += starts[i] * source->strides[i];
    name_layout(view);
    return offset * opd_element_bytes(source->dtype);
}

ptrdiff_t view_piece(opd_desc *piece, const opd_desc *whole, int axis, int64_t start)
{
    const struct remap remap = remap_identity();
    int64_t starts[OPD_MAX_RANK] = {0};
    starts[axis] = start;
    *piece = desc_compact(piece, OPD_ROW_MAJOR);
    return view_remap(piece, whole, &remap, starts);
}

/* From the last axis up, each of the view's takes its elements from a run of the source's axes
 * that one stride walks through. */
bool view_reshape(opd_desc *view, const opd_desc *source)
{
    int64_t stride = 0, left = 1; /* Of the present run. */
    const bool is_empty = !opd_element_count(view);
    for (int i = view->rank - 1, from = source->rank - 1; i >= 0 && !is_empty; i--) {
        for (; left % view->dims[i] != 0; left *= source->dims[from--]) {
            if (left == 1)
                stride = source->strides[from];
            else if (source->dims[from] > 1 && source->strides[from] != stride * left)
                return false;
        }
        view->strides[i] = stride;
        stride *= view->dims[i];
        left /= view->dims[i];
    }
    name_layout(view);
    return true;
}

void copy_elements(void *to, const opd_desc *desc, const void *from)
{
    const int64_t width = opd_element_bytes(desc->dtype);
    for (int64_t i = 0, count = opd_element_count(desc); i < count; i++)
        memcpy((char *)to + i * width, (const char *)from + element_offset(desc, i) * width,
               (size_t)width);
}
