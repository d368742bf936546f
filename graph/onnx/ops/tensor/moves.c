/* Operators that move elements along an axis, by lengths or places that an input gives. */
#include "../../importer.h"

#include <inttypes.h>
#include <string.h>

/* The first two axes become one. */
static struct value *as_rows(struct graph *g, struct value *x)
{
    return RESHAPE_TO(g, x, span(&x->shape, 0, 2), span(&x->shape, 2, x->shape.rank));
}

/* As [batch, 1]. */
static struct value *by_sequence(const struct site *s, int input, struct size batch)
{
    if (!is_equal_shape(&s->in[input]->shape, SHAPE(0, batch)))
        refuse("its input '%s' is %s, but needs one number for each of %" PRId64 " sequences",
               input_name(s, input), shape_text(&s->in[input]->shape).text, batch.now);
    return with_axis(s->g, cast(s->g, s->in[input], OPD_S64), 1);
}

static struct value *reverse_sequence(struct site *s)
{
    struct graph *g = s->g;
    const struct shape *shape = &s->in[0]->shape;
    const int64_t time = int_attr(s, "time_axis", 0);
    need_rank(s->in[0], 2, OPD_MAX_RANK);
    if (time == int_attr(s, "batch_axis", 1))
        refuse("time_axis and batch_axis are the same");
    const struct size steps = shape->dims[time], batch = shape->dims[!time];
    struct value *lengths = checked_places(g, by_sequence(s, 1, batch), plus(steps, 1)),
                 *at = steps_of(g, steps, 1);
    struct value *places = where(g, compare(g, "less", at, lengths),
                                 binary(g, "sub", with_scalar(g, "sub", lengths, 1), at), at);
    places = binary_with_bias(g, "mul", places, scalar_of(g, OPD_S64, time ? SIZE(1) : batch),
                              with_axis(g, steps_of(g, batch, time ? steps : SIZE(1)), 1));
    return reshape_like(
        g, gather(g, as_rows(g, s->in[0]), time ? places : transposed(g, places), 0), shape);
}

static struct value *tensor_scatter(struct site *s)
{
    struct graph *g = s->g;
    const struct shape *shape = &s->in[0]->shape;
    const int axis = axis_in(int_attr(s, "axis", -2), shape->rank);
    need_rank(s->in[1], shape->rank, shape->rank);
    struct shape update = *shape;
    const struct size room = shape->dims[axis],
                      count = update.dims[axis] = s->in[1]->shape.dims[axis];
    if (!axis || !is_equal_shape(&s->in[1]->shape, &update) || is_less(room, count))
        refuse("an update of %s does not suit a cache of %s along axis %d",
               shape_text(&s->in[1]->shape).text, shape_text(shape).text, axis);
    struct value *places = with_axis(g, steps_of(g, count, 1), 0);
    if (s->in[2])
        places = binary(g, "add", places, by_sequence(s, 2, shape->dims[0]));
    places = strcmp(text_attr(s, "mode", ""), "circular") == 0 ? with_size(g, "mod", places, room)
                                                               : checked_places(g, places, room);
    struct value *starts = RESHAPE_TO(g, steps_of(g, span(shape, 0, axis), room), shape->dims[0],
                                      span(shape, 1, axis), 1);
    struct value *rows =
        RESHAPE_TO(g, s->in[0], span(shape, 0, axis + 1), span(shape, axis + 1, shape->rank));
    return reshape_like(
        g, scatter(g, "replace", rows, binary(g, "add", with_axis(g, places, 1), starts), s->in[1]),
        shape);
}

static struct value *center_crop_pad(struct site *s)
{
    struct graph *g = s->g;
    struct value *x = s->in[0];
    const struct ints axes = axes_in(s, ints_attr(s, "axes"), x->shape.rank, x->shape.rank);
    const struct size_list sizes = sizes_of(s, 1, NULL);
    need_count(sizes, "shape", axes.count);
    for (int64_t i = 0; i < axes.count; i++) {
        const int axis = (int)axes.at[i];
        const struct size size = x->shape.dims[axis], extra = minus(sizes.at[i], size);
        if (is_less(sizes.at[i], 0))
            refuse("shape has %" PRId64 ", but a size cannot be negative", sizes.at[i].now);
        struct shape before = x->shape, after = x->shape;
        before.dims[axis] = over(extra, 2);
        after.dims[axis] = minus(extra, before.dims[axis]);
        x = is_less(0, extra)
                ? concat(g, (struct value *[]){filled(g, &before, 0), x, filled(g, &after, 0)}, 3,
                         axis)
                : slice(g, x, axis, over(minus(0, extra), 2), 1, sizes.at[i]);
    }
    return x;
}

const struct importer move_importers[] = {
    {"ReverseSequence", reverse_sequence, 2, 2, .attrs = "batch_axis=0|1 time_axis=0|1"},
    {"TensorScatter", tensor_scatter, 2, 3, .attrs = "axis mode=linear|circular"},
    {"CenterCropPad", center_crop_pad, 2, 2, "axes", .fixed_inputs = 1 << 1},
    {0}};
