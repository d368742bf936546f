/* Operators that read shapes, make tensors of a shape, or see a tensor in another. */
#include "../../importer.h"

#include <inttypes.h>

#include <string.h>

static int64_t clamped_axis(int64_t axis, int64_t rank)
{
    return axis < -rank ? 0 : axis < 0 ? axis + rank : axis > rank ? rank : axis;
}

static struct value *shape(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    const int64_t start = clamped_axis(int_attr(s, "start", 0), x->rank);
    const int64_t end = clamped_axis(int_attr(s, "end", x->rank), x->rank);
    return value_of_sizes(s->g, end > start ? (int)(end - start) : 0, x->dims + start);
}

/* No network may ever hold the tensor and check its size, so this guards that the product has not
 * wrapped. The import that a failed guard brings refuses it. */
static struct value *size(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    struct size room = SIZE(OPD_MAX_ELEMENTS);
    for (int i = 0; i < x->rank; i++)
        room = over(room, most(x->dims[i], 1));
    is_less(0, room);
    return value_of_sizes(s->g, -1, SIZES(element_count(x)));
}

static struct value *expand_to(struct site *s, struct value *x, int input)
{
    const struct size_list dims = sizes_of(s, input, NULL);
    const struct shape result = shape_of(x->shape.dtype, dims.count, dims.at);
    return expand(s->g, x, &result);
}

static struct value *expand_input(struct site *s)
{
    return expand_to(s, s->in[0], 1);
}

static struct value *constant_of_shape(struct site *s)
{
    const struct value *given = s->node->value;
    if (!given)
        return expand_to(s, constant_scalar(s->g, OPD_F32, 0), 0);
    return expand_to(s, widened(s->g, reshape(s->g, KEEP(s->g->scope, *given), 0, NULL)), 0);
}

/* The product of the factors other than 0, and how many are 0. */
static struct size nonzero_product(struct factors *factors, int *zeros)
{
    for (int i = 0; i < factors->count; i++)
        if (is_equal(factors->at[i], 0)) {
            ++*zeros;
            factors->at[i] = SIZE(1);
        }
    return factors_product(factors);
}

/* The product of the factors over `divisor`. If their constants alone are a multiple of it, the
 * others stay as they are, and can cancel later. */
static struct size divided(struct factors *factors, struct size divisor)
{
    struct size constant = SIZE(1), open = SIZE(1);
    for (int i = 0; i < factors->count; i++) {
        struct size *product = is_fixed(factors->at[i]) ? &constant : &open;
        *product = times(*product, factors->at[i]);
    }
    if (is_fixed(divisor) && pinned(constant) % pinned(divisor) == 0)
        return times(open, over(constant, divisor));
    return over(times(open, constant), divisor);
}

/* The size that -1 stands for. An empty axis in `others` cancels one of the input's, so the result
 * is what it would be if both had one element. */
static struct size open_size(const struct shape *input, const struct shape *others)
{
    struct factors above = factors_of(input), below = factors_of(others);
    int zeros_above = 0, zeros_below = 0;
    factors_cancel(&above, &below);
    if (is_less(0, factors_product(&below)))
        return divided(&above, factors_product(&below));
    const struct size whole = nonzero_product(&above, &zeros_above),
                      part = nonzero_product(&below, &zeros_below);
    if (zeros_above > zeros_below)
        return SIZE(0);
    if (!is_equal(times(over(whole, part), part), whole))
        refuse("cannot reshape %s to a multiple of %s", shape_text(input).text,
               shape_text(others).text);
    return over(whole, part);
}

static struct value *reshape_input(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    const struct size_list asked = sizes_of(s, 1, NULL);
    struct size *dims = scope_copy(s->g->scope, asked.at, (size_t)asked.count * sizeof *dims);
    int64_t open = -1;
    for (int64_t i = 0; i < asked.count; i++) {
        const bool is_own = i < x->rank && is_surely(dims[i], x->dims[i]);
        if (!is_own && !int_attr(s, "allowzero", 0) && is_equal(dims[i], 0))
            dims[i] = x->dims[axis_in(i, x->rank)];
        if (open < 0 && is_equal(dims[i], -1))
            dims[open = i] = SIZE(1);
    }
    const struct shape others = shape_of(x->dtype, asked.count, dims);
    if (open >= 0)
        dims[open] = open_size(x, &others);
    return reshape(s->g, s->in[0], asked.count, dims);
}

static struct value *flatten(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    const int64_t given = int_attr(s, "axis", 1);
    const int axis = given == x->rank ? x->rank : axis_in(given, x->rank);
    return RESHAPE_TO(s->g, s->in[0], span(x, 0, axis), span(x, axis, x->rank));
}

static struct value *squeeze(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    const struct ints listed = ints_of(s, 1, "axes");
    const unsigned axes = axis_bits(axes_in(s, listed, x->rank, 0));
    struct size dims[OPD_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->rank; i++)
        if (listed.count ? !(axes >> i & 1) : !is_equal(x->dims[i], 1))
            dims[rank++] = x->dims[i];
        else if (!is_equal(x->dims[i], 1))
            refuse("cannot squeeze axis %d of %s", i, shape_text(x).text);
    return reshape(s->g, s->in[0], rank, dims);
}

