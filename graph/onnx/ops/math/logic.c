/* Comparisons, and operators on their results. */
#include "../../importer.h"

#include <math.h>

static struct value *relation(struct site *s)
{
    return compare(s->g, s->ours, s->in[0], second_operand(s));
}

static struct value *converse(struct site *s)
{
    return compare(s->g, s->ours, second_operand(s), s->in[0]);
}

static struct value *both(struct site *s)
{
    return where(s->g, s->in[0], second_operand(s), constant_scalar(s->g, OPD_BOOL, 0));
}

static struct value *either(struct site *s)
{
    return where(s->g, s->in[0], constant_scalar(s->g, OPD_BOOL, 1), second_operand(s));
}

static struct value *negation(struct site *s)
{
    return compare_scalar(s->g, "equal", s->in[0], 0);
}

static struct value *choice(struct site *s)
{
    return where(s->g, s->in[0], s->in[1], s->in[2]);
}

static struct value *is_nan(struct site *s)
{
    return compare(s->g, "unequal", s->in[0], s->in[0]);
}

/* If neither sign is to be detected, it compares with NaN, which nothing equals. */
static struct value *is_infinite(struct site *s)
{
    const bool positive = int_attr(s, "detect_positive", 1),
               negative = int_attr(s, "detect_negative", 1);
    return compare_scalar(s->g, "equal",
                          positive && negative ? unary(s->g, "abs", s->in[0]) : s->in[0],
                          positive   ? INFINITY
                          : negative ? -INFINITY
                                     : NAN);
}

#define LEGACY "axis broadcast"

const struct importer logic_importers[] = {
    {"Equal", relation, 2, 2, LEGACY, .ours = "equal"},
    {"Less", relation, 2, 2, LEGACY, .ours = "less"},
    {"Greater", converse, 2, 2, LEGACY, .ours = "less"},
    {"LessOrEqual", relation, 2, 2, .ours = "less_or_equal"},
    {"GreaterOrEqual", converse, 2, 2, .ours = "less_or_equal"},
    {"Xor", relation, 2, 2, LEGACY, .ours = "unequal"},
    {"And", both, 2, 2, .attrs = LEGACY},
    {"Or", either, 2, 2, .attrs = LEGACY},
    {"Not", negation, 1, .most_inputs = 1},
    {"Where", choice, 3, .most_inputs = 3},
    {"IsNaN", is_nan, 1, .most_inputs = 1},
    {"IsInf", is_infinite, 1, 1, .attrs = "detect_negative detect_positive"},
    {0}};
