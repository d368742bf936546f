/* Activations and arithmetic. */
#include "../../importer.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static struct value *activation(struct site *s)
{
    if (!opd_is_float(s->in[0]->shape.dtype) && strcmp(s->ours, "relu") == 0)
        return with_scalar(s->g, "max", s->in[0], 0);
    const bool by_tanh = strcmp(text_attr(s, "approximate", "none"), "tanh") == 0;
    const double parameters[] = {float_attr(s, "alpha", 0.2), float_attr(s, "beta", 0.5)};
    /* Only HardSigmoid's defaults are not the operator's. */
    const int count = strcmp(s->ours, "hard_sigmoid") == 0 ? 2 : has_attr(s, "alpha");
    return activated_by(s->g, by_tanh ? "gelu_tanh" : s->ours, s->in[0], count, parameters);
}

static struct value *clip(struct site *s)
{
    double bounds[] = {float_attr(s, "min", -INFINITY), float_attr(s, "max", INFINITY)};
    struct value *x = s->in[0];
    bool known = opd_is_float(x->shape.dtype);
    for (int i = 0; i < 2; i++) {
        const struct value *bound = s->in[1 + i];
        known &= !bound || is_number(bound);
        bounds[i] = known && bound ? constant_float(bound, 0) : bounds[i];
    }
    if (!known || isnan(bounds[0]) || isnan(bounds[1])) {
        x = s->in[1] ? binary(s->g, "max", x, s->in[1]) : x;
        return s->in[2] ? binary(s->g, "min", x, s->in[2]) : x;
    }
    if (bounds[0] == 0 && bounds[1] == 6)
        return activated(s->g, "relu6", x);
    return activated_by(s->g, "clip", x, 2, (double[]){fmin(bounds[0], bounds[1]), bounds[1]});
}

static struct value *function(struct site *s)
{
    return unary(s->g, s->ours, s->in[0]);
}

/* Only these can be found by name. Any other may be no ONNX operator, or mean something else. */
static const char plain_functions[] =
    " Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 "
    "Floor Log Log1p Round Sin Sinh Softplus Sqrt Tan ";

const struct importer *unary_importer(struct scope *scope, const char *type)
{
    if (!strstr(plain_functions, label(" %s ", type).text))
        return NULL;
    const opd_attr *functions =
        declared_attr(find_op(scope->context, "opdock", "unary"), "function");
    for (const char *const *name = functions->choices; *name; name++)
        if (strcasecmp(type, *name) == 0) {
            const struct importer importer = {type, function, 1, 1, .ours = *name};
            return KEEP(scope, importer);
        }
    return NULL;
}

static struct value *negate(struct site *s)
{
    return with_scalar(s->g, "mul", s->in[0], -1);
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
    const opd_dtype dtype = base->shape.dtype;
    if (is_number(exponent) && constant_float(exponent, 0) == 2)
        return binary(s->g, "mul", base, expand(s->g, base, &exponent->shape));
    const opd_dtype working =
        !opd_is_float(dtype) && opd_is_float(exponent->shape.dtype) ? OPD_F64 : dtype;
    return cast(s->g, binary(s->g, "pow", cast(s->g, base, working), cast(s->g, exponent, working)),
                dtype);
}

/* In opset 6, a list of slopes is by channel. */
static struct value *prelu(struct site *s)
{
    struct value *x = s->in[0], *slope = s->in[1];
    if (s->opset < 7 && slope->shape.rank == 1 && x->shape.rank > 1)
        slope = align_at(s->g, slope, x->shape.rank, 1);
    return binary(s->g, "prelu", x, slope);
}

static struct value *convert(struct site *s)
{
    if (!has_attr(s, "to"))
        refuse("it needs the attribute to");
    return wrapping_cast(s->g, s->in[0], dtype_of(int_attr(s, "to", 0)));
}

static struct value *convert_like(struct site *s)
{
    return wrapping_cast(s->g, s->in[0], type_in_file(s, 1));
}

static struct value *absolute(struct site *s)
{
    return magnitude(s->g, s->in[0]);
}

static struct value *sign(struct site *s)
{
    struct value *x = s->in[0];
    if (opd_is_float(x->shape.dtype))
        return unary(s->g, "sign", x);
    return with_scalar(s->g, "min",
                       is_unsigned(x->shape.dtype) ? x : with_scalar(s->g, "max", x, -1), 1);
}

static struct value *reciprocal(struct site *s)
{
    return binary(s->g, "div", constant_scalar(s->g, s->in[0]->shape.dtype, 1), s->in[0]);
}

static struct value *modulo(struct site *s)
{
    return binary(s->g, int_attr(s, "fmod", 0) ? "fmod" : "mod", s->in[0], s->in[1]);
}

static struct value *mean(struct site *s)
{
    return with_scalar(s->g, "div", variadic(s), s->input_count);
}

static struct value *softsign(struct site *s)
{
    return binary(s->g, "div", s->in[0], with_scalar(s->g, "add", unary(s->g, "abs", s->in[0]), 1));
}

static struct value *mish(struct site *s)
{
    return binary(s->g, "mul", s->in[0],
                  activated(s->g, "tanh", unary(s->g, "softplus", s->in[0])));
}

static struct value *swish(struct site *s)
{
    const double alpha = float_attr(s, "alpha", 1);
    if (alpha == 1)
        return activated(s->g, "swish", s->in[0]);
    return binary(s->g, "mul", s->in[0],
                  activated(s->g, "sigmoid", with_scalar(s->g, "mul", s->in[0], alpha)));
}

