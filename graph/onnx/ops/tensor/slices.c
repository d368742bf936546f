/* Operators that take parts of tensors, and join them. */
#include "../../importer.h"

#include <inttypes.h>
#include <string.h>

static struct value *slice_axis(struct graph *g, struct value *x, int axis, int64_t start,
                                int64_t end, int64_t step)
{
    const int64_t size = x->desc.dims[axis];
    if (step == 0)
        refuse("a step is 0");
    if (size == 0)
        return x;
    step = clamp(step, -size, size);
    start = clamp(start < 0 ? start + size : start, 0, size - (step < 0));
    end = clamp(end < 0 ? end + size : end, -(step < 0), size - (step < 0));
    const int64_t count = (end - start + step + (step < 0 ? 1 : -1)) / step;
    return slice(g, x, axis, start, step, count > 0 ? count : 0);
}

static struct value *slice_input(struct site *s)
{
    struct value *x = s->in[0];
    const struct ints starts = ints_of(s, 1, "starts"), ends = ints_of(s, 2, "ends");
    const struct ints axes = axes_in(s, ints_of(s, 3, "axes"), x->desc.rank, starts.count);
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
    const int axis = axis_in(int_attr(s, "axis", 0), s->in[0]->desc.rank);
    const struct ints sizes = ints_of(s, 1, "split");
    const int64_t size = s->in[0]->desc.dims[axis];
    const int64_t even = (size + s->output_count - 1) / s->output_count;
    if (sizes.count)
        need_count(sizes, "split", s->output_count);
    if (int_attr(s, "num_outputs", s->output_count) != s->output_count)
        refuse("num_outputs is not %d, the number of its outputs", s->output_count);
    for (int64_t i = 0, start = 0; i < s->output_count; i++) {
        const int64_t left = size - start, count = sizes.count ? sizes.at[i] : clamp(even, 0, left);
        if (count < 0 || count > left || (i == s->output_count - 1 && count != left))
            refuse("the parts do not add up to %" PRId64 ", the size of axis %d", size, axis);
        s->out[i] = slice(s->g, s->in[0], axis, start, 1, count);
        start += count;
    }
    return s->out[0];
}

static struct value *join(struct site *s)
{
    return concat(s->g, s->in, s->input_count,
                  axis_in(int_attr(s, "axis", 1), s->in[0]->desc.rank));
}

/* The elements from `at` up to `end` of an axis that is repeated without end. If it `mirrors`,
 * every other repeat runs backward, and the turning points are not doubled. */
static void add_repeats(struct graph *g, struct list *pieces, struct value *x, int axis, int64_t at,
                        int64_t end, bool mirrors)
{
    enum { MOST_REPEATS = 1000 };
    const int64_t run = x->desc.dims[axis] - mirrors, period = mirrors ? 2 * run : run;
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

/* `fill` is NULL unless the padding is constant. */
static struct value *pad_axis(const struct site *s, struct value *x, int axis,
                              const int64_t pads[2], struct value *fill)
{
    const int64_t cut = pads[0] < 0 ? -pads[0] : 0;
    const int64_t size = x->desc.dims[axis] - cut + (pads[1] < 0 ? pads[1] : 0);
    opd_desc border = x->desc;
    border.dims[axis] += pads[0] + pads[1];
    if (fill && size < 0 && border.dims[axis] >= 0)
        return expand(s->g, fill, &border);
    if (size < (fill ? 0 : 1))
        refuse("the pads leave nothing of axis %d", axis);
    x = slice(s->g, x, axis, cut, 1, size);
    struct list pieces = {0};
    for (int end = 0; end < 2; end++) {
        border.dims[axis] = pads[end] > 0 ? pads[end] : 0;
        if (fill)
            list_push(&pieces, s->g->scope, expand(s->g, fill, &border));
        else if (size == 1 || strcmp(text_attr(s, "mode", ""), "edge") == 0)
            list_push(&pieces, s->g->scope,
                      slice(s->g, x, axis, end * (size - 1), 0, border.dims[axis]));
        else
            add_repeats(s->g, &pieces, x, axis, end ? size : -border.dims[axis],
                        end ? size + border.dims[axis] : 0,
                        strcmp(text_attr(s, "mode", ""), "wrap") != 0);
        if (end == 0)
            list_push(&pieces, s->g->scope, x);
    }
    return concat(s->g, list_items(&pieces), pieces.count, axis);
}

static struct value *pad(struct site *s)
{
    struct value *x = s->in[0], *fill = NULL;
    const struct ints pads = ints_of(s, 1, "pads");
    const struct ints axes = axes_in(s, ints_of(s, 3, NULL), x->desc.rank, x->desc.rank);
    need_count(pads, "pads", 2 * axes.count);
    if (strcmp(text_attr(s, "mode", "constant"), "constant") == 0)
        fill = s->in[2] ? reshape(s->g, s->in[2], 0, NULL)
                        : constant_scalar(s->g, x->desc.dtype, float_attr(s, "value", 0));
    bool adds_zeros = fill && is_constant(fill) && constant_float(fill, 0) == 0;
    int64_t(*padding)[2] = scope_array(s->g->scope, OPD_MAX_RANK, sizeof *padding);
    for (int64_t i = 0; i < pads.count; i++) {
        padding[axes.at[i % axes.count]][i / axes.count] =
            clamp(pads.at[i], -2 * OPD_MAX_ELEMENTS, 2 * OPD_MAX_ELEMENTS);
        adds_zeros &= pads.at[i] >= 0;
    }
    for (int axis = x->desc.rank - 1; axis >= 0; axis--)
        if (padding[axis][0] || padding[axis][1])
            x = pad_axis(s, x, axis, padding[axis], fill);
    if (adds_zeros && x != s->in[0] && opd_element_count(&s->in[0]->desc)) {
        x->unpadded = s->in[0];
        x->padding = (const int64_t(*)[2])padding;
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
