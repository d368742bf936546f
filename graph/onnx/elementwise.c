/* Activations and arithmetic. */
#include "importer.h"

#include <math.h>
#include <string.h>

static struct node *activation_node(const struct site *s, const char *name)
{
    struct node *node = node_of(s->g, "activation", s->in[0], NULL);
    set_text(s->g, node, "activation", name);
    return node;
}

static struct value *activation(struct site *s)
{
    if (s->in[0]->desc.dtype != OPD_F32 && strcmp(s->ours, "relu") == 0)
        return with_scalar(s->g, "max", s->in[0], 0);
    const bool by_tanh = strcmp(text_attr(s, "approximate", "none"), "tanh") == 0;
    struct node *node = activation_node(s, by_tanh ? "gelu_tanh" : s->ours);
    if (strcmp(s->ours, "hard_sigmoid") == 0) {
        set_float(s->g, node, "alpha", float_attr(s, "alpha", 0.2));
        set_float(s->g, node, "beta", float_attr(s, "beta", 0.5));
    } else if (find_attr(s->proto, "alpha")) {
        set_float(s->g, node, "alpha", float_attr(s, "alpha", 0));
    }
    return node_emit(s->g, node, &s->in[0]->desc);
}

static struct value *clip(struct site *s)
{
    double bounds[] = {float_attr(s, "min", -INFINITY), float_attr(s, "max", INFINITY)};
    struct value *x = s->in[0];
    bool known = x->desc.dtype == OPD_F32;
    for (int i = 0; i < 2; i++) {
        const struct value *bound = s->in[1 + i];
        known &= !bound || (is_constant(bound) && opd_element_count(&bound->desc) == 1);
        bounds[i] = known && bound ? constant_float(bound, 0) : bounds[i];
    }
    if (!known || isnan(bounds[0]) || isnan(bounds[1])) {
        x = s->in[1] ? binary(s->g, "max", x, s->in[1]) : x;
        return s->in[2] ? binary(s->g, "min", x, s->in[2]) : x;
    }
    const bool is_relu6 = bounds[0] == 0 && bounds[1] == 6;
    struct node *node = activation_node(s, is_relu6 ? "relu6" : "clip");
    if (!is_relu6) {
        set_float(s->g, node, "alpha", fmin(bounds[0], bounds[1]));
        set_float(s->g, node, "beta", bounds[1]);
    }
    return node_emit(s->g, node, &x->desc);
}

static struct value *function(struct site *s)
{
    return unary(s->g, s->ours, s->in[0]);
}

static struct value *negate(struct site *s)
{
    return with_scalar(s->g, "mul", s->in[0], -1);
}

/* Opset 6 says where the second operand's axes go. */
static struct value *second_operand(const struct site *s)
{
    const int rank = s->in[0]->desc.rank;
    if (!int_attr(s, "broadcast", 0) || !find_attr(s->proto, "axis"))
        return s->in[1];
    return align_at(s->g, s->in[1], rank, axis_in(int_attr(s, "axis", 0), rank));
}

static struct value *arithmetic(struct site *s)
{
    return binary(s->g, s->ours, s->in[0], second_operand(s));
}

static struct value *variadic(struct site *s)
{
    struct value *result = s->in[0];
    for (int i = 1; i < s->input_count; i++)
        result = binary(s->g, s->ours, result, s->in[i]);
    return result;
}

static struct value *power(struct site *s)
{
    struct value *base = s->in[0], *exponent = second_operand(s);
    const opd_dtype dtype = base->desc.dtype;
    if (is_constant(exponent) && opd_element_count(&exponent->desc) == 1 &&
        constant_float(exponent, 0) == 2)
        return binary(s->g, "mul", base, expand(s->g, base, &exponent->desc));
    const opd_dtype working = dtype != OPD_F32 && exponent->desc.dtype == OPD_F32 ? OPD_F64 : dtype;
    return cast(s->g, binary(s->g, "pow", cast(s->g, base, working), cast(s->g, exponent, working)),
                dtype);
}

