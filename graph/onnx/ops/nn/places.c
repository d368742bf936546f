/* Operators whose work is mostly to find places in an image: Col2Im, AffineGrid, and Resize's
 * tf_crop_and_resize. */
#include "../../importer.h"

#include <string.h>

/* An attribute of Col2Im, which takes any number of axes. `lowest` is also the default. */
static int64_t listed(const struct site *s, const char *name, int64_t count, int64_t index,
                      int64_t lowest)
{
    const struct ints list = ints_attr(s, name);
    if (list.count)
        need_count(list, name, count);
    return list.count ? bounded(list.at[index], name, lowest) : lowest;
}

/* Each tap of each window adds to its place in the padded image, which is then cut. */
static struct value *col2im(struct site *s)
{
    struct graph *g = s->g;
    const struct size_list image = sizes_of(s, 1, NULL), block = sizes_of(s, 2, NULL);
    need_rank(s->in[0], 3, 3);
    need_count(block, "block_shape", image.count);
    if (image.count > OPD_MAX_RANK - 2)
        decline("it takes images of up to %d axes", OPD_MAX_RANK - 2);
    const int axes = (int)image.count;
    struct size padded[OPD_MAX_RANK] = {s->in[0]->shape.dims[0]};
    struct value *taps = filled(g, SHAPE(OPD_S64, 1), 0), *starts = taps;
    for (int a = 0; a < axes; a++) {
        const int64_t stride = listed(s, "strides", axes, a, 1),
                      dilation = listed(s, "dilations", axes, a, 1);
        const struct size size = padded[2 + a] =
            plus(bounded_size(image.at[a]),
                 listed(s, "pads", 2L * axes, a, 0) + listed(s, "pads", 2L * axes, axes + a, 0));
        const struct size room =
            minus(size, plus(times(minus(bounded_size(block.at[a]), 1), dilation), 1));
        if (is_less(room, 0))
            refuse("a block is larger than the padded image along axis %d", a);
        struct value *factor = scalar_of(g, OPD_S64, size);
        taps = flattened(g, binary_with_bias(g, "mul", with_axis(g, taps, 1), factor,
                                             steps_of(g, block.at[a], dilation)));
        starts = flattened(g, binary_with_bias(g, "mul", with_axis(g, starts, 1), factor,
                                               steps_of(g, plus(over(room, stride), 1), stride)));
    }
    padded[1] = over(s->in[0]->shape.dims[1], taps->shape.dims[0]);
    if (!is_equal_shape(&s->in[0]->shape, SHAPE(0, padded[0], times(padded[1], taps->shape.dims[0]),
                                                starts->shape.dims[0])))
        refuse("its input is %s, which does not suit image_shape and block_shape",
               shape_text(&s->in[0]->shape).text);
    const struct shape result = shape_of(s->in[0]->shape.dtype, 2 + axes, padded);
    const struct size planes = span(&result, 0, 2);
    struct value *places = binary(g, "add", with_axis(g, taps, 1), starts);
    struct value *terms =
        transposed(g, RESHAPE_TO(g, s->in[0], planes, element_count(&places->shape)));
    struct value *x =
        scatter(g, "add", filled(g, SHAPE(result.dtype, span(&result, 2, result.rank), planes), 0),
                places, terms);
    x = reshape_like(g, transposed(g, x), &result);
    for (int a = 0; a < axes; a++)
        x = slice(g, x, 2 + a, listed(s, "pads", 2L * axes, a, 0), 1, image.at[a]);
    return x;
}

/* The coordinates of an axis's pixels, from -1 to 1. */
static struct value *coordinates(const struct site *s, struct size size, opd_dtype dtype)
{
    struct graph *g = s->g;
    struct value *twice = cast(g, steps_of(g, size, 2), dtype);
    if (int_attr(s, "align_corners", 0))
        return with_scalar(g, "sub", with_size(g, "div", twice, most(minus(size, 1), 1)), 1);
    return with_scalar(g, "sub", with_size(g, "div", with_scalar(g, "add", twice, 1), size), 1);
}

