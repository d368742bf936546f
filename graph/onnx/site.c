#include "importer.h"

#include <inttypes.h>

const struct value *fixed(const struct site *s, int input)
{
    enum { MOST_VALUES = 1 << 20 };
    struct value *value = s->in[input];
    if (!value || (!is_less(MOST_VALUES, element_count(&value->shape)) && settle(s->g, value)))
        return value;
    if (s->g->noise_streams && !is_constant(value))
        decline("its input '%s' decides a shape, and may be random, so the model needs a session",
                input_name(s, input));
    decline("its input '%s' decides a shape or a scale, but is too large to work out beforehand",
            input_name(s, input));
}

const struct value *known(const struct site *s, int input)
{
    return s->in[input] && s->in[input]->elements ? s->in[input] : fixed(s, input);
}

static void need_integers(const struct value *value)
{
    if (opd_is_float(value->shape.dtype) && count_of(value))
        refuse("a tensor is %s where integers are needed", opd_dtype_name(value->shape.dtype));
}

struct size_list sizes_of(const struct site *s, int input, const char *name)
{
    const struct value *value = known(s, input);
    const struct ints listed = !value && name ? ints_attr(s, name) : (struct ints){0};
    const int64_t count = value ? count_of(value) : listed.count;
    struct size *at = NEW(s->g->scope, struct size, count);
    if (value)
        need_integers(value);
    for (int64_t i = 0; i < count; i++)
        at[i] = value ? element_at(value, i) : SIZE(listed.at[i]);
    return (struct size_list){value || listed.given, count, at};
}

struct ints ints_of(const struct site *s, int input, const char *name)
{
    const struct size_list sizes = sizes_of(s, input, name);
    int64_t *at = NEW(s->g->scope, int64_t, sizes.count);
    for (int64_t i = 0; i < sizes.count; i++)
        at[i] = pinned(sizes.at[i]);
    return (struct ints){sizes.given, sizes.count, at};
}

/* `value` is the input, or NULL. */
static bool is_given(const struct site *s, int input, const struct value *value)
{
    if (value && count_of(value) != 1)
        refuse("its input '%s' is %s, but must be one number", input_name(s, input),
               shape_text(&value->shape).text);
    return value;
}

double number_of(const struct site *s, int input, double otherwise)
{
    return is_given(s, input, fixed(s, input)) ? constant_float(s->in[input], 0) : otherwise;
}

struct size size_of(const struct site *s, int input, int64_t otherwise)
{
    return is_given(s, input, known(s, input)) ? sizes_of(s, input, NULL).at[0] : SIZE(otherwise);
}

struct site site_for(const struct site *s, const char *type, struct value *const *inputs, int count)
{
    struct source_node *node = KEEP(s->g->scope, *s->node);
    node->importer = standard_importer(type);
    node->inputs = NEW(s->g->scope, struct symbol *, count + SPARE_SLOTS);
    struct site inner = {s->g,
                         node,
                         NEWEST_OPSET,
                         node->importer->ours,
                         count,
                         1,
                         NEW(s->g->scope, struct value *, count + SPARE_SLOTS),
                         NEW(s->g->scope, struct value *, SPARE_SLOTS),
                         s->importing};
    for (int i = 0; i < count; i++) {
        inner.in[i] = inputs[i];
        node->inputs[i] = inputs[i] ? s->node->inputs[0] : NULL; /* For messages. */
        for (int j = 0; j < s->input_count; j++)
            node->inputs[i] = s->in[j] == inputs[i] ? s->node->inputs[j] : node->inputs[i];
    }
    return inner;
}

struct value *lower_site(struct site *s)
{
    return s->node->importer->lower(s);
}

bool is_wanted(const struct site *s, int output)
{
    return output < s->output_count && s->node->outputs[output] &&
           s->node->outputs[output]->readers;
}

opd_dtype type_in_file(const struct site *s, int input)
{
    const opd_dtype dtype = s->in[input]->shape.dtype, half = s->node->inputs[input]->half;
    return dtype == OPD_F32 && half ? half : dtype;
}

struct value *second_operand(const struct site *s)
{
    const int rank = s->in[0]->shape.rank;
    if (!int_attr(s, "broadcast", 0) || !find_attr(s->node, "axis"))
        return s->in[1];
    return align_at(s->g, s->in[1], rank, axis_in(int_attr(s, "axis", 0), rank));
}

void need_values(int64_t given, const char *name, int64_t count)
{
    if (given != count)
        refuse("%s has %" PRId64 " values, but needs %" PRId64, name, given, count);
}

void need_rank(const struct value *x, int least, int most)
{
    if (x->shape.rank < least || x->shape.rank > most)
        refuse("an input is %s, but needs %d to %d axes", shape_text(&x->shape).text, least, most);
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
