#include "build.h"

#include <opdock/ops.h>

struct value *unpacked(struct graph *g, struct value *bytes, int bits, opd_dtype dtype)
{
    need_type(bytes, OPD_U8);
    if (bits == 8)
        return bytes;
    struct node *node = node_of(g, "unpack", bytes);
    struct shape result = bytes->shape;
    result.dtype = dtype;
    result.dims[result.rank - 1] = times(result.dims[result.rank - 1], 8 / bits);
    set_int(g, node, "bits", bits);
    set_int(g, node, "signed", dtype == OPD_S8);
    return node_emit(g, node, &result);
}

struct value *repeated(struct graph *g, struct value *x, int axis, int64_t count, struct size size)
{
    struct shape result = x->shape;
    if (is_surely(result.dims[axis], 1) || count == 1)
        return slice(g, x, axis, 0, count == 1, size);
    x = slice(g, with_axis(g, x, axis + 1), axis + 1, 0, 0, count);
    result.dims[axis] = times(result.dims[axis], count);
    return slice(g, reshape_like(g, x, &result), axis, 0, 1, size);
}

struct value *dequantized_blocks(struct graph *g, const struct blocks *b)
{
    const struct size size = b->integers->shape.dims[b->axis];
    struct value *x = cast(g, b->integers, OPD_F32);
    if (b->zero_points)
        x = binary(g, "sub", x,
                   repeated(g, cast(g, b->zero_points, OPD_F32), b->axis, b->size, size));
    else if (b->integers->shape.dtype == OPD_U8)
        x = with_scalar(g, "sub", x, 1 << (b->bits - 1));
    return binary(g, "mul", x, repeated(g, b->scales, b->axis, b->size, size));
}

const struct blocks *transposed_blocks(struct graph *g, const struct blocks *b)
{
    const struct blocks turned = {transposed(g, b->integers),
                                  transposed(g, b->scales),
                                  b->zero_points ? transposed(g, b->zero_points) : NULL,
                                  1 - b->axis,
                                  b->bits,
                                  b->size};
    return KEEP(g->scope, turned);
}

/* The kernels take blocks in eights, up to 256. A longer one is several with the same scale. */
static int64_t part_size(const struct blocks *b, int64_t depth)
{
    enum { LONGEST = 256, DEEPEST = 1 << 15 };
    if (b->axis != 0 || !depth || depth > DEEPEST)
        return 0;
    if (b->size >= depth)
        return depth < LONGEST ? (depth + 7) / 8 * 8 : LONGEST / 2;
    int64_t size = LONGEST;
    while (size && b->size % size)
        size -= 8;
    return size;
}

struct value *block_product(struct graph *g, struct value *a, const struct blocks *b, bool rounds)
{
    need_type(a, OPD_F32);
    const struct size *dims = b->integers->shape.dims;
    struct shape result = a->shape;
    if (!result.rank || !is_equal(result.dims[result.rank - 1], dims[0]))
        refuse("cannot multiply %s by %s", shape_text(&a->shape).text,
               shape_text(&b->integers->shape).text);
    result.dims[result.rank - 1] = dims[1];
    const int64_t depth = pinned(dims[0]), size = part_size(b, depth);
    if (!size)
        return NULL;
    const struct size count = SIZE((depth + size - 1) / size);
    const int64_t parts = b->size < depth ? b->size / size : pinned(count);
    struct node *node = node_of(g, "block_matmul", a, b->integers);
    set_input(g, node, OPD_BLOCK_ZERO_POINTS,
              b->zero_points ? repeated(g, b->zero_points, 0, parts, count) : NULL);
    set_input(g, node, OPD_BLOCK_SCALES, repeated(g, b->scales, 0, parts, count));
    set_int(g, node, "block", size);
    set_int(g, node, "bits", b->bits);
    set_int(g, node, "round_input", g->accuracy_level ? g->accuracy_level == 4 : rounds);
    return node_emit(g, node, &result);
}
