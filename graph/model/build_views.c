#include "build.h"

#include <string.h>

/* The sizes that both shapes have are left out, so that few questions remain. */
static bool has_same_count(const struct shape *a, const struct shape *b)
{
    struct factors of_a = factors_of(a), of_b = factors_of(b);
    factors_cancel(&of_a, &of_b);
    return is_equal(factors_product(&of_a), factors_product(&of_b)) || (is_empty(a) && is_empty(b));
}

struct value *reshape(struct graph *g, struct value *x, int64_t rank, const struct size *dims)
{
    const struct shape result = shape_of(x->shape.dtype, rank, dims);
    if (!has_same_count(&result, &x->shape))
        refuse("cannot reshape %s to %s", shape_text(&x->shape).text, shape_text(&result).text);
    if (is_surely_shape(&result, &x->shape))
        return x;
    struct node *node = node_new(g, RESHAPE, 1);
    node->inputs[0] = x;
    return node_emit(g, node, &result);
}

struct value *reshape_like(struct graph *g, struct value *x, const struct shape *shape)
{
    return reshape(g, x, shape->rank, shape->dims);
}

struct value *align_at(struct graph *g, struct value *x, int rank, int axis)
{
    if (axis < 0 || axis + x->shape.rank > rank)
        refuse("%s does not fit among %d axes, from axis %d on", shape_text(&x->shape).text, rank,
               axis);
    if (rank == x->shape.rank)
        return x;
    struct size dims[OPD_MAX_RANK];
    for (int i = 0; i < rank; i++)
        dims[i] = i >= axis && i < axis + x->shape.rank ? x->shape.dims[i - axis] : SIZE(1);
    return reshape(g, x, rank, dims);
}

static const struct size no_starts[OPD_MAX_RANK];

/* Whether a remap only leaves out the ends of `axis`, or with -1 of no axis. */
static bool is_plain(const struct remap *remap, const struct size *starts, int axis)
{
    const struct remap identity = remap_identity();
    bool is = memcmp(remap, &identity, sizeof identity) == 0;
    for (int i = 0; is && i < OPD_MAX_RANK; i++)
        is = i == axis || is_surely(starts[i], 0);
    return is;
}

static struct value *remapped(struct graph *g, struct value *x, const struct remap *remap,
                              const struct size *starts, const struct shape *result)
{
    if (is_surely_shape(result, &x->shape) && is_plain(remap, starts, -1))
        return x;
    struct node *node = node_new(g, REMAP, 1);
    node->inputs[0] = x;
    node->remap = KEEP(g->scope, *remap);
    node->starts = starts == no_starts ? starts : scope_copy(g->scope, starts, sizeof no_starts);
    return node_emit(g, node, result);
}

struct value *permute(struct graph *g, struct value *x, const int *order)
{
    struct remap remap = remap_identity();
    struct shape result = x->shape;
    for (int i = 0; i < result.rank; i++)
        result.dims[i] = x->shape.dims[remap.axis[i] = order[i]];
    struct value *view = remapped(g, x, &remap, no_starts, &result);
    if (x->blocks && view != x)
        view->blocks = transposed_blocks(g, x->blocks);
    return view;
}

struct value *sliced(struct graph *g, struct value *x, int axis, struct size start, int64_t step,
                     struct size count)
{
    struct remap remap = remap_identity();
    struct size starts[OPD_MAX_RANK] = {{0}};
    struct shape result = x->shape;
    starts[axis] = start;
    remap.step[axis] = step;
    result.dims[axis] = count;
    return remapped(g, x, &remap, starts, &result);
}

/* After broadcast's questions, each size is surely the result's or surely 1. */
struct value *expand(struct graph *g, struct value *x, const struct shape *shape)
{
    const struct shape result = broadcast(&x->shape, shape);
    struct remap remap = remap_identity();
    x = align_at(g, x, result.rank, result.rank - x->shape.rank);
    for (int i = 0; i < result.rank; i++)
        remap.step[i] = is_surely(x->shape.dims[i], result.dims[i]);
    return remapped(g, x, &remap, no_starts, &result);
}

