#include "build.h"

#include <inttypes.h>

/* A short list of fixed numbers is a table. Any other is a running sum. */
struct value *stepping(struct graph *g, struct size count, struct size step)
{
    enum { LONGEST_TABLE = 1 << 16 };
    if (!is_fixed(count) || !is_fixed(step) || pinned(count) > LONGEST_TABLE) {
        struct value *one = scalar_of(g, OPD_S64, step);
        struct node *sums = node_of(g, "cumsum", expand(g, one, SHAPE(OPD_S64, count)));
        set_int(g, sums, "axis", 0);
        return binary(g, "sub", node_emit(g, sums, SHAPE(OPD_S64, count)), one);
    }
    void *data = NULL;
    struct value *result =
        constant_table(g, OPD_DESC(OPD_S64, OPD_ROW_MAJOR, pinned(count)), &data);
    for (int64_t i = 0; i < pinned(count); i++)
        ((int64_t *)data)[i] = pinned(times(step, i));
    return result;
}

struct value *numbers_along(struct graph *g, struct value *places, struct size size)
{
    const int rank = places->shape.rank;
    const struct size inner = places->shape.dims[rank - 1];
    struct value *starts =
        align_at(g, steps_of(g, places->shape.dims[0], times(size, inner)), rank, 0);
    places = binary_with_bias(g, "mul", places, scalar_of(g, OPD_S64, inner), starts);
    return is_surely(inner, 1) ? places : binary(g, "add", places, steps_of(g, inner, 1));
}

static struct shape picked_shape(const struct value *x, const struct value *indices, int axis)
{
    struct size dims[2 * OPD_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->shape.rank; i++)
        for (int j = 0; j < (i == axis ? indices->shape.rank : 1); j++)
            dims[rank++] = i == axis ? indices->shape.dims[j] : x->shape.dims[i];
    return shape_of(x->shape.dtype, rank, dims);
}

/* Whether a gather with these indices is a view. An open index into a known tensor is not, as its
 * result can then be known too. */
static bool picks_a_view(const struct value *x, const struct value *indices, struct size size)
{
    if (!is_known(indices) || !is_single(indices))
        return false;
    if (opd_is_float(indices->shape.dtype))
        refuse("a tensor is %s where integers are needed", opd_dtype_name(indices->shape.dtype));
    const struct size index = element_at(indices, 0);
    return (is_fixed(index) || !is_known(x) || count_of(x) > MOST_ELEMENTS) &&
           is_less(index, size) && (!is_less(index, 0) || !is_less(plus(index, size), 0));
}

struct value *gather(struct graph *g, struct value *x, struct value *indices, int axis)
{
    const struct shape result = picked_shape(x, indices, axis);
    const struct size size = x->shape.dims[axis];
    if (picks_a_view(x, indices, size)) {
        const struct size index = element_at(indices, 0);
        return reshape_like(
            g, slice(g, x, axis, is_less(index, 0) ? plus(index, size) : index, 1, 1), &result);
    }
    if (is_equal(size, 0) && !is_empty(&result))
        refuse("any index is outside an axis of size 0");
    struct node *node = node_of(g, "gather", x, indices);
    set_int(g, node, "axis", axis);
    return node_emit(g, node, &result);
}

/* A negative one would count from the end, so it moves out of range first. */
struct value *checked_places(struct graph *g, struct value *places, struct size size)
{
    places =
        where(g, compare_scalar(g, "less", places, 0), with_size(g, "sub", places, size), places);
    return gather(g, steps_of(g, size, 1), places, 0);
}

struct value *scatter(struct graph *g, const char *function, struct value *x, struct value *indices,
                      struct value *updates)
{
    indices = flattened(g, indices);
    const struct shape picked = picked_shape(x, indices, 0);
    need_type(updates, x->shape.dtype);
    struct node *node = node_of(g, "scatter", x, indices, reshape_like(g, updates, &picked));
    set_text(g, node, "function", function);
    return is_surely(element_count(&picked), 0) ? x : node_emit(g, node, &x->shape);
}

struct value *top_k(struct graph *g, struct value *x, int axis, struct size k, bool smallest,
                    struct value **indices)
{
    if (is_less(k, 0) || is_less(x->shape.dims[axis], k))
        refuse("it takes %" PRId64 " along axis %d of %s", k.now, axis, shape_text(&x->shape).text);
    struct node *node = node_of(g, "top_k", x);
    struct shape values = x->shape;
    values.dims[axis] = k;
    struct shape places = values;
    places.dtype = OPD_S64;
    add_outputs(g, node, 1, (const struct shape *[]){&places});
    set_int(g, node, "axis", axis);
    set_sizes(g, node, "k", 1, &k);
    set_int(g, node, "smallest", smallest);
    *indices = node->outputs[1];
    return node_emit(g, node, &values);
}
