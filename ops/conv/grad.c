/* The convolutions' gradients and double gradients. */
#include "../common/activation.h"
#include "../common/checks.h"
#include "conv.h"

enum {
    IMAGE = OPD_SLOT_IMAGE,
    FILTER = OPD_SLOT_FILTER,
    WEIGHTS = OPD_SLOT_WEIGHTS,
    OPTIONAL = OPD_SLOT_OPTIONAL
};

/* `filter` is FILTER, or 0 for a transposed convolution, whose filter has no `filter_format`. */
#define GRAD_INPUT_SLOTS(filter)                                                       \
    {                                                                                  \
        OPD_SLOT("input", IMAGE), OPD_SLOT("filter", WEIGHTS | (filter)),              \
            OPD_SLOT("output_grad", IMAGE), OPD_SLOT("output", IMAGE | OPTIONAL), NULL \
    }
#define GRAD_OUTPUT_SLOTS(filter)                                                               \
    {                                                                                           \
        OPD_SLOT("input_grad", IMAGE | OPTIONAL), OPD_SLOT("filter_grad", OPTIONAL | (filter)), \
            OPD_SLOT("bias_grad", OPTIONAL), OPD_SLOT("residual_grad", IMAGE | OPTIONAL), NULL  \
    }
static const opd_slot *const grad_inputs[2][GRAD_INPUTS + 1] = {GRAD_INPUT_SLOTS(FILTER),
                                                                GRAD_INPUT_SLOTS(0)};
static const opd_slot *const grad_outputs[2][GRAD_OUTPUTS + 1] = {GRAD_OUTPUT_SLOTS(FILTER),
                                                                  GRAD_OUTPUT_SLOTS(0)};

static const opd_slot *const grad_grad_inputs[] = {OPD_SLOT("input", IMAGE),
                                                   OPD_SLOT("filter", FILTER | WEIGHTS),
                                                   OPD_SLOT("output_grad", IMAGE),
                                                   OPD_SLOT("input_grad_grad", IMAGE | OPTIONAL),
                                                   OPD_SLOT("filter_grad_grad", FILTER | OPTIONAL),
                                                   NULL};
static const opd_slot *const grad_grad_outputs[] = {
    OPD_SLOT("output_grad_grad", IMAGE | OPTIONAL), OPD_SLOT("input_grad", IMAGE | OPTIONAL),
    OPD_SLOT("filter_grad", FILTER | OPTIONAL), NULL};

static opd_status read_shared(opd_problem *problem, opd_desc *output)
{
    const opd_conv_params *p = problem->params;
    TRY(check_float(problem->inputs[OPD_CONV_INPUT], "input"));
    TRY(conv_read(problem, output));
    TRY(check_like(problem->inputs[OPD_CONV_OUTPUT_GRAD], "output_grad", output, "the output"));
    for (int i = 0; p->accumulate && i < problem->output_count; i++)
        if (problem->outputs[i] && problem->outputs[i]->layout == OPD_ANY)
            return invalid("accumulate reads the outputs, so their layout cannot be OPD_ANY");
    problem->features = p->accumulate ? OPD_FEATURE_ACCUMULATE : 0;
    return OPD_OK;
}

/* The gradient takes a fused activation's slope from the forward output. That tells the slope only
 * for the relus and clip. */
static opd_status check_mask(const opd_activation_params *activation, const opd_desc *output)
{
    const opd_activation kind = activation->kind;
    if (kind > OPD_CLIP)
        return invalid("a fused %s has no gradient here; use activation_grad",
                       activation_names[kind]);
    if (kind == OPD_LEAKY_RELU && activation->alpha < 0)
        return invalid(
            "a fused leaky_relu with the slope %g has no gradient here; use activation_grad",
            activation->alpha);
    if (kind != OPD_IDENTITY && !output)
        return invalid("the gradient of a fused %s needs the forward 'output'",
                       activation_names[kind]);
    return OPD_OK;
}

