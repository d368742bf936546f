/* activation, its gradient and sum. */
#include "../common/activation.h"

#include <stdio.h>

static opd_status infer_activation(opd_problem *problem)
{
    opd_activation_params *params = problem->params;
    TRY(activation_read(problem->attrs, params));
    problem->features = activation_feature(params->kind);
    return infer_like_input(problem);
}

static opd_status infer_activation_grad(opd_problem *problem)
{
    TRY(check_like(problem->inputs[OPD_GRAD_OUTPUT_GRAD], "output_grad",
                   problem->inputs[OPD_GRAD_INPUT], "input"));
    return infer_activation(problem);
}

/* The parameters, followed by what they point to. */
struct sum_storage {
    opd_sum_params params;
    double scales[OPD_MAX_SLOTS];
};

static opd_status infer_sum(opd_problem *problem)
{
    struct sum_storage *storage = problem->params;
    const opd_value *scales = problem->attrs[0];
    const opd_desc *first = problem->inputs[0];
    if (scales->is_set && scales->count != problem->input_count)
        return invalid("scales has %d values, but there are %d inputs", scales->count,
                       problem->input_count);
    for (int i = 0; i < problem->input_count; i++) {
        opd_text name;
        snprintf(name.text, sizeof name.text, "input%d", i);
        TRY(check_like(problem->inputs[i], name.text, first, "input0"));
        storage->scales[i] = scales->count ? scales->floats[i] : 1;
    }
    storage->params = (opd_sum_params){sizeof(opd_sum_params), storage->scales};
    return infer_like_input(problem);
}

static const opd_slot *const one_input[] = {OPD_SLOT("input", OPD_SLOT_IMAGE | OPD_SLOT_IN_PLACE),
                                            NULL};
static const opd_slot *const many_inputs[] = {
    OPD_SLOT("input", OPD_SLOT_IMAGE | OPD_SLOT_IN_PLACE | OPD_SLOT_REPEATED), NULL};
static const opd_slot *const grad_inputs[] = {
    OPD_SLOT("input", OPD_SLOT_IMAGE | OPD_SLOT_IN_PLACE),
    OPD_SLOT("output_grad", OPD_SLOT_IMAGE | OPD_SLOT_IN_PLACE), NULL};
static const opd_attr *const activation_attrs[] = {ACTIVATION_ATTRS, NULL};
static const opd_attr *const sum_attrs[] = {
    OPD_ATTR("scales", OPD_ATTR_FLOATS, .help = "one for each input; all 1 if not set"), NULL};

const opd_schema elementwise_ops[] = {
    SCHEMA("activation", "a function of each element", .inputs = one_input, .outputs = image_output,
           .attrs = activation_attrs, .params_size = sizeof(opd_activation_params),
           .feature_name = activation_feature_name, .infer = infer_activation),
    SCHEMA("activation_grad", "activation's gradient", .inputs = grad_inputs,
           .outputs = image_input_grad, .attrs = activation_attrs,
           .params_size = sizeof(opd_activation_params), .feature_name = activation_feature_name,
           .infer = infer_activation_grad, .gradient_of = "activation"),
    SCHEMA("sum", "the scaled sum of tensors of one shape", .inputs = many_inputs,
           .outputs = image_output, .attrs = sum_attrs, .params_size = sizeof(struct sum_storage),
           .infer = infer_sum),
    {0}};
