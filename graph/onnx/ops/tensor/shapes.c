/* Operators that read shapes, make tensors of a shape, or see a tensor in another. */
#include "../../importer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static int64_t clamped_axis(int64_t axis, int64_t rank)
{
    return axis < -rank ? 0 : axis < 0 ? axis + rank : axis > rank ? rank : axis;
}

static struct value *shape(struct site *s)
{
    const opd_desc *x = &s->in[0]->desc;
    const int64_t start = clamped_axis(int_attr(s, "start", 0), x->rank);
    const int64_t end = clamped_axis(int_attr(s, "end", x->rank), x->rank);
    void *data = NULL;
    struct value *result =
        constant_new(s->g, OPD_DESC(OPD_S64, OPD_ROW_MAJOR, end > start ? end - start : 0), &data);
    memcpy(data, x->dims + start, result->blob->bytes);
    result->per_shape = true;
    return result;
}

static struct value *size(struct site *s)
{
    struct value *result =
        constant_scalar(s->g, OPD_S64, (double)opd_element_count(&s->in[0]->desc));
    result->per_shape = true;
    return result;
}

static struct value *expand_to(struct site *s, struct value *x, int input)
{
    const struct ints dims = ints_of(s, input, NULL);
    const opd_desc result = desc_new(x->desc.dtype, dims.count, dims.at);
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

static double range_length(const struct site *s, double start, double step)
{
    need_type(s->in[1], s->in[0]->desc.dtype);
    need_type(s->in[2], s->in[0]->desc.dtype);
    const double distance = number_of(s, 1, 0) - start;
    if (step == 0)
        refuse("its step is 0");
    if (s->in[0]->desc.dtype == OPD_F64)
        return ceil(distance / step);
    if (s->in[0]->desc.dtype == OPD_F32)
        return ceilf((float)distance / (float)step);
    return (double)ceill(((long double)constant_int(s->in[1], 0) - constant_int(s->in[0], 0)) /
                         constant_int(s->in[2], 0));
}

static struct value *range(struct site *s)
{
    const double start = number_of(s, 0, 0), step = number_of(s, 2, 0);
    const double length = fmax(range_length(s, start, step), 0);
    const opd_dtype dtype = s->in[0]->desc.dtype;
    const int64_t width = opd_element_bytes(dtype);
    if (length * (double)width > (double)s->g->table_budget)
        decline("its %g values are past the limit on constants", length);
    void *data = NULL;
    struct value *result =
        constant_new(s->g, OPD_DESC(dtype, OPD_ROW_MAJOR, (int64_t)length), &data);
    s->g->table_budget -= result->blob->bytes;
    for (int64_t i = 0; dtype == OPD_F32 && i < (int64_t)length; i++)
        ((float *)data)[i] = (float)(start + (double)i * step);
    for (int64_t i = 0; dtype == OPD_F64 && i < (int64_t)length; i++)
        ((double *)data)[i] = start + (double)i * step;
    for (int64_t i = 0; !opd_is_float(dtype) && i < (int64_t)length; i++) {
        const uint64_t value =
            (uint64_t)constant_int(s->in[0], 0) + (uint64_t)i * (uint64_t)constant_int(s->in[2], 0);
        memcpy((char *)data + i * width, &value, (size_t)width);
    }
    return result;
}

/* The product of the sizes other than 0, and how many are 0. */
static int64_t nonzero_span(const opd_desc *shape, int *zeros)
{
    int64_t span = 1;
    for (int i = 0; i < shape->rank; i++) {
        *zeros += shape->dims[i] == 0;
        if (shape->dims[i] && __builtin_mul_overflow(span, shape->dims[i], &span))
            refuse("the shape %s is too large", desc_text(shape).text);
    }
    return span;
}

/* The size that -1 stands for. An empty axis in `known` cancels one of the input's, so the result
 * is what it would be if both had one element. */
static int64_t open_size(const opd_desc *input, const opd_desc *known)
{
    int input_zeros = 0, known_zeros = 0;
    const int64_t whole = nonzero_span(input, &input_zeros),
                  part = nonzero_span(known, &known_zeros);
    if (input_zeros > known_zeros)
        return 0;
    if (known_zeros && whole % part)
        refuse("cannot reshape %s to a multiple of %s", desc_text(input).text,
               desc_text(known).text);
    return whole / part;
}

static struct value *reshape_input(struct site *s)
{
    const opd_desc *x = &s->in[0]->desc;
    const struct ints asked = ints_of(s, 1, NULL);
    int64_t *dims = scope_copy(s->g->scope, asked.at, (size_t)asked.count * sizeof *dims),
            open = -1;
    for (int64_t i = 0; i < asked.count; i++) {
        if (dims[i] == 0 && !int_attr(s, "allowzero", 0))
            dims[i] = x->dims[axis_in(i, x->rank)];
        if (dims[i] == -1 && open < 0)
            dims[open = i] = 1;
    }
    const opd_desc known = desc_new(x->dtype, asked.count, dims);
    if (open >= 0)
        dims[open] = open_size(x, &known);
    return reshape(s->g, s->in[0], asked.count, dims);
}

static struct value *flatten(struct site *s)
{
    const opd_desc *x = &s->in[0]->desc;
    const int64_t given = int_attr(s, "axis", 1);
    const int axis = given == x->rank ? x->rank : axis_in(given, x->rank);
    return RESHAPE_TO(s->g, s->in[0], opd_span(x, 0, axis), opd_span(x, axis, x->rank));
}

static struct value *squeeze(struct site *s)
{
    const opd_desc *x = &s->in[0]->desc;
    const struct ints listed = ints_of(s, 1, "axes");
    const unsigned axes = axis_bits(axes_in(s, listed, x->rank, 0));
    int64_t dims[OPD_MAX_RANK], rank = 0;
    for (int i = 0; i < x->rank; i++)
        if (listed.count ? !(axes >> i & 1) : x->dims[i] != 1)
            dims[rank++] = x->dims[i];
        else if (x->dims[i] != 1)
            refuse("cannot squeeze axis %d of %s", i, desc_text(x).text);
    return reshape(s->g, s->in[0], rank, dims);
}

static struct value *unsqueeze(struct site *s)
{
    const opd_desc *x = &s->in[0]->desc;
    const struct ints listed = ints_of(s, 1, "axes");
    const int64_t rank = x->rank + listed.count;
    const unsigned axes = axis_bits(axes_in(s, listed, rank, 0));
    int64_t dims[OPD_MAX_RANK];
    for (int i = 0, next = 0; i < rank; i++)
        dims[i] = axes >> i & 1 ? 1 : x->dims[next++];
    return reshape(s->g, s->in[0], rank, dims);
}

static struct value *transpose(struct site *s)
{
    const int rank = s->in[0]->desc.rank;
    const struct ints listed = ints_attr(s, "perm"), axes = axes_in(s, listed, rank, rank);
    need_count(axes, "perm", rank);
    int order[OPD_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = listed.given ? (int)axes.at[i] : rank - 1 - i;
    return permute(s->g, s->in[0], order);
}

enum { MOST_BLOCK_SIDE = 1 << 24 }; /* The root of OPD_MAX_ELEMENTS. */

static struct value *depth_to_space(struct site *s)
{
    struct value *x = s->in[0];
    need_rank(x, 4, 4);
    const int64_t *dims = x->desc.dims, side = int_attr(s, "blocksize", 0);
    if (side < 1 || side > MOST_BLOCK_SIDE || dims[1] % side || dims[1] / side % side)
        refuse("%" PRId64 " channels do not make blocks of side %" PRId64, dims[1], side);
    const int64_t channels = dims[1] / side / side;
    if (strcmp(text_attr(s, "mode", "DCR"), "DCR") == 0)
        x = permute(s->g, RESHAPE_TO(s->g, x, dims[0], side, side, channels, dims[2], dims[3]),
                    (const int[]){0, 3, 4, 1, 5, 2});
    else
        x = permute(s->g, RESHAPE_TO(s->g, x, dims[0], channels, side, side, dims[2], dims[3]),
                    (const int[]){0, 1, 4, 2, 5, 3});
    return RESHAPE_TO(s->g, x, dims[0], channels, dims[2] * side, dims[3] * side);
}

static struct value *space_to_depth(struct site *s)
{
    struct value *x = s->in[0];
    need_rank(x, 4, 4);
    const int64_t *dims = x->desc.dims, side = int_attr(s, "blocksize", 0);
    if (side < 1 || side > MOST_BLOCK_SIDE || dims[2] % side || dims[3] % side)
        refuse("%s does not make blocks of side %" PRId64, desc_text(&x->desc).text, side);
    x = RESHAPE_TO(s->g, x, dims[0], dims[1], dims[2] / side, side, dims[3] / side, side);
    x = permute(s->g, x, (const int[]){0, 3, 5, 1, 2, 4});
    return RESHAPE_TO(s->g, x, dims[0], dims[1] * side * side, dims[2] / side, dims[3] / side);
}

/* An axis of size 1 repeats as a view. Any other is given such an axis before it, to repeat. */
static struct value *tile(struct site *s)
{
    struct value *x = s->in[0];
    const struct ints repeats = ints_of(s, 1, NULL);
    need_count(repeats, "repeats", x->desc.rank);
    for (int axis = x->desc.rank - 1; axis >= 0; axis--) {
        opd_desc result = x->desc;
        if (repeats.at[axis] < 0 ||
            __builtin_mul_overflow(result.dims[axis], repeats.at[axis], &result.dims[axis]))
            refuse("it cannot repeat axis %d of %s %" PRId64 " times", axis,
                   desc_text(&x->desc).text, repeats.at[axis]);
        if (x->desc.dims[axis] == 1)
            x = slice(s->g, x, axis, 0, repeats.at[axis] == 1, repeats.at[axis]);
        else if (repeats.at[axis] != 1)
            x = reshape(s->g, slice(s->g, with_axis(s->g, x, axis), axis, 0, 0, repeats.at[axis]),
                        result.rank, result.dims);
    }
    return x;
}

const struct importer shape_importers[] = {
    /* Read with the weights, when the model is loaded. */
    {"Constant", .attrs = "value value_float value_floats value_int value_ints"},
    {"Shape", shape, 1, 1, "start end", .kind = SHAPE_NODE},
    {"Size", size, 1, 1, .kind = SHAPE_NODE},
    {"Tile", tile, 2, 2, .fixed_inputs = FROM_INPUT(1)},
    {"SpaceToDepth", space_to_depth, 1, 1, .attrs = "blocksize"},
    {"ConstantOfShape", constant_of_shape, 1, 1, "value", .fixed_inputs = FROM_INPUT(0)},
    {"Range", range, 3, 3, "stash_type", .fixed_inputs = FROM_INPUT(0)},
    {"Expand", expand_input, 2, 2, .fixed_inputs = FROM_INPUT(1)},
    {"Reshape", reshape_input, 2, 2, "allowzero", .fixed_inputs = FROM_INPUT(1)},
    {"Flatten", flatten, 1, 1, .attrs = "axis"},
    {"Squeeze", squeeze, 1, 2, "axes", .fixed_inputs = FROM_INPUT(1)},
    {"Unsqueeze", unsqueeze, 1, 2, "axes", .fixed_inputs = FROM_INPUT(1)},
    {"Transpose", transpose, 1, 1, .attrs = "perm"},
    {"DepthToSpace", depth_to_space, 1, 1, .attrs = "blocksize mode=DCR|CRD"},
    {0}};
