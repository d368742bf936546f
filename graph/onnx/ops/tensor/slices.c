/* Operators that take parts of tensors, and join them. */
#include "../../importer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct size place_in(struct size size, struct size index)
{
    return is_less(index, 0) ? plus(index, size) : index;
}

static struct value *slice_axis(struct graph *g, struct value *x, int axis, struct size start,
                                struct size end, int64_t step)
{
    const struct size size = x->shape.dims[axis], top = minus(size, step < 0);
    if (step == 0)
        refuse("a step is 0");
    if (step < 0 ? is_equal(size, 0) : is_surely(size, 0))
        return x;
    step = clamp(step, -OPD_MAX_ELEMENTS, OPD_MAX_ELEMENTS);
    start = clamped(place_in(size, start), 0, top);
    end = clamped(place_in(size, end), -(step < 0), top);
    const struct size distance = step < 0 ? minus(start, end) : minus(end, start);
    return slice(g, x, axis, start, step,
                 is_less(distance, 0) ? SIZE(0)
                                      : over(plus(distance, llabs(step) - 1), llabs(step)));
}

static struct value *slice_input(struct site *s)
{
    struct value *x = s->in[0];
    const struct size_list starts = sizes_of(s, 1, "starts"), ends = sizes_of(s, 2, "ends");
    const struct ints axes = axes_in(s, ints_of(s, 3, "axes"), x->shape.rank, starts.count);
    const struct ints steps = ints_of(s, 4, NULL);
    need_count(starts, "starts", axes.count);
    need_count(ends, "ends", axes.count);
    if (steps.given)
        need_count(steps, "steps", axes.count);
    for (int64_t i = 0; i < axes.count; i++)
        x = slice_axis(s->g, x, (int)axes.at[i], starts.at[i], ends.at[i],
                       steps.given ? steps.at[i] : 1);
    return x;
}

static struct value *split(struct site *s)
{
    const int axis = axis_in(int_attr(s, "axis", 0), s->in[0]->shape.rank);
    const struct size_list sizes = sizes_of(s, 1, "split");
    const struct size size = s->in[0]->shape.dims[axis];
    const struct size even = over(plus(size, s->output_count - 1), s->output_count);
    if (sizes.count)
        need_count(sizes, "split", s->output_count);
    if (int_attr(s, "num_outputs", s->output_count) != s->output_count)
        refuse("num_outputs is not %d, the number of its outputs", s->output_count);
    struct size start = SIZE(0);
    for (int i = 0; i < s->output_count; i++) {
        const struct size left = minus(size, start);
        const struct size count = sizes.count ? sizes.at[i] : is_less(left, even) ? left : even;
        if (is_less(count, 0) || is_less(left, count) ||
            (i == s->output_count - 1 && !is_equal(count, left)))
            refuse("the parts do not add up to %" PRId64 ", the size of axis %d", size.now, axis);
        s->out[i] = slice(s->g, s->in[0], axis, start, 1, count);
        start = plus(start, count);
    }
    return s->out[0];
}

static struct value *join(struct site *s)
{
    return concat(s->g, s->in, s->input_count,
                  axis_in(int_attr(s, "axis", 1), s->in[0]->shape.rank));
}

/* The elements from `at` up to `end` of an axis that is repeated without end. If it `mirrors`,
 * every other repeat runs backward, and the turning points are not doubled. */
static void add_repeats(struct graph *g, struct list *pieces, struct value *x, int axis, int64_t at,
                        int64_t end, bool mirrors)
{
    enum { MOST_REPEATS = 1000 };
    const int64_t run = pinned(x->shape.dims[axis]) - mirrors, period = mirrors ? 2 * run : run;
    if ((end - at) / run > MOST_REPEATS)
        decline("it %s an axis over %d times", mirrors ? "reflects" : "repeats", MOST_REPEATS);
    for (int64_t count = 0; at < end; at += count) {
        const int64_t phase = (at % period + period) % period;
        count = clamp(run - phase % run, 0, end - at);
        list_push(
            pieces, g->scope,
            slice(g, x, axis, phase < run ? phase : period - phase, phase < run ? 1 : -1, count));
    }
}

