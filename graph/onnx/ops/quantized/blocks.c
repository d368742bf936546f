/* Integers with a scale for each block: the blocked QuantizeLinear and DequantizeLinear, and
 * com.microsoft's MatMulNBits and GatherBlockQuantized. */
#include "quantize.h"

#include <inttypes.h>

static int bits_of(const struct value *x)
{
    return x->packed ? x->packed->holds->bits : opd_traits(x->shape.dtype)->bits;
}

static struct size block_count(struct size size, int64_t block)
{
    return over(plus(size, block - 1), block);
}

static int64_t block_size(const struct site *s, int64_t otherwise)
{
    const int64_t size = int_attr(s, "block_size", otherwise);
    if (size < 1 || size > OPD_MAX_ELEMENTS)
        refuse("block_size is %" PRId64 ", but must be positive", size);
    return size;
}

static void need_shape(const struct site *s, int input, const struct shape *wanted)
{
    if (s->in[input] && !is_equal_shape(&s->in[input]->shape, wanted))
        refuse("its input '%s' is %s, but must be %s", input_name(s, input),
               shape_text(&s->in[input]->shape).text, shape_text(wanted).text);
}

/* With no zero points, these operators mean 0, and struct blocks the middle of the range. */
static struct value *zeros_or_given(struct graph *g, struct value *given, const struct blocks *b)
{
    const opd_dtype dtype = b->integers->shape.dtype;
    return given || dtype != OPD_U8 ? given
                                    : expand(g, constant_scalar(g, dtype, 0), &b->scales->shape);
}

/* ---- QuantizeLinear and DequantizeLinear ---- */

static struct blocks read_blocks(const struct site *s)
{
    struct blocks b = {s->in[0],          s->in[1],
                       s->in[2],          axis_in(int_attr(s, "axis", 1), s->in[0]->shape.rank),
                       bits_of(s->in[0]), block_size(s, 0)};
    struct shape wanted = s->in[0]->shape;
    wanted.dims[b.axis] = block_count(wanted.dims[b.axis], b.size);
    need_type(b.scales, OPD_F32);
    need_shape(s, 1, &wanted);
    need_shape(s, 2, &wanted);
    return b;
}

/* A matrix with one scale, or one for each row or column, has blocks as long as it is. */
static struct blocks whole_blocks(const struct site *s)
{
    const struct size *dims = s->in[0]->shape.dims;
    const int axis = is_single(s->in[1]) ? 0 : 1 - axis_in(int_attr(s, "axis", 1), 2);
    struct value *lists[2] = {NULL};
    need_type(s->in[1], OPD_F32);
    for (int i = 0; i < 1 + (s->in[2] != NULL); i++) {
        if (!is_single(s->in[1 + i]))
            need_shape(s, 1 + i, SHAPE(0, dims[1 - axis]));
        lists[i] = with_axis(
            s->g, expand(s->g, flattened(s->g, s->in[1 + i]), SHAPE(0, dims[1 - axis])), axis);
    }
    return (struct blocks){s->in[0], lists[0],          lists[1],
                           axis,     bits_of(s->in[0]), pinned(dims[axis])};
}

bool has_blocks(const struct site *s)
{
    return int_attr(s, "block_size", 0) ||
           (s->in[0]->packed && s->in[0]->shape.rank == 2 && !is_empty(&s->in[0]->shape));
}

/* A product takes the blocks themselves. The floats are then never computed, so they cost the
 * budget for folding nothing. */
