#include "build.h"

#include <inttypes.h>

/* A long list is computed from two short tables, so that it need not be held as a constant. */
struct value *steps_of(struct graph *g, int64_t count, int64_t step)
{
    enum { LONGEST_TABLE = 1 << 16 };
    if (count > LONGEST_TABLE) {
        struct value *starts =
            steps_of(g, (count + LONGEST_TABLE - 1) / LONGEST_TABLE, LONGEST_TABLE * step);
        struct value *all =
            binary(g, "add", with_axis(g, starts, 1), steps_of(g, LONGEST_TABLE, step));
        return slice(g, flattened(g, all), 0, 0, 1, count);
    }
    void *data = NULL;
    struct value *result = constant_table(g, OPD_DESC(OPD_S64, OPD_ROW_MAJOR, count), &data);
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)data)[i] = i * step;
    return result;
}

struct value *numbers_along(struct graph *g, struct value *places, int64_t size)
{
    const int rank = places->desc.rank;
    const int64_t inner = places->desc.dims[rank - 1];
    struct value *starts = align_at(g, steps_of(g, places->desc.dims[0], size * inner), rank, 0);
    places = binary_with_bias(g, "mul", places, constant_scalar(g, OPD_S64, (double)inner), starts);
    return inner > 1 ? binary(g, "add", places, steps_of(g, inner, 1)) : places;
}

static opd_desc picked_shape(const struct value *x, const struct value *indices, int axis)
{
    int64_t dims[2 * OPD_MAX_RANK], rank = 0;
    for (int i = 0; i < x->desc.rank; i++)
        for (int j = 0; j < (i == axis ? indices->desc.rank : 1); j++)
            dims[rank++] = i == axis ? indices->desc.dims[j] : x->desc.dims[i];
    return desc_new(x->desc.dtype, rank, dims);
}

/* With one constant index, the result is a view. */
struct value *gather(struct graph *g, struct value *x, struct value *indices, int axis)
{
    const opd_desc result = picked_shape(x, indices, axis);
    const int64_t size = x->desc.dims[axis];
    const int64_t index = is_number(indices) ? constant_int(indices, 0) : size;
    if (index >= -size && index < size)
        return reshape(g, slice(g, x, axis, index < 0 ? index + size : index, 1, 1), result.rank,
                       result.dims);
    if (!size && opd_element_count(&result))
        refuse("any index is outside an axis of size 0");
    struct node *node = node_of(g, "gather", x, indices);
    set_int(g, node, "axis", axis);
    return node_emit(g, node, &result);
}

struct value *scatter(struct graph *g, const char *function, struct value *x, struct value *indices,
                      struct value *updates)
{
    indices = flattened(g, indices);
    const opd_desc picked = picked_shape(x, indices, 0);
    need_type(updates, x->desc.dtype);
    struct node *node =
        node_of(g, "scatter", x, indices, reshape(g, updates, picked.rank, picked.dims));
    set_text(g, node, "function", function);
    return opd_element_count(&picked) ? node_emit(g, node, &x->desc) : x;
}

struct value *top_k(struct graph *g, struct value *x, int axis, int64_t k, bool smallest,
                    struct value **indices)
{
    if (k < 0 || k > x->desc.dims[axis])
        refuse("it takes %" PRId64 " along axis %d of %s", k, axis, desc_text(&x->desc).text);
    struct node *node = node_of(g, "top_k", x);
    opd_desc values = x->desc;
    values.dims[axis] = k;
    opd_desc places = values;
    places.dtype = OPD_S64;
    add_outputs(g, node, 1, (const opd_desc *[]){&places});
    set_int(g, node, "axis", axis);
    set_int(g, node, "k", k);
    set_int(g, node, "smallest", smallest);
    *indices = node->outputs[1];
    return node_emit(g, node, &values);
}