/* In opset 6, a list of slopes is by channel. */
static struct value *prelu(struct site *s)
{
    struct value *x = s->in[0], *slope = s->in[1];
    if (s->opset < 7 && slope->desc.rank == 1 && x->desc.rank > 1)
        slope = align_at(s->g, slope, x->desc.rank, 1);
    return binary(s->g, "prelu", x, slope);
}

static bool holds_all_of(opd_dtype wide, opd_dtype narrow)
{
    return wide == narrow || element_bytes(wide) > element_bytes(narrow);
}

/* Keeps the bits that `narrow` has room for. A product wraps, so multiplying shifts the others out,
 * and dividing brings these back with their sign. */
static struct value *low_bits(struct graph *g, struct value *x, opd_dtype narrow)
{
    x = element_bytes(x->desc.dtype) == 1 ? cast(g, x, OPD_S32) : x;
    const double shift = ldexp(1, 8 * (int)(element_bytes(x->desc.dtype) - element_bytes(narrow)));
    x = narrow == OPD_U8 ? with_scalar(g, "sub", x, 128) : x;
    x = with_scalar(g, "div", with_scalar(g, "mul", x, shift), shift);
    return narrow == OPD_U8 ? with_scalar(g, "add", x, 128) : x;
}

static struct value *convert(struct site *s)
{
    if (!find_attr(s->proto, "to"))
        refuse("it needs the attribute to");
    const opd_dtype from = s->in[0]->desc.dtype, to = dtype_of(int_attr(s, "to", 0));
    const bool wraps = !is_float(from) && !is_float(to) && !holds_all_of(to, from);
    return cast(s->g, wraps ? low_bits(s->g, s->in[0], to) : s->in[0], to);
}

static struct value *identity(struct site *s)
{
    const struct value *training = fixed(s, 2), *ratio = s->in[1];
    if (training && opd_element_count(&training->desc) && constant_int(training, 0) &&
        !(ratio && is_constant(ratio) && opd_element_count(&ratio->desc) &&
          !constant_float(ratio, 0)))
        decline("training_mode is not supported");
    return s->in[0];
}

const struct importer elementwise_importers[] = {
    {"Relu", activation, 1, 1, .ours = "relu"},
    {"LeakyRelu", activation, 1, 1, "alpha", .ours = "leaky_relu"},
    {"Sigmoid", activation, 1, 1, .ours = "sigmoid"},
    {"HardSigmoid", activation, 1, 1, "alpha beta", .ours = "hard_sigmoid"},
    {"HardSwish", activation, 1, 1, .ours = "hard_swish"},
    {"Tanh", activation, 1, 1, .ours = "tanh"},
    {"Elu", activation, 1, 1, "alpha", .ours = "elu"},
    {"Gelu", activation, 1, 1, "approximate=none|tanh", .ours = "gelu"},
    {"Clip", clip, 1, 3, .attrs = "min max"},
    {"PRelu", prelu, 2, .most_inputs = 2},
    {"Erf", function, 1, 1, .ours = "erf"},
    {"Exp", function, 1, 1, .ours = "exp"},
    {"Sqrt", function, 1, 1, .ours = "sqrt"},
    {"Floor", function, 1, 1, .ours = "floor"},
    {"Ceil", function, 1, 1, .ours = "ceil"},
    {"Neg", negate, 1, .most_inputs = 1},
    {"Add", arithmetic, 2, 2, "axis broadcast", .ours = "add"},
    {"Sub", arithmetic, 2, 2, "axis broadcast", .ours = "sub"},
    {"Mul", arithmetic, 2, 2, "axis broadcast", .ours = "mul"},
    {"Div", arithmetic, 2, 2, "axis broadcast", .ours = "div"},
    {"Pow", power, 2, 2, .attrs = "axis broadcast"},
    {"Sum", variadic, 1, ANY_NUMBER, .ours = "add"},
    {"Max", variadic, 1, ANY_NUMBER, .ours = "max"},
    {"Min", variadic, 1, ANY_NUMBER, .ours = "min"},
    {"Cast", convert, 1, 1, .attrs = "to saturate round_mode"},
    {"Identity", identity, 1, .most_inputs = 1},
    {"Dropout", identity, 1, 3, "ratio seed is_test=1", .fixed_inputs = FROM_INPUT(2),
     .spare_inputs = 1 << 1, .left_out = "mask"},
    {0}};