struct value *dequantize_blocks(const struct site *s)
{
    struct graph *g = s->g;
    struct blocks b = int_attr(s, "block_size", 0) ? read_blocks(s) : whole_blocks(s);
    check_zero_point(s, 2, b.integers);
    if (s->in[2] && bits_of(s->in[2]) != b.bits)
        refuse("the zero point '%.200s' has %d bits, but its tensor has %d", input_name(s, 2),
               bits_of(s->in[2]), b.bits);
    b.zero_points = zeros_or_given(g, b.zero_points, &b);
    const size_t budget = g->fold_budget;
    struct value *reals = dequantized_blocks(g, &b);
    if (b.bits <= 8 && reals->shape.rank == 2 && is_constant(b.integers) && is_constant(b.scales) &&
        (!b.zero_points || is_constant(b.zero_points))) {
        reals->blocks = KEEP(g->scope, b);
        g->fold_budget = is_constant(reals) && reals->blob->compute ? budget : g->fold_budget;
    }
    return reals;
}

struct value *quantize_blocks(const struct site *s, opd_dtype dtype)
{
    struct graph *g = s->g;
    const struct blocks b = read_blocks(s);
    const struct size size = s->in[0]->shape.dims[b.axis];
    struct value *x =
        binary(g, "div", cast(g, s->in[0], OPD_F32), repeated(g, b.scales, b.axis, b.size, size));
    x = unary(g, "round", x);
    if (b.zero_points)
        x = binary(g, "add", x, repeated(g, cast(g, b.zero_points, OPD_F32), b.axis, b.size, size));
    return converted(g, x, dtype);
}

/* ---- MatMulNBits: a column's blocks lie together, and each starts a byte ---- */

/* As [rows, columns], from any shape with as many elements. */
static struct value *as_matrix(const struct site *s, int input, int64_t rows, int64_t columns)
{
    const struct shape *wanted = SHAPE(0, rows, columns);
    if (!is_equal(element_count(&s->in[input]->shape), element_count(wanted)))
        refuse("its input '%s' is %s, but K, N, bits and block_size need %s values",
               input_name(s, input), shape_text(&s->in[input]->shape).text,
               shape_text(wanted).text);
    return reshape_like(s->g, s->in[input], wanted);
}

/* The first `count` integers of each column, which has room for `length`. */
static struct value *unpacked_columns(const struct site *s, int input, int64_t columns,
                                      int64_t length, int64_t count, int bits)
{
    struct value *all =
        unpacked(s->g, as_matrix(s, input, columns, (length * bits + 7) / 8), bits, OPD_U8);
    return transposed(s->g, slice(s->g, all, 1, 0, 1, count));
}

static struct value *matmul_n_bits(struct site *s)
{
    enum { A, B, SCALES, ZERO_POINTS, BIAS = 5 };
    struct graph *g = s->g;
    const int64_t depth = int_attr(s, "K", 0), columns = int_attr(s, "N", 0),
                  size = block_size(s, 0);
    const int bits = (int)int_attr(s, "bits", 4);
    if (depth < 1 || columns < 1 || depth > INT32_MAX || columns > INT32_MAX)
        refuse("K is %" PRId64 " and N is %" PRId64 ", but each must be from 1 to 2^31 - 1", depth,
               columns);
    if (size < 16 || size & (size - 1))
        refuse("block_size is %" PRId64 ", but must be a power of two from 16 up", size);
    const int64_t count = pinned(block_count(SIZE(depth), size));
    struct value *zeros = s->in[ZERO_POINTS];
    need_type(s->in[SCALES], OPD_F32);
    if (zeros)
        zeros = zeros->shape.dtype == OPD_F32
                    ? transposed(g, as_matrix(s, ZERO_POINTS, columns, count))
                    : unpacked_columns(s, ZERO_POINTS, columns, count, count, bits);
    const struct blocks b = {unpacked_columns(s, B, columns, count * size, depth, bits),
                             transposed(g, as_matrix(s, SCALES, columns, count)),
                             zeros,
                             0,
                             bits,
                             size};
    struct value *result = block_product(g, s->in[A], &b, int_attr(s, "accuracy_level", 0) == 4);
    result = result ? result : any_product(s, s->in[A], dequantized_blocks(g, &b));
    need_shape(s, BIAS, SHAPE(0, columns));
    return s->in[BIAS] ? binary(g, "add", result, s->in[BIAS]) : result;
}

