/* Operators that index. All become `gather` or `scatter` along one axis of a flattened tensor. */
#include "../../importer.h"

#include <math.h>
#include <string.h>

static struct value *gather_slices(struct site *s)
{
    return gather(s->g, s->in[0], s->in[1], axis_in(int_attr(s, "axis", 0), s->in[0]->shape.rank));
}

/* Indices along an axis of that size, times a stride. Looking them up in a table also checks them,
 * and counts negative ones from the end. For an axis that is long or open, the lookup is in a view
 * of one zero, and only checks. */
static struct value *scaled_indices(struct graph *g, struct value *indices, struct size size,
                                    struct size stride)
{
    enum { SHORT_AXIS = 4096 };
    if (is_fixed(size) && pinned(size) <= SHORT_AXIS)
        return gather(g, steps_of(g, size, stride), indices, 0);
    struct value *zeros = gather(g, filled(g, SHAPE(OPD_S64, size), 0), indices, 0);
    indices = cast(g, indices, OPD_S64);
    indices = where(g, compare_scalar(g, "less", indices, 0), with_size(g, "add", indices, size),
                    indices);
    return binary_with_bias(g, "mul", indices, scalar_of(g, OPD_S64, stride), zeros);
}

/* The number, in `x`, of the element that each of the indices picks. */
static struct value *element_numbers(const struct site *s, const struct shape *x,
                                     struct value *indices)
{
    struct graph *g = s->g;
    const int axis = axis_in(int_attr(s, "axis", 0), x->rank);
    need_rank(indices, x->rank, x->rank);
    struct value *others = constant_scalar(g, OPD_S64, 0);
    for (int i = 0; i < x->rank; i++) {
        const struct size size = indices->shape.dims[i];
        if (i != axis && is_less(x->dims[i], size))
            refuse("the indices are %s, which reaches past %s", shape_text(&indices->shape).text,
                   shape_text(x).text);
        if (i != axis && !is_surely(size, 1))
            others = binary(g, "add", others,
                            align_at(g, steps_of(g, size, span(x, i + 1, x->rank)), x->rank, i));
    }
    if (is_surely(element_count(x), x->dims[axis]))
        return indices;
    return binary(g, "add", scaled_indices(g, indices, x->dims[axis], span(x, axis + 1, x->rank)),
                  others);
}

/* Exporters spell a choice of whole slices as indices that are broadcast along every axis but the
 * first. Returns those of that one axis, or NULL if they are not so. */
static struct value *slice_indices(const struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    struct value *indices = s->in[1];
    const struct node *view = indices->producer;
    bool is = x->rank > 1 && indices->shape.rank == x->rank && view && view->kind == REMAP &&
              axis_in(int_attr(s, "axis", 0), x->rank) == 0;
    for (int i = 1; is && i < x->rank; i++)
        is = is_surely(indices->shape.dims[i], x->dims[i]) &&
             (!view->remap->step[i] || is_surely(x->dims[i], 1)) && is_less(0, x->dims[i]);
    for (int i = 1; is && i < x->rank; i++)
        indices = slice(s->g, indices, i, 0, 1, 1);
    return is ? flattened(s->g, indices) : NULL;
}

static struct value *gather_elements(struct site *s)
{
    struct value *slices = slice_indices(s);
    if (slices)
        return gather(s->g, s->in[0], slices, 0);

    return gather(s->g, flattened(s->g, s->in[0]), element_numbers(s, &s->in[0]->shape, s->in[1]),
                  0);
}

static const char *function_of(const struct site *s)
{
    const char *reduction = text_attr(s, "reduction", "none");
    return strcmp(reduction, "none") == 0 ? "replace" : reduction;
}

static struct value *scatter_elements(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    if (!is_equal_shape(&s->in[1]->shape, &s->in[2]->shape))
        refuse("the indices are %s, but the updates %s", shape_text(&s->in[1]->shape).text,
               shape_text(&s->in[2]->shape).text);
    struct value *slices = slice_indices(s);
    if (slices)
        return scatter(s->g, function_of(s), s->in[0], slices, s->in[2]);
    struct value *numbers = element_numbers(s, x, s->in[1]);
    return reshape_like(
        s->g, scatter(s->g, function_of(s), flattened(s->g, s->in[0]), numbers, s->in[2]), x);
}

/* Makes one axis of those that the batch and the coordinates cover, in `*x`, and returns the
 * indices along it. */
