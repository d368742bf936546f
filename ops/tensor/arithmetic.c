/* binary and unary. */
#include "../common/activation.h"
#include "../common/checks.h"
#include "../common/int8.h"

static const char *const binary_names[] = {"add", "sub",        "mul",         "div",  "pow", "max",
                                           "min", "prelu",      "mod",         "fmod", "and", "or",
                                           "xor", "shift_left", "shift_right", NULL};
static const char *const unary_names[] = {
    "exp",  "erf",      "sqrt",  "floor", "ceil",  "trunc", "round", "abs",  "sign",
    "log",  "softplus", "sin",   "cos",   "tan",   "atan",  "asin",  "acos", "sinh",
    "cosh", "asinh",    "acosh", "atanh", "log1p", "expm1", NULL};

static const opd_slot *const binary_inputs[] = {
    [OPD_BINARY_A] = OPD_SLOT("a", OPD_SLOT_IN_PLACE),
    [OPD_BINARY_B] = OPD_SLOT("b", OPD_SLOT_IN_PLACE | OPD_SLOT_OWN_DTYPE),
    [OPD_BINARY_BIAS] = OPD_SLOT("bias", OPD_SLOT_IN_PLACE | OPD_SLOT_OPTIONAL),
    NULL};

enum { FUNCTION, ACTIVATION };
static const opd_attr *const binary_attrs[] = {OPD_ATTR("function", OPD_ATTR_CHOICE,
                                                        .preset = "add", .choices = binary_names,
                                                        .help = "prelu is a, or a * b below 0"),
                                               ACTIVATION_ATTRS, NULL};
static const opd_attr *const unary_attrs[] = {OPD_ATTR("function", OPD_ATTR_CHOICE,
                                                       .choices = unary_names, .required = true,
                                                       .help = "applied to each element"),
                                              NULL};

struct binary_storage {
    opd_binary_params params;
    opd_activation_params activation;
};

static bool is_quantized(const opd_desc *desc)
{
    return opd_is_int8(desc->dtype) && desc->quant_count;
}

static opd_status check_quantized(opd_problem *problem, opd_desc *shape)
{
    const opd_desc *a = problem->inputs[OPD_BINARY_A], *b = problem->inputs[OPD_BINARY_B];
    TRY(check_bytes(a, "a", PER_TENSOR));
    TRY(check_bytes(b, "a has a scale, and b", PER_TENSOR));
    TRY(check_byte_output(problem));
    if (problem->inputs[OPD_BINARY_BIAS])
        return invalid("a has a scale, so there can be no bias");
    if (!broadcast_shapes(shape, b))
        return invalid("b has shape %s, which does not broadcast with %s", opd_shape_text(b).text,
                       opd_shape_text(a).text);
    shape->dtype = problem->outputs[0]->dtype;
    return OPD_OK;
}

static opd_status check_plain(const opd_problem *problem, opd_desc *shape,
                              opd_activation activation)
{
    const opd_dtype of_b = problem->inputs[OPD_BINARY_B]->dtype;
    if (of_b != shape->dtype)
        return invalid("b is %s, but a is %s", opd_dtype_name(of_b), opd_dtype_name(shape->dtype));
    TRY(broadcast_inputs(problem, shape));
    TRY(check_unquantized(problem));
    if (shape->dtype == OPD_BOOL)
        return invalid("a is bool, but must be a number");
    return activation == OPD_IDENTITY ? OPD_OK
                                      : check_float(shape, "there is an activation, and a");
}

static void binary_kernel_type(const opd_problem *problem, opd_kernel_type *key)
{
    if (is_quantized(problem->inputs[OPD_BINARY_A]))
        key->variant = OPD_VARIANT_INT8;
}

static opd_status infer_binary(opd_problem *problem)
{
    struct binary_storage *storage = problem->params;
    opd_desc shape = *problem->inputs[OPD_BINARY_A];
    TRY(activation_read(problem->attrs + ACTIVATION, &storage->activation));
    TRY(is_quantized(&shape) ? check_quantized(problem, &shape)
                             : check_plain(problem, &shape, storage->activation.kind));
    TRY(check_shape(&shape));
    const opd_desc *a = problem->inputs[OPD_BINARY_A];
    if (problem->attrs[FUNCTION]->ints[0] >= OPD_AND && (opd_is_float(a->dtype) || is_quantized(a)))
        return invalid("%s is for plain integers, but a is %s%s",
                       binary_names[problem->attrs[FUNCTION]->ints[0]], opd_dtype_name(a->dtype),
                       is_quantized(a) ? " with a scale" : "");
    opd_shape_like(problem->outputs[0], &shape);
    storage->params =
        (opd_binary_params){sizeof(opd_binary_params),
                            (opd_binary)problem->attrs[FUNCTION]->ints[0], &storage->activation};
    problem->features = OPD_FEATURE_FUNCTION(storage->params.function) |
                        activation_feature(storage->activation.kind) |
                        (problem->inputs[OPD_BINARY_BIAS] ? OPD_FEATURE_BIAS : 0);
    problem->flops = (double)opd_element_count(&shape);
    return OPD_OK;
}

static opd_status infer_unary(opd_problem *problem)
{
    opd_unary_params *params = problem->params;
    *params = (opd_unary_params){sizeof *params, (opd_unary)problem->attrs[FUNCTION]->ints[0]};
    problem->features = OPD_FEATURE_FUNCTION(params->function);
    return infer_like_input(problem);
}

static const char *binary_feature_name(int bit)
{
    if (UINT64_C(1) << bit == OPD_FEATURE_BIAS)
        return "bias";
    const char *name = function_feature_name(binary_names, bit);
    return name ? name : activation_feature_name(bit);
}

FUNCTION_FEATURES(unary_feature_name, unary_names)

const opd_schema arithmetic_ops[] = {
    SCHEMA("binary", "activation(function(a, b) + bias), with broadcasting",
           .inputs = binary_inputs, .outputs = plain_output, .attrs = binary_attrs,
           .params_size = sizeof(struct binary_storage), .infer = infer_binary,
           .get_expected_kernel_type = binary_kernel_type, .feature_name = binary_feature_name),
    SCHEMA("unary", "a function of each element that is no activation", .inputs = plain_input,
           .outputs = plain_output, .attrs = unary_attrs, .params_size = sizeof(opd_unary_params),
           .infer = infer_unary, .feature_name = unary_feature_name),
    {0}};