static struct value *unsqueeze(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    const struct ints listed = ints_of(s, 1, "axes");
    const int64_t rank = x->rank + listed.count;
    const unsigned axes = axis_bits(axes_in(s, listed, rank, 0));
    struct size dims[OPD_MAX_RANK];
    for (int i = 0, next = 0; i < rank; i++)
        dims[i] = axes >> i & 1 ? SIZE(1) : x->dims[next++];
    return reshape(s->g, s->in[0], rank, dims);
}

static struct value *transpose(struct site *s)
{
    const int rank = s->in[0]->shape.rank;
    const struct ints listed = ints_attr(s, "perm"), axes = axes_in(s, listed, rank, rank);
    need_count(axes, "perm", rank);
    int order[OPD_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = listed.given ? (int)axes.at[i] : rank - 1 - i;
    return permute(s->g, s->in[0], order);
}

enum { MOST_BLOCK_SIDE = 1 << 24 }; /* The root of OPD_MAX_ELEMENTS. */

static bool is_multiple(struct size size, int64_t side)
{
    return is_equal(times(over(size, side), side), size);
}

static struct value *depth_to_space(struct site *s)
{
    struct value *x = s->in[0];
    need_rank(x, 4, 4);
    const struct size *dims = x->shape.dims;
    const int64_t side = int_attr(s, "blocksize", 0);
    if (side < 1 || side > MOST_BLOCK_SIDE || !is_multiple(dims[1], side * side))
        refuse("%" PRId64 " channels do not make blocks of side %" PRId64, dims[1].now, side);
    const struct size channels = over(dims[1], side * side);
    if (strcmp(text_attr(s, "mode", "DCR"), "DCR") == 0)
        x = permute(s->g, RESHAPE_TO(s->g, x, dims[0], side, side, channels, dims[2], dims[3]),
                    (const int[]){0, 3, 4, 1, 5, 2});
    else
        x = permute(s->g, RESHAPE_TO(s->g, x, dims[0], channels, side, side, dims[2], dims[3]),
                    (const int[]){0, 1, 4, 2, 5, 3});
    return RESHAPE_TO(s->g, x, dims[0], channels, times(dims[2], side), times(dims[3], side));
}

static struct value *space_to_depth(struct site *s)
{
    struct value *x = s->in[0];
    need_rank(x, 4, 4);
    const struct size *dims = x->shape.dims;
    const int64_t side = int_attr(s, "blocksize", 0);
    if (side < 1 || side > MOST_BLOCK_SIDE || !is_multiple(dims[2], side) ||
        !is_multiple(dims[3], side))
        refuse("%s does not make blocks of side %" PRId64, shape_text(&x->shape).text, side);
    x = RESHAPE_TO(s->g, x, dims[0], dims[1], over(dims[2], side), side, over(dims[3], side), side);
    x = permute(s->g, x,
                strcmp(text_attr(s, "mode", "DCR"), "DCR") ? (const int[]){0, 1, 3, 5, 2, 4}
                                                           : (const int[]){0, 3, 5, 1, 2, 4});
    return RESHAPE_TO(s->g, x, dims[0], times(dims[1], side * side), over(dims[2], side),
                      over(dims[3], side));
}

/* An axis of size 1 repeats as a view. Any other is given such an axis before it, to repeat. */
static struct value *tile(struct site *s)
{
    struct value *x = s->in[0];
    const struct size_list repeats = sizes_of(s, 1, NULL);
    need_count(repeats, "repeats", x->shape.rank);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        const struct size count = repeats.at[axis], size = x->shape.dims[axis];
        struct shape result = x->shape;
        if (is_less(count, 0) || is_less(over(INT64_MAX, most(size, 1)), count))
            refuse("it cannot repeat axis %d of %s %" PRId64 " times", axis,
                   shape_text(&x->shape).text, count.now);
        result.dims[axis] = times(size, count);
        if (is_surely(count, 1))
            continue;
        x = is_surely(size, 1)
                ? slice(s->g, x, axis, 0, 0, count)
                : reshape_like(s->g, slice(s->g, with_axis(s->g, x, axis), axis, 0, 0, count),
                               &result);
    }
    return x;
}

const struct importer shape_importers[] = {
    /* Read with the weights, when the model is loaded. */
    {"Constant", .attrs = "value value_float value_floats value_int value_ints"},
    {"Shape", shape, 1, 1, "start end", .kind = SHAPE_NODE},
    {"Size", size, 1, 1, .kind = SHAPE_NODE},
    {"Tile", tile, 2, 2, .fixed_inputs = FROM_INPUT(1)},
    {"SpaceToDepth", space_to_depth, 1, 1, .attrs = "blocksize mode=DCR|CRD"},
    {"ConstantOfShape", constant_of_shape, 1, 1, "value", .fixed_inputs = FROM_INPUT(0)},
    {"Expand", expand_input, 2, 2, .fixed_inputs = FROM_INPUT(1)},
    {"Reshape", reshape_input, 2, 2, "allowzero", .fixed_inputs = FROM_INPUT(1)},
    {"Flatten", flatten, 1, 1, .attrs = "axis"},
    {"Squeeze", squeeze, 1, 2, "axes", .fixed_inputs = FROM_INPUT(1)},
    {"Unsqueeze", unsqueeze, 1, 2, "axes", .fixed_inputs = FROM_INPUT(1)},
    {"Transpose", transpose, 1, 1, .attrs = "perm"},
    {"DepthToSpace", depth_to_space, 1, 1, .attrs = "blocksize mode=DCR|CRD"},
    {0}};