static struct value *slice_numbers(struct graph *g, struct value **x, struct value *indices,
                                   int64_t batch)
{
    const struct shape data = (*x)->shape;
    need_rank(indices, 1, OPD_MAX_RANK);
    const int last = indices->shape.rank - 1;
    const int64_t depth = pinned(indices->shape.dims[last]);
    bool suits = batch >= 0 && batch <= last && depth <= data.rank - batch;
    for (int i = 0; suits && i < batch; i++)
        suits = is_equal(data.dims[i], indices->shape.dims[i]);
    if (!suits)
        refuse("the indices are %s, which do not suit %s", shape_text(&indices->shape).text,
               shape_text(&data).text);
    const int end = (int)(batch + depth);
    struct size dims[OPD_MAX_RANK + 1] = {span(&data, 0, end)};
    memcpy(dims + 1, data.dims + end, (size_t)(data.rank - end) * sizeof *dims);
    *x = reshape(g, *x, 1 + data.rank - end, dims);
    if (end == 1 && depth == 1)
        return reshape(g, indices, last, indices->shape.dims);
    struct value *starts = steps_of(g, span(&data, 0, (int)batch), span(&data, (int)batch, end));
    struct value *numbers = align_at(g, reshape(g, starts, batch, data.dims), last, 0);
    for (int i = (int)batch; i < end; i++) {
        struct value *coordinate =
            reshape(g, slice(g, indices, last, i - batch, 1, 1), last, indices->shape.dims);
        numbers = binary(g, "add", numbers,
                         scaled_indices(g, coordinate, data.dims[i], span(&data, i + 1, end)));
    }
    const struct shape whole = shape_of(OPD_S64, last, indices->shape.dims);
    return expand(g, numbers, &whole);
}

static struct value *gather_nd(struct site *s)
{
    struct value *x = s->in[0],
                 *numbers = slice_numbers(s->g, &x, s->in[1], int_attr(s, "batch_dims", 0));
    return gather(s->g, x, numbers, 0);
}

static struct value *scatter_nd(struct site *s)
{
    struct value *x = s->in[0], *numbers = slice_numbers(s->g, &x, s->in[1], 0);
    return reshape_like(s->g, scatter(s->g, function_of(s), x, numbers, s->in[2]),
                        &s->in[0]->shape);
}

static struct size depth_of(const struct site *s)
{
    if (!opd_is_float(s->in[1]->shape.dtype) && is_less(0, size_of(s, 1, 0)))
        return size_of(s, 1, 0);
    const double depth = trunc(number_of(s, 1, 0));
    if (!(depth >= 1 && depth <= (double)OPD_MAX_ELEMENTS))
        refuse("its depth is %g", depth);
    return SIZE((int64_t)depth);
}

/* Each index writes one element of a tensor that is all `off`. One that is out of range writes
 * `off` again, at the nearer end. */
static struct value *one_hot(struct site *s)
{
    struct graph *g = s->g;
    const struct size depth = depth_of(s);
    const int rank = s->in[0]->shape.rank + 1, axis = axis_in(int_attr(s, "axis", -1), rank);

    struct shape result = with_axis(g, s->in[0], axis)->shape;
    result.dims[axis] = depth;
    result = shape_of(result.dtype, rank, result.dims);
    const struct size outer = span(&result, 0, axis), inner = span(&result, axis + 1, rank);
    struct value *values = RESHAPE_TO(g, s->in[2], 2), *off = slice(g, values, 0, 0, 1, 1),
                 *indices = RESHAPE_TO(g, cast(g, s->in[0], OPD_S64), outer, inner);
    if (s->opset >= 11)
        indices = where(g, compare_scalar(g, "less", indices, 0),
                        with_size(g, "add", indices, depth), indices);
    struct value *inside = with_size(g, "min", with_scalar(g, "max", indices, 0), minus(depth, 1));
    struct value *updates =
        where(g, compare(g, "equal", inside, indices), slice(g, values, 0, 1, 1, 1), off);
    struct value *blank = slice(g, off, 0, 0, 0, element_count(&result));
    return reshape(
        g, scatter(g, "replace", blank, numbers_along(g, inside, result.dims[axis]), updates), rank,
        result.dims);
}

static struct value *triangle(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    need_rank(x, 2, OPD_MAX_RANK);
    const struct size *sizes = x->shape.dims + x->shape.rank - 2;
    struct value *columns = steps_of(g, sizes[1], 1),
                 *diagonal = with_axis(g, steps_of(g, sizes[0], 1), 1);
    if (s->in[1]) { /* It is clamped, so that adding it cannot overflow. */
        struct value *k = with_size(g, "min", reshape(g, s->in[1], 0, NULL), sizes[1]);
        diagonal = binary(g, "add", diagonal, k);
    }
    struct value *is_kept = int_attr(s, "upper", 1)
                                ? compare(g, "less_or_equal", diagonal, columns)
                                : compare(g, "less_or_equal", columns, diagonal);
    return where(g, is_kept, x, constant_scalar(g, x->shape.dtype, 0));
}

#define REDUCTIONS "reduction=none|add|mul|max|min"

const struct importer index_importers[] = {
    {"Gather", gather_slices, 2, 2, .attrs = "axis"},
    {"GatherElements", gather_elements, 2, 2, .attrs = "axis"},
    {"GatherND", gather_nd, 2, 2, .attrs = "batch_dims"},
    {"Scatter", scatter_elements, 3, 3, .attrs = "axis"},
    {"ScatterElements", scatter_elements, 3, 3, .attrs = "axis " REDUCTIONS},
    {"ScatterND", scatter_nd, 3, 3, .attrs = REDUCTIONS},
    {"OneHot", one_hot, 3, 3, "axis", .fixed_inputs = 1 << 1},
    {"Trilu", triangle, 1, 2, .attrs = "upper"},
    {0}};