static struct value *gated_unit(struct site *s)
{
    if (!is_equal_shape(&s->in[0]->shape, &s->in[1]->shape))
        refuse("its gate is %s, but its value is %s", shape_text(&s->in[0]->shape).text,
               shape_text(&s->in[1]->shape).text);
    return binary(s->g, "mul", s->ours ? activation(s) : swish(s), s->in[1]);
}

static struct value *selu(struct site *s)
{
    const double alpha = float_attr(s, "alpha", 1.6732632423543772);
    return with_scalar(s->g, "mul", activated_by(s->g, "elu", s->in[0], 1, &alpha),
                       float_attr(s, "gamma", 1.0507009873554805));
}

/* A scaled elu serves for a positive alpha. Any other needs the specification's formula. */
static struct value *celu(struct site *s)
{
    struct graph *g = s->g;
    const double alpha = float_attr(s, "alpha", 1);
    struct value *scaled = with_scalar(g, "div", s->in[0], alpha);
    if (alpha > 0)
        return with_scalar(g, "mul", activated(g, "elu", scaled), alpha);
    struct value *curve =
        with_scalar(g, "mul", with_scalar(g, "sub", unary(g, "exp", scaled), 1), alpha);
    return binary_with_bias(g, "min", curve, constant_scalar(g, curve->shape.dtype, 0),
                            activated(g, "relu", s->in[0]));
}

static struct value *thresholded_relu(struct site *s)
{
    struct graph *g = s->g;
    const opd_dtype dtype = s->in[0]->shape.dtype;
    return where(g,
                 compare(g, "less", constant_scalar(g, dtype, float_attr(s, "alpha", 1)), s->in[0]),
                 s->in[0], constant_scalar(g, dtype, 0));
}

static struct value *shrink(struct site *s)
{
    struct graph *g = s->g;
    const opd_dtype dtype = s->in[0]->shape.dtype;
    const double edge = float_attr(s, "lambd", 0.5), bias = float_attr(s, "bias", 0);
    struct value *x = cast(g, s->in[0], opd_is_float(dtype) ? dtype : OPD_F64);
    struct value *above =
        where(g, compare(g, "less", constant_scalar(g, x->shape.dtype, edge), x),
              with_scalar(g, "sub", x, bias), constant_scalar(g, x->shape.dtype, 0));
    return cast(
        g, where(g, compare_scalar(g, "less", x, -edge), with_scalar(g, "add", x, bias), above),
        dtype);
}

static struct value *invert_bits(struct site *s)
{
    return with_scalar(s->g, "xor", s->in[0], -1);
}

static struct value *shift_bits(struct site *s)
{
    if (!has_attr(s, "direction"))
        refuse("it needs the attribute direction");
    return binary(s->g,
                  strcmp(text_attr(s, "direction", ""), "LEFT") ? "shift_right" : "shift_left",
                  s->in[0], s->in[1]);
}

static struct value *reinterpret(struct site *s)
{
    if (!has_attr(s, "to"))
        refuse("it needs the attribute to");
    return bit_cast(s->g, converted(s->g, s->in[0], type_in_file(s, 0)),
                    dtype_of(int_attr(s, "to", 0)));
}

static struct value *identity(struct site *s)
{
    const struct value *training = fixed(s, 2), *ratio = s->in[1];
    if (training && count_of(training) && constant_int(training, 0) &&
        !(ratio && is_constant(ratio) && count_of(ratio) && !constant_float(ratio, 0)))
        decline("training_mode is not supported");
    if (is_wanted(s, 1)) {
        struct shape mask = s->in[0]->shape;
        mask.dtype = s->opset < 10 ? mask.dtype : OPD_BOOL;
        s->out[1] = filled(s->g, &mask, 1);
    }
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
    {"Abs", absolute, 1, .most_inputs = 1},
    {"Sign", sign, 1, .most_inputs = 1},
    {"Reciprocal", reciprocal, 1, .most_inputs = 1},
    {"Softsign", softsign, 1, .most_inputs = 1},
    {"Mish", mish, 1, .most_inputs = 1},
    {"Swish", swish, 1, 1, .attrs = "alpha"},
    {"SwiGLU", gated_unit, 2, 2, .attrs = "alpha"},
    {"GeGLU", gated_unit, 2, 2, "approximate=none|tanh", .ours = "gelu"},
    {"Selu", selu, 1, 1, .attrs = "alpha gamma"},
    {"Celu", celu, 1, 1, .attrs = "alpha"},
    {"Mod", modulo, 2, 2, .attrs = "fmod"},
    {"Mean", mean, 1, ANY_NUMBER, .ours = "add"},
    {"CastLike", convert_like, 2, 2, .attrs = "saturate round_mode"},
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
    {"ThresholdedRelu", thresholded_relu, 1, 1, .attrs = "alpha"},
    {"Shrink", shrink, 1, 1, .attrs = "bias lambd"},
    {"BitwiseAnd", arithmetic, 2, 2, .ours = "and"},
    {"BitwiseOr", arithmetic, 2, 2, .ours = "or"},
    {"BitwiseXor", arithmetic, 2, 2, .ours = "xor"},
    {"BitwiseNot", invert_bits, 1, .most_inputs = 1},
    {"BitShift", shift_bits, 2, 2, .attrs = "direction=LEFT|RIGHT"},
    {"BitCast", reinterpret, 1, 1, .attrs = "to"},
    {"Identity", identity, 1, .most_inputs = 1},
    {"Dropout", identity, 1, 3, "ratio seed is_test=1", .fixed_inputs = FROM_INPUT(2),
     .spare_inputs = 1 << 1},
    {0}};
