/* batch_norm, group_norm and their gradients. */
#include "../common/activation.h"
#include "../common/checks.h"

#include <inttypes.h>

enum { EPSILON, ACTIVATION, FIXED = ACTIVATION + 3, GROUPS = FIXED };
#define NORM_ATTRS                                                                       \
    OPD_ATTR("epsilon", OPD_ATTR_FLOAT, .preset = "1e-5", .help = "adds to a variance"), \
        ACTIVATION_ATTRS
static const opd_attr *const batch_attrs[] = {NORM_ATTRS, NULL};
static const opd_attr *const batch_grad_attrs[] = {
    NORM_ATTRS,
    OPD_ATTR("fixed", OPD_ATTR_BOOL, .preset = "false", .help = "the statistics are constants"),
    NULL};
static const opd_attr *const group_attrs[] = {
    NORM_ATTRS,
    OPD_ATTR("groups", OPD_ATTR_INT, .preset = "1", .min = 1, .max = INT32_MAX,
             .help = "of neighbouring channels, which share their statistics"),
    NULL};

#define FORWARD_INPUTS OPD_SLOT("input", OPD_SLOT_IMAGE), OPD_SLOT("scale", 0), OPD_SLOT("shift", 0)
#define STATISTICS OPD_SLOT("mean", 0), OPD_SLOT("variance", 0)
static const opd_slot *const batch_inputs[] = {FORWARD_INPUTS,
                                               OPD_SLOT("fixed_mean", OPD_SLOT_OPTIONAL),
                                               OPD_SLOT("fixed_variance", OPD_SLOT_OPTIONAL), NULL};
static const opd_slot *const group_inputs[] = {FORWARD_INPUTS, NULL};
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

/* Leaves the parameters as batch_norm has them. */
static opd_status read_norm(opd_problem *problem)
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
    TRY(activation_read(problem->attrs + ACTIVATION, &storage->activation));
    problem->features = activation_feature(storage->activation.kind);
    storage->params = (opd_batch_norm_params){sizeof storage->params,
                                              input->dims[1],
                                              opd_element_count(input) / input->dims[1],
                                              epsilon,
                                              &storage->activation,
                                              1,
                                              input->dims[1]};
    return OPD_OK;
}

static opd_status infer_vectors(opd_problem *problem, const opd_desc *statistics)
{
    const opd_desc *input = problem->inputs[OPD_NORM_INPUT];
    const opd_desc *vector = OPD_DESC(input->dtype, OPD_ROW_MAJOR, input->dims[1]);
    const opd_desc *const wanted[] = {input, vector, vector, statistics, statistics, input};
    for (int i = OPD_NORM_SCALE; i < problem->input_count; i++)
        TRY(check_is(problem->inputs[i], problem->schema->inputs[i]->name, wanted[i]));
    for (int i = 1; i < problem->output_count; i++)
        opd_shape_like(problem->outputs[i], problem->schema->gradient_of ? vector : statistics);
    return OPD_OK;
}

static opd_status infer_batch_norm(opd_problem *problem)
{
    const opd_desc *const *in = problem->inputs;
    TRY(read_norm(problem));
    if (!in[OPD_NORM_MEAN] != !in[OPD_NORM_VARIANCE])
        return invalid("fixed_mean and fixed_variance go together, but only one is given");
    if (problem->schema->gradient_of ? problem->attrs[FIXED]->ints[0] : in[OPD_NORM_MEAN] != NULL)
        problem->features |= OPD_FEATURE_FIXED_STATISTICS;
    return infer_vectors(problem, OPD_DESC(in[0]->dtype, OPD_ROW_MAJOR, in[0]->dims[1]));
}

static opd_status infer_group_norm(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_NORM_INPUT];
    opd_group_norm_params *p = problem->params;
    TRY(read_norm(problem));
    p->sets = input->dims[0];
    p->pixels /= p->sets;
    p->groups = problem->attrs[GROUPS]->ints[0];
    if (p->channels % p->groups)
        return invalid("input's %" PRId64 " channels do not make %" PRId64 " groups", p->channels,
                       p->groups);
    return infer_vectors(problem, OPD_DESC(input->dtype, OPD_ROW_MAJOR, p->sets, p->groups));
}

static const char *feature_name(int bit)
{
    return UINT64_C(1) << bit == OPD_FEATURE_FIXED_STATISTICS ? "fixed statistics"
                                                              : activation_feature_name(bit);
}

#define NORM(its_infer) \
    .params_size = sizeof(struct storage), .infer = (its_infer), .feature_name = feature_name
#define GRADIENT_OF(name) .inputs = grad_inputs, .outputs = grad_outputs, .gradient_of = (name)

const opd_schema batch_norm_ops[] = {
    SCHEMA("batch_norm", "normalizes each channel, by the batch's mean and variance or fixed ones",
           .inputs = batch_inputs, .outputs = outputs, .attrs = batch_attrs,
           NORM(infer_batch_norm)),
    SCHEMA("batch_norm_grad", "batch_norm's gradient", GRADIENT_OF("batch_norm"),
           .attrs = batch_grad_attrs, NORM(infer_batch_norm)),
    SCHEMA("group_norm", "normalizes each image's groups of channels; on a matrix, its rows",
           .inputs = group_inputs, .outputs = outputs, .attrs = group_attrs,
           NORM(infer_group_norm)),
    SCHEMA("group_norm_grad", "group_norm's gradient", GRADIENT_OF("group_norm"),
           .attrs = group_attrs, NORM(infer_group_norm)),
    {0}};
