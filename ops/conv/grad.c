/* The convolutions' gradients and double gradients. */
#include "../../runtime/plan/planner.h"
#include "../common/checks.h"
#include "../families.h"
#include "../tensor/elementwise.h"
#include "conv.h"

enum {
    IMAGE = OPD_SLOT_IMAGE,
    FILTER = OPD_SLOT_FILTER,
    WEIGHTS = OPD_SLOT_WEIGHTS,
    OPTIONAL = OPD_SLOT_OPTIONAL
};

/* A transposed convolution's filter has one format. */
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
    return OPD_OK;
}

static const char *name_of(opd_activation kind)
{
    return activation_attr.choices[kind];
}

/* Only for these does the output tell the slope. */
static opd_status check_mask(const opd_activation_params *activation, const opd_desc *output)
{
    const opd_activation kind = activation->kind;
    if (kind > OPD_CLIP)
        return invalid("a fused %s has no gradient here; use activation_grad", name_of(kind));
    if (kind == OPD_LEAKY_RELU && activation->alpha < 0)
        return invalid(
            "a fused leaky_relu with the slope %g has no gradient here; use activation_grad",
            activation->alpha);
    if (kind != OPD_IDENTITY && !output)
        return invalid("the gradient of a fused %s needs the forward 'output'", name_of(kind));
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
                       name_of(p->activation->kind));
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

static opd_status add(struct registry *registry, const char *forward, struct conv_kind kind)
{
    struct arena *arena = registry->arena;
    const char *plain = kind.axes == 2 ? "conv2d_grad" : "conv3d_grad";
    const opd_schema grad = {.name = arena_print(arena, "%s_grad", forward),
                             .help = arena_print(arena, "the gradients of %s", forward),
                             .inputs = grad_inputs[kind.transposed],
                             .outputs = grad_outputs[kind.transposed],
                             .infer = infer_grad,
                             .special_case_of = kind.depthwise || kind.transposed ? plain : NULL,
                             .gradient_of = forward};
    struct op_rules rules = conv_pass_rules;
    rules.borrows_kernels = kind.transposed;
    TRY(conv_add_op(registry, grad, kind, rules));
    if (kind.transposed)
        return OPD_OK;
    const opd_schema grad_grad = {.name = arena_print(arena, "%s_grad_grad", forward),
                                  .help = arena_print(arena, "the gradients of %s", grad.name),
                                  .inputs = grad_grad_inputs,
                                  .outputs = grad_grad_outputs,
                                  .infer = infer_grad_grad,
                                  .special_case_of = grad.name,
                                  .gradient_of = forward};
    static const struct lowering lowering = {.lower = conv_grad_grad_lower};
    return conv_add_op(registry, grad_grad, kind,
                       (struct op_rules){.borrows_kernels = true, .lowering = &lowering});
}

opd_status add_conv_grad_ops(struct registry *registry)
{
    TRY(add(registry, "conv2d", (struct conv_kind){.axes = 2}));
    TRY(add(registry, "conv3d", (struct conv_kind){.axes = 3}));
    TRY(add(registry, "depthwise_conv2d", (struct conv_kind){2, .depthwise = true}));
    TRY(add(registry, "conv2d_transpose", (struct conv_kind){2, .transposed = true}));
    return add(registry, "conv3d_transpose", (struct conv_kind){3, .transposed = true});
}
