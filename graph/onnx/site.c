#include "importer.h"

#include <inttypes.h>

const struct value *fixed(const struct site *s, int input)
{
    enum { MOST_VALUES = 1 << 20 };
    const struct value *value = s->in[input];
    if (value && !is_constant(value) && s->g->noise_streams)
        decline("its input '%s' decides a shape, and may be random, so the model needs a session",
                input_name(s, input));
    if (value && (!is_constant(value) || opd_element_count(&value->desc) > MOST_VALUES))
        decline(
            "its input '%s' decides a shape or a scale, but is too large to work out beforehand",
            input_name(s, input));
    return value;
}

struct ints ints_of(const struct site *s, int input, const char *name)
{
    const struct value *value = fixed(s, input);
    if (!value)
        return name ? ints_attr(s, name) : (struct ints){0};
    const int64_t count = opd_element_count(&value->desc);
    int64_t *at = NEW(s->g->scope, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        at[i] = constant_int(value, i);
    return (struct ints){true, count, at};
}

static const struct value *fixed_scalar(const struct site *s, int input)
{
    const struct value *value = fixed(s, input);
    if (value && opd_element_count(&value->desc) != 1)
        refuse("its input '%s' is %s, but must be one number", input_name(s, input),
               desc_text(&value->desc).text);
    return value;
}

double number_of(const struct site *s, int input, double otherwise)
{
    return fixed_scalar(s, input) ? constant_float(s->in[input], 0) : otherwise;
}

int64_t integer_of(const struct site *s, int input, int64_t otherwise)
{
    return fixed_scalar(s, input) ? constant_int(s->in[input], 0) : otherwise;
}

bool is_wanted(const struct site *s, int output)
{
    return output < s->output_count && s->node->outputs[output] &&
           s->node->outputs[output]->readers;
}

opd_dtype type_in_file(const struct site *s, int input)
{
    const opd_dtype dtype = s->in[input]->desc.dtype, half = s->node->inputs[input]->half;
    return dtype == OPD_F32 && half ? half : dtype;
}

struct value *second_operand(const struct site *s)
{
    const int rank = s->in[0]->desc.rank;
    if (!int_attr(s, "broadcast", 0) || !find_attr(s->node, "axis"))
        return s->in[1];
    return align_at(s->g, s->in[1], rank, axis_in(int_attr(s, "axis", 0), rank));
}

void need_count(struct ints ints, const char *name, int64_t count)
{
    if (ints.count != count)
        refuse("%s has %" PRId64 " values, but needs %" PRId64, name, ints.count, count);
}

void need_rank(const struct value *x, int least, int most)
{
    if (x->desc.rank < least || x->desc.rank > most)
        refuse("an input is %s, but needs %d to %d axes", desc_text(&x->desc).text, least, most);
}

int axis_in(int64_t axis, int64_t rank)
{
    if (axis < -rank || axis >= rank)
        refuse("there is no axis %" PRId64 " among %" PRId64, axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

struct ints axes_in(const struct site *s, struct ints axes, int64_t rank, int64_t count)
{
    if (rank > OPD_MAX_RANK)
        decline("a tensor would have %" PRId64 " axes, and the limit is %d", rank, OPD_MAX_RANK);
    int64_t *at = NEW(s->g->scope, int64_t, OPD_MAX_RANK);
    count = axes.given ? axes.count : count;
    for (int64_t i = 0; i < count; i++) {
        const int axis = axis_in(axes.given ? axes.at[i] : i, rank);
        if (axis_bits((struct ints){true, i, at}) >> axis & 1)
            refuse("axis %d is given twice", axis);
        at[i] = axis;
    }
    return (struct ints){true, count, at};
}

unsigned axis_bits(struct ints axes)
{
    unsigned bits = 0;
    for (int64_t i = 0; i < axes.count; i++)
        bits |= 1U << axes.at[i];
    return bits;
}
