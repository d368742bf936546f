#include "build.h"

#include <string.h>

struct value *reshape(struct graph *g, struct value *x, int64_t rank, const int64_t *dims)
{
    const opd_desc result = desc_new(x->desc.dtype, rank, dims);
    if (opd_same_shape(&result, &x->desc))
        return x;
    if (opd_element_count(&result) != opd_element_count(&x->desc))
        refuse("cannot reshape %s to %s", desc_text(&x->desc).text, desc_text(&result).text);
    struct node *node = node_new(g, RESHAPE, 1);
    node->inputs[0] = x;
    return node_emit(g, node, &result);
}

struct value *align_at(struct graph *g, struct value *x, int rank, int axis)
{
    if (axis < 0 || axis + x->desc.rank > rank)
        refuse("%s does not fit among %d axes, from axis %d on", desc_text(&x->desc).text, rank,
               axis);
    int64_t dims[OPD_MAX_RANK];
    for (int i = 0; i < rank; i++)
        dims[i] = i >= axis && i < axis + x->desc.rank ? x->desc.dims[i - axis] : 1;
    return reshape(g, x, rank, dims);
}

static struct value *remapped(struct graph *g, struct value *x, const struct remap *remap,
                              const opd_desc *result)
{
    const struct remap identity = remap_identity();
    if (opd_same_shape(result, &x->desc) && memcmp(remap, &identity, sizeof identity) == 0)
        return x;
    struct node *node = node_new(g, REMAP, 1);
    node->inputs[0] = x;
    node->remap = KEEP(g->scope, *remap);
    return node_emit(g, node, result);
}

struct value *permute(struct graph *g, struct value *x, const int *order)
{
    struct remap remap = remap_identity();
    opd_desc result = x->desc;
    memcpy(remap.axis, order, (size_t)result.rank * sizeof *order);
    opd_permute(&result, order);
    return remapped(g, x, &remap, &result);
}

struct value *slice(struct graph *g, struct value *x, int axis, int64_t start, int64_t step,
                    int64_t count)
{
    struct remap remap = remap_identity();
    opd_desc result = x->desc;
    remap.start[axis] = start;
    remap.step[axis] = step;
    result.dims[axis] = count;
    return remapped(g, x, &remap, &result);
}

opd_desc broadcast(const opd_desc *a, const opd_desc *b)
{
    const int rank = a->rank > b->rank ? a->rank : b->rank;
    int64_t dims[OPD_MAX_RANK];
    for (int back = 1; back <= rank; back++) {
        const int64_t m = back <= a->rank ? a->dims[a->rank - back] : 1;
        const int64_t n = back <= b->rank ? b->dims[b->rank - back] : 1;
        if (m != n && m != 1 && n != 1)
            refuse("the shapes %s and %s do not broadcast", desc_text(a).text, desc_text(b).text);
        dims[rank - back] = m == 1 ? n : m;
    }
    return desc_new(a->dtype, rank, dims);
}

struct value *expand(struct graph *g, struct value *x, const opd_desc *shape)
{
    const opd_desc result = broadcast(&x->desc, shape);
    struct remap remap = remap_identity();
    x = align_at(g, x, result.rank, result.rank - x->desc.rank);
    for (int i = 0; i < result.rank; i++)
        remap.step[i] = x->desc.dims[i] == result.dims[i];
    return remapped(g, x, &remap, &result);
}

struct value *with_axis(struct graph *g, struct value *x, int axis)
{
    int64_t dims[OPD_MAX_RANK + 1];
    for (int i = 0; i <= x->desc.rank; i++)
        dims[i] = i == axis ? 1 : x->desc.dims[i - (i > axis)];
    return reshape(g, x, x->desc.rank + 1, dims);
}

struct value *reverse(struct graph *g, struct value *x, int axis)
{
    const int64_t size = x->desc.dims[axis];
    return size > 1 ? slice(g, x, axis, size - 1, -1, size) : x;
}

struct value *flattened(struct graph *g, struct value *x)
{
    return RESHAPE_TO(g, x, opd_element_count(&x->desc));
}

struct value *transposed(struct graph *g, struct value *x)
{
    const int last = x->desc.rank - 1;
    int order[OPD_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[last] = last - 1;
    order[last - 1] = last;
    return permute(g, x, order);
}

/* What `piece` is a plain slice of along `axis`, and from where. Otherwise NULL. Integers may stand
 * for other numbers than their source's. */
static struct value *sliced_from(const struct value *piece, int axis, int64_t *start)
{
    const struct node *node = piece->producer;
    if (!node || node->kind != REMAP || piece->desc.dtype != OPD_F32)
        return NULL;
    struct remap plain = remap_identity();
    opd_desc shape = node->inputs[0]->desc;
    *start = plain.start[axis] = node->remap->start[axis];
    shape.dims[axis] = piece->desc.dims[axis];
    return memcmp(&plain, node->remap, sizeof plain) == 0 && opd_same_shape(&shape, &piece->desc)
               ? node->inputs[0]
               : NULL;
}

/* Adds an input to a concatenation. Neighbouring slices of one tensor become a single slice. */
static void add_piece(struct graph *g, struct node *node, struct value *piece)
{
    const int axis = node->axis;
    struct value **last = node->input_count ? &node->inputs[node->input_count - 1] : NULL;
    int64_t start = 0, next = 0;
    struct value *source = last ? sliced_from(*last, axis, &start) : NULL;
    if (source && source == sliced_from(piece, axis, &next) &&
        next == start + (*last)->desc.dims[axis])
        *last = slice(g, source, axis, start, 1, next - start + piece->desc.dims[axis]);
    else
        node->inputs[node->input_count++] = piece;
}

struct value *concat(struct graph *g, struct value *const *pieces, int count, int axis)
{
    struct node *node = node_new(g, CONCAT, count);
    opd_desc result = pieces[0]->desc;
    result.dims[axis] = node->input_count = 0;
    node->axis = axis;
    for (int i = 0; i < count; i++) {
        opd_desc other = pieces[i]->desc;
        other.dims[axis] = result.dims[axis];
        need_type(pieces[i], result.dtype);
        if (!opd_same_shape(&other, &result))
            refuse("cannot join %s and %s along axis %d", desc_text(&pieces[0]->desc).text,
                   desc_text(&pieces[i]->desc).text, axis);
        result.dims[axis] += pieces[i]->desc.dims[axis];
        result = desc_new(result.dtype, result.rank, result.dims);
        if (pieces[i]->desc.dims[axis])
            add_piece(g, node, pieces[i]);
    }
    if (node->input_count <= 1)
        return node->input_count ? node->inputs[0] : pieces[0];
    return node_emit(g, node, &result);
}