/* ---- GatherBlockQuantized. Only what is gathered is unpacked. ---- */

/* u8 has `bits` along its last axis, which then has `length` integers. */
static struct value *gather_integers(const struct site *s, struct value *x, int axis,
                                     struct size length)
{
    struct graph *g = s->g;
    const int last = x->shape.rank - 1, bits = x->packed ? bits_of(x) : (int)int_attr(s, "bits", 4);
    if (x->packed && (axis == last || pinned(x->shape.dims[last]) * bits % 8))
        return gather(g, x, s->in[1], axis);
    struct shape bytes = x->shape;
    bytes.dims[last] = over(plus(times(length, bits), 7), 8);
    if (!x->packed && (axis == last || !is_equal_shape(&bytes, &x->shape)))
        refuse("an input is %s, but must be %s, and not be gathered along its last axis",
               shape_text(&x->shape).text, shape_text(&bytes).text);
    struct value *rows =
        gather(g, x->packed ? reshape_like(g, x->packed, &bytes) : x, s->in[1], axis);
    rows = unpacked(g, rows, bits, x->shape.dtype);
    return slice(g, rows, rows->shape.rank - 1, 0, 1, length);
}

static struct value *gather_blocks(struct site *s)
{
    enum { DATA, INDICES, SCALES, ZERO_POINTS };
    struct graph *g = s->g;
    struct value *data = s->in[DATA], *zeros = s->in[ZERO_POINTS];
    const int last = data->shape.rank - 1,
              bits = data->packed ? bits_of(data) : (int)int_attr(s, "bits", 4);
    const int axis = axis_in(int_attr(s, "gather_axis", 0), last + 1),
              along = axis_in(int_attr(s, "quantize_axis", 1), last + 1);
    struct shape whole = data->shape;
    whole.dims[last] = times(whole.dims[last], data->packed ? 1 : 8 / bits);
    struct shape by_block = whole;
    struct blocks b = {.bits = bits, .size = block_size(s, 128)};
    by_block.dims[along] = block_count(whole.dims[along], b.size);
    need_type(s->in[SCALES], OPD_F32);
    need_shape(s, SCALES, &by_block);
    check_zero_point(s, ZERO_POINTS, data);
    if (zeros && zeros->packed)
        need_shape(s, ZERO_POINTS, &by_block);
    else if (zeros)
        need_rank(zeros, last + 1, last + 1);
    if (axis == along) { /* Each element that is picked has its own scale. */
        const struct size length = whole.dims[axis];
        struct value *places = with_scalar(
            g, "div", gather(g, steps_of(g, length, 1), s->in[INDICES], 0), (double)b.size);
        if (!data->packed)
            decline("it gathers along the axis of its blocks in u8");
        b = (struct blocks){gather(g, data, s->in[INDICES], axis),
                            gather(g, s->in[SCALES], places, axis),
                            zeros ? gather(g, zeros, places, axis) : NULL,
                            0,
                            bits,
                            1};
    } else {
        b.integers = gather_integers(s, data, axis, whole.dims[last]);
        b.scales = gather(g, s->in[SCALES], s->in[INDICES], axis);
        b.zero_points = zeros ? gather_integers(s, zeros, axis, by_block.dims[last]) : NULL;
        b.axis = along < axis ? along : along + s->in[INDICES]->shape.rank - 1;
    }
    b.zero_points = data->packed ? zeros_or_given(g, b.zero_points, &b) : b.zero_points;
    return dequantized_blocks(g, &b);
}

const struct importer block_importers[] = {
    {"MatMulNBits", matmul_n_bits, 3, 6,
     "K N bits=2|4|8 block_size accuracy_level=0|1|2|3|4 weight_prepacked=0",
     .lacked_inputs = 1 << 4},
    {"GatherBlockQuantized", gather_blocks, 3, 4, "bits=2|4|8 block_size gather_axis quantize_axis",
     .packed_inputs = 1 | 1 << 3},
    {0}};
