/* batch_norm, on a batch's own statistics, and its gradient. */
#include "../common/activation.h"
#include "../common/checks.h"

enum { EPSILON, ACTIVATION };
static const opd_attr *const attrs[] = {
    [EPSILON] = OPD_ATTR("epsilon", OPD_ATTR_FLOAT, .preset = "1e-5", .help = "adds to a variance"),
    [ACTIVATION] = ACTIVATION_ATTRS,
    NULL};

#define FORWARD_INPUTS OPD_SLOT("input", OPD_SLOT_IMAGE), OPD_SLOT("scale", 0), OPD_SLOT("shift", 0)
#define STATISTICS OPD_SLOT("mean", 0), OPD_SLOT("variance", 0)
static const opd_slot *const inputs[] = {FORWARD_INPUTS, NULL};
static const opd_slot *const outputs[] = {OPD_SLOT("output", OPD_SLOT_IMAGE), STATISTICS, NULL};
static const opd_slot *const grad_inputs[] = {FORWARD_INPUTS, STATISTICS,
                                              OPD_SLOT("output_grad", OPD_SLOT_IMAGE), NULL};
static const opd_slot *const grad_outputs[] = {OPD_SLOT("input_grad", OPD_SLOT_IMAGE),
                                               OPD_SLOT("scale_grad", 0), OPD_SLOT("shift_grad", 0),
                                               NULL};

/* The parameters, followed by what they point to. */
struct storage {
    opd_batch_norm_params params;
    opd_activation_params activation;
};

static opd_status infer(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_NORM_INPUT];
    const double epsilon = problem->attrs[EPSILON]->number;
    struct storage *storage = problem->params;
    TRY(infer_like_input(problem));
    if (input->rank < 2 || !opd_element_count(input))
        return invalid("input has shape %s, but needs a batch and channels, and no empty axis",
                       opd_shape_text(input).text);
    if (!(epsilon >= 0))
        return invalid("epsilon is %g, but must be 0 or more", epsilon);
    const opd_desc *vector = OPD_DESC(input->dtype, OPD_ROW_MAJOR, input->dims[1]);
    for (int i = OPD_NORM_SCALE; i < problem->input_count; i++)
        TRY(check_is(problem->inputs[i], grad_inputs[i]->name,
                     i == OPD_NORM_OUTPUT_GRAD ? input : vector));
    for (int i = 1; i < problem->output_count; i++)
        opd_shape_like(problem->outputs[i], vector);
    TRY(activation_read(problem->attrs + ACTIVATION, &storage->activation));
    problem->features = activation_feature(storage->activation.kind);
    storage->params = (opd_batch_norm_params){sizeof storage->params, input->dims[1],
                                              opd_element_count(input) / input->dims[1], epsilon,
                                              &storage->activation};
    return OPD_OK;
}

const opd_schema batch_norm_ops[] = {
    SCHEMA("batch_norm", "normalizes each channel by the batch's own mean and variance",
           .inputs = inputs, .outputs = outputs, .attrs = attrs,
           .params_size = sizeof(struct storage), .infer = infer,
           .feature_name = activation_feature_name),
    SCHEMA("batch_norm_grad", "batch_norm's gradient", .inputs = grad_inputs,
           .outputs = grad_outputs, .attrs = attrs, .params_size = sizeof(struct storage),
           .infer = infer, .feature_name = activation_feature_name, .gradient_of = "batch_norm"),
    {0}};
