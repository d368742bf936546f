/* Takes into an `attention` node what leads up to its operands: factors, transpositions, key heads
 * that are repeated for their group, the concatenation with the past, and a mask's conversion. */
#include "passes.h"

#include <math.h>

/* An operand is `base` times `factor`, with each matrix perhaps transposed, and repeated. */
struct operand {
    struct value *base;
    double factor;
    bool is_transposed;
    int64_t repeats;
};

/* How often the node repeats each of its input's matrices, if that is all that it does. Or 0. */
static int64_t repeats_of(const struct node *node)
{
    const struct shape *result = &node->outputs[0]->shape;
    const int axis = result->rank - 3;
    if (node->kind != REMAP || axis < 0 || !is_fixed(result->dims[axis]))
        return 0;
    struct shape single = *result;
    single.dims[axis] = SIZE(1);
    bool repeats = is_surely_shape(&single, &node->inputs[0]->shape);
    for (int i = 0; i < result->rank; i++)
        repeats &= node->remap->axis[i] == i && node->remap->step[i] == (i != axis) &&
                   is_surely(node->starts[i], 0);
    return repeats ? pinned(result->dims[axis]) : 0;
}

/* A factor that is far from 1 stays where it is, as it may keep a product within range. */
static bool take_factor(struct operand *o, const struct node *node)
{
    const bool divides = is_bare_binary(node, "div");
    for (int i = 0; i < (divides ? 1 : is_bare_binary(node, "mul") ? 2 : 0); i++) {
        const double number =
            is_number(node->inputs[1 - i]) ? constant_float(node->inputs[1 - i], 0) : 0;
        const double factor = divides ? o->factor / number : o->factor * number;
        if (fabs(factor) > 0x1p-16 && fabs(factor) < 0x1p16) {
            o->factor = factor;
            o->base = node->inputs[i];
            return true;
        }
    }
    return false;
}

/* The repeats must divide `group`. */
static struct operand trace_operand(struct value *x, bool takes_factors, int64_t group)
{
    struct operand o = {x, 1, false, 1};
    for (const struct node *node = x->producer; node; node = o.base->producer) {
        if (takes_factors && take_factor(&o, node))
            continue;
        const int64_t repeats = repeats_of(node);
        if (repeats && group / o.repeats % repeats == 0)
            o.repeats *= repeats;
        else if (is_transposition(node))
            o.is_transposed = !o.is_transposed;
        else if (node->kind != RESHAPE || !keeps_matrices(node))
            break;
        o.base = node->inputs[0];
    }
    return o;
}

static void set_operand(struct graph *g, struct node *node, int slot, struct operand o)
{
    struct shape shape = node->inputs[slot]->shape;
    shape.dims[1] = over(shape.dims[1], o.repeats);
    node->inputs[slot] = reshape_like(g, o.is_transposed ? transposed(g, o.base) : o.base, &shape);
}

/* The key and the value lose their repeats only if they have the same. */
static void shorten_operands(struct graph *g, struct node *node)
{
    struct value *const *in = node->inputs;
    const bool has_past = in[OPD_ATTENTION_PAST_KEY];
    const struct size heads = in[OPD_ATTENTION_KEY]->shape.dims[1];
    struct attr *scale = node_attr(node, "scale");
    const bool takes_factors = fabs(scale->floats[0]) > 0x1p-64 && fabs(scale->floats[0]) < 0x1p64;
    struct operand key, value;
    for (int64_t group = !has_past && is_fixed(heads) && pinned(heads) ? pinned(heads) : 1;;
         group = 1) {
        key = trace_operand(in[OPD_ATTENTION_KEY], takes_factors && !has_past, group);
        value = trace_operand(in[OPD_ATTENTION_VALUE], false, group);
        if (key.repeats == value.repeats)
            break;
    }
    const struct operand query = trace_operand(in[OPD_ATTENTION_QUERY], takes_factors, 1);
    scale->floats[0] *= query.factor * key.factor;
    set_operand(g, node, OPD_ATTENTION_QUERY, query);
    set_operand(g, node, OPD_ATTENTION_KEY, key);
    set_operand(g, node, OPD_ATTENTION_VALUE, value);
}

static bool joins_two_runs(const struct node *node)
{
    return node && node->kind == CONCAT && node->axis == 2 && node->input_count == 2;
}

/* A window counts from the end of the past, so it must keep the one that it has. */
static void split_past(struct node *node)
{
    struct value **in = node->inputs;
    const struct node *keys = in[OPD_ATTENTION_KEY]->producer,
                      *values = in[OPD_ATTENTION_VALUE]->producer;
    if (in[OPD_ATTENTION_PAST_KEY] || node_attr(node, "left_window") || !joins_two_runs(keys) ||
        !joins_two_runs(values) ||
        !is_surely(keys->inputs[1]->shape.dims[2], values->inputs[1]->shape.dims[2]))
        return;
    in[OPD_ATTENTION_PAST_KEY] = keys->inputs[0];
    in[OPD_ATTENTION_KEY] = keys->inputs[1];
    in[OPD_ATTENTION_PAST_VALUE] = values->inputs[0];
    in[OPD_ATTENTION_VALUE] = values->inputs[1];
}

/* The condition, if `mask` is where(condition, 0, -infinity). Otherwise the mask itself. */
static struct value *as_flags(struct value *mask)
{
    const struct node *node = mask ? mask->producer : NULL;
    return node && node_is(node, "where", NULL) && is_number_of(node->inputs[OPD_WHERE_YES], 0) &&
                   is_number_of(node->inputs[OPD_WHERE_NO], -INFINITY)
               ? node->inputs[OPD_WHERE_CONDITION]
               : mask;
}

void shorten_attention(struct graph *g, struct node *node)
{
    if (!node_is(node, "attention", NULL) || node->inputs[0]->shape.dtype != OPD_F32)
        return;
    shorten_operands(g, node);
    split_past(node);
    node->inputs[OPD_ATTENTION_MASK] = as_flags(node->inputs[OPD_ATTENTION_MASK]);
}
