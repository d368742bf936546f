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

/* The other operand, if `value` is that function of `x` and another, in either order. Or NULL. */
static const struct value *partner_of(const struct value *value, const char *function,
                                      const struct value *x)
{
    const struct node *node = value ? value->producer : NULL;
    if (!node || !is_bare_binary(node, function))
        return NULL;
    return node->inputs[0] == x ? node->inputs[1] : node->inputs[1] == x ? node->inputs[0] : NULL;
}

/* Whether `value` is a product of `power` times x and of numbers, which it multiplies `factor` by.
 */
static bool is_power(const struct value *value, const struct value *x, int power, double *factor)
{
    enum { MOST_STEPS = 6 };
    for (int step = 0; step < MOST_STEPS && value != x; step++) {
        const struct node *node = value->producer;
        if (is_bare_binary(node, "pow"))
            return node->inputs[0] == x && is_number_of(node->inputs[1], power);
        if (!is_bare_binary(node, "mul"))
            return false;
        const int i = node->inputs[0] == x || is_number(node->inputs[0]) ? 0 : 1;
        const int own = is_number(node->inputs[1 - i]) ? 1 - i : i;
        if (is_number(node->inputs[own]))
            *factor *= constant_float(node->inputs[own], 0);
        else if (node->inputs[own] != x || !--power)
            return false;
        value = node->inputs[1 - own];
    }
    return value == x && power == 1;
}

static bool is_term(const struct value *value, const struct value *x, int power, double factor)
{
    double own = 1;
    return value && is_power(value, x, power, &own) && is_near(own, factor);
}

/* Whether `value` is c (x + k x^3), or (c x) (1 + k x^2). */
static bool is_gelu_cubic(const struct value *value, const struct value *x)
{
    const double c = M_2_SQRTPI * M_SQRT1_2, k = 0.044715;
    if (is_term(partner_of(operand_of(value, "mul", c), "add", x), x, 3, k))
        return true;
    for (int i = 0; i < 2 && is_bare_binary(value->producer, "mul"); i++)
        if (is_term(value->producer->inputs[i], x, 1, c) &&
            is_term(operand_of(value->producer->inputs[1 - i], "add", 1), x, 2, k))
            return true;
    return false;
}

/* "gelu" if `gate` is 1 + erf(x / sqrt(2)), "gelu_tanh" if it is the usual fit to that, or NULL. */
static const char *gelu_with(const struct value *gate, const struct value *x)
{
    const struct value *curve = x ? operand_of(gate, "add", 1) : NULL;
    if (!curve)
        return NULL;
    const struct node *node = curve->producer;
    if (node_is(node, "activation", "tanh"))
        return is_gelu_cubic(node->inputs[0], x) ? "gelu_tanh" : NULL;
    return node_is(node, "unary", "erf") && (operand_of(node->inputs[0], "div", M_SQRT2) == x ||
                                             operand_of(node->inputs[0], "mul", M_SQRT1_2) == x)
               ? "gelu"
               : NULL;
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
    return gelu_with(operand_of(gate, "mul", 0.5), x);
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
        struct value *x = node->inputs[i], *gate = node->inputs[1 - i],
                     *whole = operand_of(x, "mul", 0.5);
        struct value *const *factors =
            doubled && is_bare_binary(doubled->producer, "mul") ? doubled->producer->inputs : NULL;
        if (gated(x, gate))
            activate(g, node, gated(x, gate), x, gate);
        else if (gelu_with(gate, whole))
            activate(g, node, gelu_with(gate, whole), whole, gate);
        else if (factors && gelu_with(factors[1 - i], factors[i]))
            activate(g, node, gelu_with(factors[1 - i], factors[i]), factors[i], factors[1 - i]);
    }
}
