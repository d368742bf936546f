#include "shape.h"

#include "../util/desc.h"

static opd_desc desc_for_now(opd_dtype dtype, int64_t rank, const struct size *dims)
{
    int64_t now[OPD_MAX_RANK] = {0};
    for (int i = 0; i < rank && i < OPD_MAX_RANK; i++)
        now[i] = dims[i].now;
    return desc_new(dtype, rank, now);
}

/* The limit on elements needs no guard, as a network checks it again for its own sizes. */
struct shape shape_of(opd_dtype dtype, int64_t rank, const struct size *dims)
{
    struct shape shape = {dtype, .rank = desc_for_now(dtype, rank, dims).rank};
    for (int i = 0; i < rank; i++) {
        shape.dims[i] = dims[i];
        is_less(dims[i], 0);
    }
    return shape;
}

struct shape shape_of_desc(const opd_desc *desc)
{
    struct shape shape = {desc->dtype, .rank = desc->rank};
    for (int i = 0; i < desc->rank; i++)
        shape.dims[i] = size_constant(desc->dims[i]);
    return shape;
}

opd_desc pinned_desc(const struct shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        pinned(shape->dims[i]);
    return desc_for_now(shape->dtype, shape->rank, shape->dims);
}

opd_text shape_text(const struct shape *shape)
{
    opd_desc desc = {.rank = shape->rank};
    for (int i = 0; i < shape->rank; i++)
        desc.dims[i] = shape->dims[i].now;
    return desc_text(&desc);
}

struct size span(const struct shape *shape, int begin, int end)
{
    struct size product = size_constant(1);
    for (int i = begin; i < end; i++)
        product = times(product, shape->dims[i]);
    return product;
}

struct factors factors_of(const struct shape *shape)
{
    struct factors factors;
    factors.count = 0;
    for (int i = 0; i < shape->rank; i++)
        factors_add(&factors, shape->dims[i]);
    return factors;
}

bool is_fixed_shape(const struct shape *shape)
{
    bool all = true;
    for (int i = 0; all && i < shape->rank; i++)
        all = is_fixed(shape->dims[i]);
    return all;
}

bool is_surely_shape(const struct shape *a, const struct shape *b)
{
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = is_surely(a->dims[i], b->dims[i]);
    return same;
}

bool is_equal_shape(const struct shape *a, const struct shape *b)
{
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = is_equal(a->dims[i], b->dims[i]);
    return same;
}

bool is_empty(const struct shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (is_equal(shape->dims[i], 0))
            return true;
    return false;
}

bool broadcast_size(struct size a, struct size b, struct size *both)
{
    const bool is_b = is_surely(a, 1) || (!is_surely(b, 1) && !is_equal(a, b) && is_equal(a, 1));
    *both = is_b ? b : a;
    return is_b || is_surely(a, b) || is_equal(b, 1);
}

struct shape broadcast(const struct shape *a, const struct shape *b)
{
    const int rank = a->rank > b->rank ? a->rank : b->rank;
    struct size dims[OPD_MAX_RANK];
    for (int back = 1; back <= rank; back++)
        if (!broadcast_size(back <= a->rank ? a->dims[a->rank - back] : size_constant(1),
                            back <= b->rank ? b->dims[b->rank - back] : size_constant(1),
                            &dims[rank - back]))
            refuse("the shapes %s and %s do not broadcast", shape_text(a).text, shape_text(b).text);
    return shape_of(a->dtype, rank, dims);
}