/* Adds `count` elements for one end of an axis that is not padded with a constant. */
static void add_border(const struct site *s, struct list *pieces, struct value *x, int axis,
                       bool is_end, struct size count)
{
    struct graph *g = s->g;
    const struct size size = x->shape.dims[axis], last = minus(size, 1);
    const bool mirrors = strcmp(text_attr(s, "mode", ""), "reflect") == 0;
    struct value *border = NULL;
    if (strcmp(text_attr(s, "mode", ""), "edge") == 0 || is_surely(count, 0) || is_equal(size, 0))
        border = slice(g, x, axis, is_end ? last : SIZE(0), 0, count);
    else if (mirrors && is_less(count, size))
        border = slice(g, x, axis, is_end ? minus(last, 1) : count, -1, count);
    else if (!mirrors && !is_less(size, count))
        border = slice(g, x, axis, is_end ? SIZE(0) : minus(size, count), 1, count);
    else if (is_equal(size, 1))
        border = slice(g, x, axis, 0, 0, count);
    if (border)
        list_push(pieces, g->scope, border);
    else
        add_repeats(g, pieces, x, axis, is_end ? pinned(size) : -pinned(count),
                    is_end ? pinned(plus(size, count)) : 0, mirrors);
}

/* `fill` is NULL unless the padding is constant. */
static struct value *pad_axis(const struct site *s, struct value *x, int axis,
                              const struct size pads[2], struct value *fill)
{
    const bool cuts[] = {is_less(pads[0], 0), is_less(pads[1], 0)};
    const struct size cut = cuts[0] ? minus(0, pads[0]) : SIZE(0);
    const struct size size = plus(minus(x->shape.dims[axis], cut), cuts[1] ? pads[1] : SIZE(0));
    struct shape border = x->shape;
    border.dims[axis] = plus(border.dims[axis], plus(pads[0], pads[1]));
    if (fill && is_less(size, 0) && !is_less(border.dims[axis], 0))
        return expand(s->g, fill, &border);
    const bool repeats = !fill && is_less(size, 1) && (is_less(0, pads[0]) || is_less(0, pads[1]));
    if (is_less(size, 0) || repeats)
        refuse("the pads leave nothing of axis %d", axis);
    x = slice(s->g, x, axis, cut, 1, size);
    struct list pieces = {0};
    for (int end = 0; end < 2; end++) {
        border.dims[axis] = cuts[end] ? SIZE(0) : pads[end];
        if (fill)
            list_push(&pieces, s->g->scope, expand(s->g, fill, &border));
        else
            add_border(s, &pieces, x, axis, end, border.dims[axis]);
        if (end == 0)
            list_push(&pieces, s->g->scope, x);
    }
    return concat(s->g, list_items(&pieces), pieces.count, axis);
}

static struct value *pad(struct site *s)
{
    struct value *x = s->in[0], *fill = NULL;
    const struct size_list pads = sizes_of(s, 1, "pads");
    const struct ints axes = axes_in(s, ints_of(s, 3, NULL), x->shape.rank, x->shape.rank);
    need_count(pads, "pads", 2 * axes.count);
    if (strcmp(text_attr(s, "mode", "constant"), "constant") == 0)
        fill = s->in[2] ? reshape(s->g, s->in[2], 0, NULL)
                        : constant_scalar(s->g, x->shape.dtype, float_attr(s, "value", 0));
    bool adds_zeros = fill && is_constant(fill) && constant_float(fill, 0) == 0;
    struct size(*padding)[2] = scope_array(s->g->scope, OPD_MAX_RANK, sizeof *padding);
    for (int64_t i = 0; i < pads.count; i++) {
        padding[axes.at[i % axes.count]][i / axes.count] =
            clamped(pads.at[i], -2 * OPD_MAX_ELEMENTS, 2 * OPD_MAX_ELEMENTS);
        adds_zeros &= !is_less(pads.at[i], 0);
    }
    for (int axis = x->shape.rank - 1; axis >= 0; axis--)
        if (!is_surely(padding[axis][0], 0) || !is_surely(padding[axis][1], 0))
            x = pad_axis(s, x, axis, padding[axis], fill);
    if (adds_zeros && x != s->in[0] && !is_empty(&s->in[0]->shape)) {
        x->unpadded = s->in[0];
        x->padding = (const struct size(*)[2])padding;
    }
    return x;
}

const struct importer slice_importers[] = {
    {"Slice", slice_input, 1, 5, "starts ends axes", .fixed_inputs = FROM_INPUT(1)},
    {"Split", split, 1, 2, "axis split num_outputs", .fixed_inputs = FROM_INPUT(1)},
    {"Concat", join, 1, ANY_NUMBER, .attrs = "axis"},
    {"Pad", pad, 1, 4, "mode=constant|edge|reflect|wrap pads value",
     .fixed_inputs = 1 << 1 | 1 << 3},
    {0}};