/* Theta's columns go with the axes from the last back, and then comes the shift. */
static struct value *affine_grid(struct site *s)
{
    struct graph *g = s->g;
    const struct size_list size = sizes_of(s, 1, NULL);
    const int axes = size.count == 5 ? 3 : 2;
    need_count(size, "size", 2 + axes);
    if (!is_equal_shape(&s->in[0]->shape, SHAPE(0, size.at[0], axes, axes + 1)))
        refuse("theta is %s, which does not suit its size", shape_text(&s->in[0]->shape).text);
    struct value *theta = s->in[0];
    for (int a = 0; a < axes; a++)
        theta = with_axis(g, theta, 1);
    struct value *grid = slice(g, theta, axes + 2, axes, 1, 1);
    for (int a = 0; a < axes; a++)
        grid = binary_with_bias(
            g, "mul", slice(g, theta, axes + 2, axes - 1 - a, 1, 1),
            align_at(g, coordinates(s, size.at[2 + a], theta->shape.dtype), axes + 3, 1 + a), grid);
    return reshape(g, grid, axes + 2, grid->shape.dims);
}

static struct value *nearest_place(struct graph *g, struct value *places, const char *sampling)
{
    if (strncmp(sampling, "nearest", 7) != 0)
        return unary(g, strcmp(sampling, "ceil") ? "floor" : "ceil", places);
    return strcmp(sampling, "nearest") ? unary(g, "floor", with_scalar(g, "add", places, 0.5))
                                       : unary(g, "ceil", with_scalar(g, "sub", places, 0.5));
}

/* Along one axis, at f32 places that lie within it. */
static struct value *sampled(struct graph *g, struct value *x, int axis, struct value *places,
                             const char *sampling)
{
    struct value *whole = nearest_place(g, places, sampling),
                 *first = gather(g, x, cast(g, whole, OPD_S64), axis);
    if (strcmp(sampling, "linear") != 0)
        return first;
    struct value *second = gather(g, x, cast(g, unary(g, "ceil", places), OPD_S64), axis);
    struct value *share =
        align_at(g, cast(g, binary(g, "sub", places, whole), x->shape.dtype), x->shape.rank, axis);
    return binary_with_bias(g, "mul", first,
                            binary(g, "sub", constant_scalar(g, x->shape.dtype, 1), share),
                            binary(g, "mul", second, share));
}

struct value *crop_and_resize(const struct site *s, struct ints axes, const struct shape *result,
                              const char *sampling)
{
    struct graph *g = s->g;
    const opd_dtype dtype = s->in[0]->shape.dtype;
    if (strcmp(sampling, "cubic") == 0 || int_attr(s, "antialias", 0))
        decline("tf_crop_and_resize is supported only for nearest and linear, with no antialias");
    if (!s->in[1] || !is_equal_shape(&s->in[1]->shape, SHAPE(0, 2 * axes.count)))
        refuse("its roi needs a start and an end for each of %d axes", (int)axes.count);
    struct value *x = opd_is_float(dtype) || strcmp(sampling, "linear") != 0
                          ? s->in[0]
                          : cast(g, s->in[0], OPD_F64);
    struct value *roi = cast(g, s->in[1], OPD_F32), *is_inside = constant_scalar(g, OPD_BOOL, 1);
    for (int64_t i = 0; i < axes.count; i++) {
        const int axis = (int)axes.at[i];
        const struct size count = result->dims[axis];
        struct value *start = slice(g, roi, 0, i, 1, 1),
                     *last = scalar_of(g, OPD_F32, minus(x->shape.dims[axis], 1));
        struct value *reach = binary(g, "sub", slice(g, roi, 0, axes.count + i, 1, 1), start);
        struct value *moves =
            is_equal(count, 1)
                ? with_scalar(g, "mul", binary(g, "mul", reach, last), 0.5)
                : with_size(g, "div",
                            binary(g, "mul",
                                   binary(g, "mul", cast(g, steps_of(g, count, 1), OPD_F32), reach),
                                   last),
                            minus(count, 1));
        struct value *places = binary_with_bias(g, "mul", start, last, moves);
        struct value *within = binary(g, "min", with_scalar(g, "max", places, 0), last);
        is_inside = where(g, align_at(g, compare(g, "equal", places, within), result->rank, axis),
                          is_inside, constant_scalar(g, OPD_BOOL, 0));
        x = sampled(g, x, axis, within, sampling);
    }
    return converted(
        g,
        where(g, is_inside, x,
              constant_scalar(g, x->shape.dtype, float_attr(s, "extrapolation_value", 0))),
        dtype);
}

const struct importer place_importers[] = {
    {"Col2Im", col2im, 3, 3, "dilations pads strides", .fixed_inputs = FROM_INPUT(1)},
    {"AffineGrid", affine_grid, 2, 2, "align_corners", .fixed_inputs = FROM_INPUT(1)},
    {0}};