static opd_status infer_grad(opd_problem *problem)
{
    const opd_conv_params *p = problem->params;
    opd_desc *const *outputs = problem->outputs;
    opd_desc output;
    TRY(read_shared(problem, &output));
    TRY(check_mask(p->activation, problem->inputs[GRAD_OUTPUT]));
    TRY(check_like(problem->inputs[GRAD_OUTPUT], "output", &output, "output_grad"));
    opd_shape_like(outputs[OPD_INPUT_GRAD], problem->inputs[OPD_CONV_INPUT]);
    opd_shape_like(outputs[OPD_FILTER_GRAD], problem->inputs[OPD_CONV_FILTER]);
    opd_shape_like(outputs[OPD_BIAS_GRAD], OPD_DESC(output.dtype, OPD_ROW_MAJOR, p->out_channels));
    opd_shape_like(outputs[RESIDUAL_GRAD], &output);
    problem->flops *= !!outputs[OPD_INPUT_GRAD] + !!outputs[OPD_FILTER_GRAD];
    return OPD_OK;
}

static opd_status infer_grad_grad(opd_problem *problem)
{
    const opd_conv_params *p = problem->params;
    const opd_desc *const *inputs = problem->inputs;
    opd_desc *const *outputs = problem->outputs;
    opd_desc output;
    TRY(read_shared(problem, &output));
    if (p->activation->kind != OPD_IDENTITY)
        return invalid("a fused %s has no double gradient; use activation_grad",
                       activation_names[p->activation->kind]);
    TRY(check_like(inputs[INPUT_GRAD_GRAD], "input_grad_grad", inputs[OPD_CONV_INPUT], "input"));
    TRY(check_like(inputs[FILTER_GRAD_GRAD], "filter_grad_grad", inputs[OPD_CONV_FILTER],
                   "filter"));
    opd_shape_like(outputs[OUTPUT_GRAD_GRAD], &output);
    opd_shape_like(outputs[SECOND_INPUT_GRAD], inputs[OPD_CONV_INPUT]);
    opd_shape_like(outputs[SECOND_FILTER_GRAD], inputs[OPD_CONV_FILTER]);
    problem->flops *=
        !!inputs[INPUT_GRAD_GRAD] * (!!outputs[OUTPUT_GRAD_GRAD] + !!outputs[SECOND_FILTER_GRAD]) +
        !!inputs[FILTER_GRAD_GRAD] * (!!outputs[OUTPUT_GRAD_GRAD] + !!outputs[SECOND_INPUT_GRAD]);
    return OPD_OK;
}

#define GRAD(forward, kind, is_transposed, ...)                                               \
    CONV_SCHEMA(forward "_grad", "the gradients of " forward, kind, .gradient_of = (forward), \
                .inputs = grad_inputs[is_transposed], .outputs = grad_outputs[is_transposed], \
                .attrs = (is_transposed) ? transposed_grad_attrs : conv_grad_attrs,           \
                .takes_no_kernels = (is_transposed), .infer = infer_grad,                     \
                .lower = conv_grad_lower,                                                     \
                .separable_features = OPD_FEATURE_RELU_BEFORE | OPD_FEATURE_ACCUMULATE,       \
                .updating_features = OPD_FEATURE_ACCUMULATE, .unfuse = conv_unfuse,           \
                .add_unfused = conv_add_unfused_pass, __VA_ARGS__)
#define GRAD_GRAD(forward, kind)                                                              \
    CONV_SCHEMA(forward "_grad_grad", "the gradients of " forward "_grad", kind,              \
                .gradient_of = (forward), .special_case_of = forward "_grad",                 \
                .inputs = grad_grad_inputs, .outputs = grad_grad_outputs,                     \
                .attrs = conv_grad_attrs, .takes_no_kernels = true, .infer = infer_grad_grad, \
                .updating_features = OPD_FEATURE_ACCUMULATE, .lower = conv_grad_grad_lower)

const opd_schema conv_grad_ops[] = {
    GRAD("conv2d", plain_2d, false, DENSE),
    GRAD_GRAD("conv2d", plain_2d),
    GRAD("conv3d", plain_3d, false, DENSE),
    GRAD_GRAD("conv3d", plain_3d),
    GRAD("depthwise_conv2d", depthwise_2d, false, DEPTHWISE, .special_case_of = "conv2d_grad"),
    GRAD_GRAD("depthwise_conv2d", depthwise_2d),
    GRAD("conv2d_transpose", transposed_2d, true, .special_case_of = "conv2d_grad"),
    GRAD("conv3d_transpose", transposed_3d, true, .special_case_of = "conv3d_grad"),
    {0}};
