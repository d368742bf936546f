/* activation, its gradient and sum: as operators, and as the steps that stand in for a missing
 * fusion. */
#include "elementwise.h"

#include "../../runtime/plan/planner.h"
#include "../common/checks.h"
#include "../families.h"

#include <math.h>
#include <string.h>

static const char *const activation_names[] = {
    "none", "relu", "leaky_relu", "relu6", "clip",         "sigmoid",    "tanh",
    "elu",  "gelu", "gelu_tanh",  "swish", "hard_sigmoid", "hard_swish", NULL};

const opd_attr activation_attr = {sizeof(opd_attr),
                                  "activation",
                                  OPD_ATTR_CHOICE,
                                  .preset = "none",
                                  .help = "applied to each element",
                                  .choices = activation_names};
const opd_attr alpha_attr = {
    sizeof(opd_attr), "alpha", OPD_ATTR_FLOAT,
    .help = "leaky_relu's slope (0.01), clip's floor, elu's scale (1), hard_sigmoid's slope (1/6)"};
const opd_attr beta_attr = {sizeof(opd_attr), "beta", OPD_ATTR_FLOAT,
                            .help = "clip's ceiling, hard_sigmoid's offset (0.5)"};

const opd_activation_params identity_params = {sizeof identity_params, .kind = OPD_IDENTITY};
const opd_activation_params relu_params = {sizeof relu_params, .kind = OPD_RELU};

opd_status activation_read(const opd_value *const *attrs, opd_activation_params *params)
{
    /* 0 where it has no such parameter. */
    static const double defaults[OPD_HARD_SWISH + 1][2] = {[OPD_LEAKY_RELU] = {0.01},
                                                           [OPD_CLIP] = {-INFINITY, INFINITY},
                                                           [OPD_ELU] = {1},
                                                           [OPD_HARD_SIGMOID] = {1.0 / 6, 0.5}};
    const opd_activation kind = (opd_activation)attrs[0]->ints[0];
    for (int i = 0; i < 2; i++)
        if (attrs[1 + i]->count && defaults[kind][i] == 0)
            return invalid("activation=%s takes no %s", activation_names[kind],
                           i ? "beta" : "alpha");
    *params =
        (opd_activation_params){.size = sizeof(opd_activation_params),
                                .kind = kind,
                                .alpha = attrs[1]->count ? attrs[1]->floats[0] : defaults[kind][0],
                                .beta = attrs[2]->count ? attrs[2]->floats[0] : defaults[kind][1]};
    return OPD_OK;
}

uint64_t activation_feature(opd_activation kind)
{
    return kind == OPD_IDENTITY ? 0 : OPD_FEATURE_ACTIVATION(kind);
}

const char *activation_feature_name(int bit)
{
    const int kind = bit - __builtin_ctzll(OPD_FEATURE_ACTIVATION(OPD_IDENTITY));
    return kind > OPD_IDENTITY && kind <= OPD_HARD_SWISH ? activation_names[kind] : NULL;
}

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
    if (scales->count && scales->count != problem->input_count)
        return invalid("scales has %d values, but there are %d inputs", scales->count,
                       problem->input_count);
    for (int i = 0; i < problem->input_count; i++) {
        TRY(check_like(problem->inputs[i], label("input%d", i).text, first, "input0"));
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
const opd_slot *const image_input[] = {OPD_SLOT("input", OPD_SLOT_IMAGE), NULL};
const opd_slot *const image_output[] = {OPD_SLOT("output", OPD_SLOT_IMAGE), NULL};
const opd_slot *const image_input_grad[] = {OPD_SLOT("input_grad", OPD_SLOT_IMAGE), NULL};
static const opd_attr *const activation_attrs[] = {&activation_attr, &alpha_attr, &beta_attr, NULL};
static const opd_attr *const sum_attrs[] = {
    OPD_ATTR("scales", OPD_ATTR_FLOATS, .help = "one for each input; all 1 if not set"), NULL};

opd_status add_elementwise_ops(struct registry *registry)
{
    const opd_schema activation = {.size = sizeof activation,
                                   .name = "activation",
                                   .help = "a function of each element",
                                   .inputs = one_input,
                                   .outputs = image_output,
                                   .attrs = activation_attrs,
                                   .params_size = sizeof(opd_activation_params),
                                   .infer = infer_activation,
                                   .feature_name = activation_feature_name};
    const opd_schema sum = {.size = sizeof sum,
                            .name = "sum",
                            .help = "the scaled sum of tensors of one shape",
                            .inputs = many_inputs,
                            .outputs = image_output,
                            .attrs = sum_attrs,
                            .params_size = sizeof(struct sum_storage),
                            .infer = infer_sum};
    opd_schema gradient = activation;
    gradient.name = "activation_grad";
    gradient.help = "activation's gradient";
    gradient.inputs = grad_inputs;
    gradient.outputs = image_input_grad;
    gradient.infer = infer_activation_grad;
    gradient.gradient_of = activation.name;
    TRY(registry_add_op(registry, &activation, NULL));
    TRY(registry_add_op(registry, &gradient, NULL));
    return registry_add_op(registry, &sum, NULL);
}

/* The problem's tensors have room for the output after the inputs. */
static opd_status add_step(struct builder *builder, struct problem problem, struct tensor *output,
                           const char *purpose)
{
    struct tensor *last = &problem.tensors[problem.input_count];
    *last = *output;
    TRY(planner_solve(builder, &problem, purpose));
    *output = *last;
    return OPD_OK;
}

opd_status add_activation_step(struct builder *builder, const opd_activation_params *params,
                               const struct tensor *input, struct tensor *output,
                               const char *purpose)
{
    struct tensor tensors[2] = {*input};
    struct problem problem =
        problem_for_step(builder->registry, "activation", (void *)params, tensors, 1);
    problem.features = activation_feature(params->kind);
    return add_step(builder, problem, output, purpose);
}

opd_status add_activation_grad_step(struct builder *builder, const opd_activation_params *params,
                                    const struct tensor *input, const struct tensor *output_grad,
                                    struct tensor *input_grad, const char *purpose)
{
    struct tensor tensors[3] = {*input, *output_grad};
    struct problem problem =
        problem_for_step(builder->registry, "activation_grad", (void *)params, tensors, 2);
    problem.features = activation_feature(params->kind);
    return add_step(builder, problem, input_grad, purpose);
}

opd_status add_sum_step(struct builder *builder, const double *scales, struct tensor *tensors,
                        int count, struct tensor *output, const char *purpose)
{
    struct sum_storage *storage = arena_allocate(&builder->plan->arena, sizeof *storage);
    if (!storage)
        return OPD_OUT_OF_MEMORY;
    memcpy(storage->scales, scales, (size_t)count * sizeof *scales);
    storage->params = (opd_sum_params){sizeof(opd_sum_params), storage->scales};
    return add_step(builder, problem_for_step(builder->registry, "sum", storage, tensors, count),
                    output, purpose);
}