struct value *with_axis(struct graph *g, struct value *x, int axis)
{
    struct size dims[OPD_MAX_RANK + 1];
    for (int i = 0; i <= x->shape.rank; i++)
        dims[i] = i == axis ? SIZE(1) : x->shape.dims[i - (i > axis)];
    return reshape(g, x, x->shape.rank + 1, dims);
}

struct value *reverse(struct graph *g, struct value *x, int axis)
{
    const struct size size = x->shape.dims[axis];
    return is_surely(size, 0) || is_surely(size, 1) ? x
                                                    : slice(g, x, axis, minus(size, 1), -1, size);
}

struct value *flattened(struct graph *g, struct value *x)
{
    return RESHAPE_TO(g, x, element_count(&x->shape));
}

struct value *transposed(struct graph *g, struct value *x)
{
    const int last = x->shape.rank - 1;
    int order[OPD_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[last] = last - 1;
    order[last - 1] = last;
    return permute(g, x, order);
}

/* What `piece` is a plain slice of along `axis`, and from where. Otherwise NULL. Integers may stand
 * for other numbers than their source's. */
static struct value *sliced_from(const struct value *piece, int axis, struct size *start)
{
    const struct node *node = piece->producer;
    if (!node || node->kind != REMAP || piece->shape.dtype != OPD_F32)
        return NULL;
    struct shape shape = node->inputs[0]->shape;
    *start = node->starts[axis];
    shape.dims[axis] = piece->shape.dims[axis];
    return is_plain(node->remap, node->starts, axis) && is_surely_shape(&shape, &piece->shape)
               ? node->inputs[0]
               : NULL;
}

/* Adds an input to a concatenation. Neighbouring slices of one tensor become a single slice. */
static void add_piece(struct graph *g, struct node *node, struct value *piece)
{
    const int axis = node->axis;
    struct value **last = node->input_count ? &node->inputs[node->input_count - 1] : NULL;
    struct size start = {0}, next = {0};
    struct value *source = last ? sliced_from(*last, axis, &start) : NULL;
    if (source && source == sliced_from(piece, axis, &next) &&
        is_surely(next, plus(start, (*last)->shape.dims[axis])))
        *last = slice(g, source, axis, start, 1,
                      plus((*last)->shape.dims[axis], piece->shape.dims[axis]));
    else
        node->inputs[node->input_count++] = piece;
}

static bool fits_beside(const struct value *a, const struct value *b, int axis)
{
    bool fits = a->shape.rank == b->shape.rank;
    for (int i = 0; fits && i < a->shape.rank; i++)
        fits = i == axis || is_equal(a->shape.dims[i], b->shape.dims[i]);
    return fits;
}

/* A piece that has nothing along the axis need not fit the others. Decoders are fed such a cache,
 * with any batch size, for their first step. */
struct value *concat(struct graph *g, struct value *const *pieces, int count, int axis)
{
    struct node *node = node_new(g, CONCAT, count);
    struct value *model = pieces[0];
    struct size length = SIZE(0);
    node->input_count = 0;
    node->axis = axis;
    for (int i = 0; i < count; i++) {
        struct value *piece = pieces[i];
        const bool has_axis = piece->shape.rank == model->shape.rank;
        need_type(piece, model->shape.dtype);
        if (!fits_beside(model, piece, axis)) {
            if (has_axis && is_equal(piece->shape.dims[axis], 0))
                continue;
            if (!has_axis || !is_equal(length, 0))
                refuse("cannot join %s and %s along axis %d", shape_text(&model->shape).text,
                       shape_text(&piece->shape).text, axis);
            model = piece;
            node->input_count = 0;
        }
        length = plus(length, piece->shape.dims[axis]);
        if (is_less(OPD_MAX_ELEMENTS, length))
            refuse("the joined axis is past the limit of 2^48 elements");
        if (!is_surely(piece->shape.dims[axis], 0))
            add_piece(g, node, piece);
    }
    if (node->input_count <= 1)
        return node->input_count ? node->inputs[0] : model;
    struct shape result = model->shape;
    result.dims[axis] = length;
    return node_emit(g, node, &result);
}
