/* Activations that exporters spell out as several operators. */
#include "passes.h"

#include <math.h>

static bool is_near(double value, double wanted)
{
    return fabs(value - wanted) < 1e-6;
}

/* x, if `value` is function(x, number) and has the shape of x. Otherwise NULL. */
static struct value *operand_of(const struct value *value, const char *function, double number)
{
    const struct node *node = value ? value->producer : NULL;
    if (!node || !is_bare_binary(node, function))
        return NULL;
    const int orders = node_is(node, "binary", "div") ? 1 : 2;
    for (int i = 0; i < orders; i++)
        if (is_number(node->inputs[1 - i]) &&
            is_near(constant_float(node->inputs[1 - i], 0), number))
            return node->inputs[i];
    return NULL;
}

/* Whether `gate` is 1 + erf(x / sqrt(2)). */
static bool is_gelu_gate(const struct value *gate, const struct value *x)
{
    const struct value *erf = operand_of(gate, "add", 1);
    if (!x || !erf || !node_is(erf->producer, "unary", "erf"))
        return false;
    const struct value *scaled = erf->producer->inputs[0];
    return operand_of(scaled, "div", M_SQRT2) == x || operand_of(scaled, "mul", M_SQRT1_2) == x;
}

/* Whether `gate` is x + 3, clipped to from 0 to 6. */
static bool is_clipped_gate(const struct value *gate, const struct value *x)
{
    return gate && node_is(gate->producer, "activation", "relu6") &&
           operand_of(gate->producer->inputs[0], "add", 3) == x;
}

/* x, if `value` is a sixth of it. Otherwise NULL. */
static struct value *six_times(const struct value *value)
{
    struct value *whole = operand_of(value, "div", 6);
    return whole ? whole : operand_of(value, "mul", 1.0 / 6);
}

/* What x * gate is, or NULL. */
static const char *gated(const struct value *x, const struct value *gate)
{
    const struct node *node = gate->producer;
    if (node_is(node, "activation", "sigmoid") && node->inputs[0] == x)
        return "swish";
    if (node_is(node, "activation", "hard_sigmoid") && node->inputs[0] == x &&
        is_near(node_attr(node, "alpha")->floats[0], 1.0 / 6) &&
        is_near(node_attr(node, "beta")->floats[0], 0.5))
        return "hard_swish";
    if (is_clipped_gate(six_times(gate), x))
        return "hard_swish";
    return is_gelu_gate(operand_of(gate, "mul", 0.5), x) ? "gelu" : NULL;
}

static void activate(struct graph *g, struct node *node, const char *activation, struct value *x,
                     const struct value *gate)
{
    become(g, node, "activation", x, gate->producer->sources);
    set_text(g, node, "activation", activation);
}

void recognize_activation(struct graph *g, struct node *node)
{
    if (node->outputs[0]->shape.dtype != OPD_F32)
        return;
    const struct value *sixfold = six_times(node->outputs[0]);
    for (int i = 0; i < 2 && sixfold && is_bare_binary(sixfold->producer, "mul"); i++) {
        struct value *const *factors = sixfold->producer->inputs;
        if (is_clipped_gate(factors[1 - i], factors[i]))
            activate(g, node, "hard_swish", factors[i], factors[1 - i]);
    }
    const struct value *doubled = operand_of(node->outputs[0], "mul", 0.5);
    for (int i = 0; i < 2 && is_bare_binary(node, "mul"); i++) {
        struct value *x = node->inputs[i], *gate = node->inputs[1 - i];
        struct value *const *factors =
            doubled && is_bare_binary(doubled->producer, "mul") ? doubled->producer->inputs : NULL;
        if (gated(x, gate))
            activate(g, node, gated(x, gate), x, gate);
        else if (is_gelu_gate(gate, operand_of(x, "mul", 0.5)))
            activate(g, node, "gelu", operand_of(x, "mul", 0.5), gate);
        else if (factors && is_gelu_gate(factors[1 - i], factors[i]))
            activate(g, node, "gelu", factors[i], factors[1 - i]);
    }
}
