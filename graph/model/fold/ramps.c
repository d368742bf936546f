/* Sizes that a model reads back from a Range, as in `positions[-1] + 1`. A Range of an open length
 * has no elements to follow, so without this each length would take an import. */
#include "../ir.h"

#include <string.h>

static struct size ramp_at(const struct ramp *ramp, struct size index)
{
    return plus(ramp->start, times(index, ramp->step));
}

static struct size first_remapped(const struct node *node)
{
    const struct shape *source = &node->inputs[0]->shape;
    struct size index = SIZE(0);
    for (int i = 0; i < source->rank; i++)
        index = plus(times(index, source->dims[i]), node->starts[i]);
    return index;
}

/* False for a ramp that is empty, or that has wrapped around. */
static bool find_extreme(const struct value *x, bool is_largest, struct size *result)
{
    const struct size count = element_count(&x->shape), first = x->ramp->start,
                      last = ramp_at(x->ramp, minus(count, 1));
    const bool falls = is_less(x->ramp->step, 0);
    *result = falls == is_largest ? first : last;
    return is_less(0, count) && !(falls ? is_less(first, last) : is_less(last, first));
}

static bool pick(const struct node *node, struct size *result)
{
    const struct value *x = node->inputs[0];
    if (node->kind == REMAP) {
        *result = ramp_at(x->ramp, first_remapped(node));
        return true;
    }
    if (node->kind != COMPUTE || strcmp(node->op, "reduce") != 0)
        return false;
    const bool is_largest = has_text(node, "function", "max");
    return (is_largest || has_text(node, "function", "min")) && find_extreme(x, is_largest, result);
}

/* The ramp of a sum or a difference with one known number, or NULL. */
static const struct ramp *shifted(struct graph *g, const struct node *node)
{
    if (node->kind != COMPUTE || strcmp(node->op, "binary") != 0 || node->inputs[2] ||
        node_attr(node, "activation"))
        return NULL;
    const bool adds = has_text(node, "function", "add");
    const int own = adds && !node->inputs[0]->ramp;
    const struct value *x = node->inputs[own], *number = node->inputs[1 - own];
    if (!x->ramp || !is_known(number) || !is_single(number) ||
        !(adds || has_text(node, "function", "sub")))
        return NULL;
    const struct ramp ramp = {
        size_apply(adds ? PLUS : MINUS, x->ramp->start, element_at(number, 0)), x->ramp->step};
    return KEEP(g->scope, ramp);
}

bool fold_ramp(struct graph *g, const struct node *node)
{
    struct value *output = node->outputs[0];
    if (node->foreign || node->kind == OUTPUT || !output || output->shape.dtype != OPD_S64 ||
        !node->input_count || !node->inputs[0])
        return false;
    struct size element;
    if (node->inputs[0]->ramp && is_single(output) && pick(node, &element)) {
        set_elements(g, output, &element);
        return output->per_shape = true;
    }
    output->ramp = node->kind == RESHAPE ? node->inputs[0]->ramp : shifted(g, node);
    return false;
}
