/* matmul. A transposed operand is a view. */
#include "../common/activation.h"
#include "../common/checks.h"
#include "../common/fusion.h"
#include "../common/int8.h"

#include <inttypes.h>

struct storage {
    opd_matmul_params params;
    opd_activation_params activation;
};

/* In int8 each input has a type of its own. */
enum { ADDEND = OPD_SLOT_OWN_DTYPE | OPD_SLOT_OPTIONAL };
static const opd_slot *const inputs[] = {
    [OPD_MATMUL_A] = OPD_SLOT("a", 0),
    [OPD_MATMUL_B] = OPD_SLOT("b", OPD_SLOT_OWN_DTYPE | OPD_SLOT_WEIGHTS),
    [OPD_MATMUL_BIAS] = OPD_SLOT("bias", ADDEND | OPD_SLOT_WEIGHTS),
    [OPD_MATMUL_RESIDUAL] = OPD_SLOT("residual", ADDEND | OPD_SLOT_IN_PLACE),
    &dynamic_scale_slot,
    &dynamic_zero_point_slot,
    NULL};

enum { ACTIVATION, RESIDUAL_WEIGHT = ACTIVATION + 3 };
static const opd_attr *const attrs[] = {ACTIVATION_ATTRS, &residual_weight_attr, NULL};

static opd_status infer_shape(const opd_desc *a, const opd_desc *b, opd_desc *output)
{
    if (a->rank < 2 || b->rank < 2)
        return invalid("a is %s and b is %s, but each needs at least 2 axes",
                       opd_shape_text(a).text, opd_shape_text(b).text);
    if (a->dims[a->rank - 1] != b->dims[b->rank - 2])
        return invalid("a %s has %" PRId64 " columns, but b %s has %" PRId64 " rows",
                       opd_shape_text(a).text, a->dims[a->rank - 1], opd_shape_text(b).text,
                       b->dims[b->rank - 2]);
    opd_desc batch = *a, other = *b;
    batch.rank -= 2;
    other.rank -= 2;
    if (!broadcast_shapes(&batch, &other))
        return invalid("the leading axes of a %s and b %s do not broadcast", opd_shape_text(a).text,
                       opd_shape_text(b).text);
    batch.dims[batch.rank++] = a->dims[a->rank - 2];
    batch.dims[batch.rank++] = b->dims[b->rank - 1];
    batch.dtype = output->dtype;
    opd_shape_like(output, &batch);
    return check_shape(output);
}

/* Checks the inputs' types, and settles the output's. */
static opd_status check_types(opd_problem *problem, opd_activation activation)
{
    const opd_desc *a = problem->inputs[OPD_MATMUL_A], *b = problem->inputs[OPD_MATMUL_B];
    if (opd_is_int8(a->dtype))
        return check_int8_layer(problem, b->rank - 1, activation);
    if (a->dtype == OPD_BOOL)
        return invalid("a is bool, but must be a number");
    if (!opd_is_float(a->dtype) &&
        (problem->inputs[OPD_MATMUL_BIAS] || problem->inputs[OPD_MATMUL_RESIDUAL] ||
         activation != OPD_IDENTITY))
        return invalid("a is %s, so there can be no bias, residual or activation",
                       opd_dtype_name(a->dtype));
    TRY(check_not_dynamic(problem));
    TRY(check_unquantized(problem));
    if (b->dtype != a->dtype)
        return invalid("b is %s, but a is %s", opd_dtype_name(b->dtype), opd_dtype_name(a->dtype));
    problem->outputs[0]->dtype = a->dtype;
    return OPD_OK;
}

/* In int8 an addend has a type of its own. */
static opd_status check_addend(const opd_problem *problem, int slot, opd_desc model,
                               const char *model_name)
{
    const opd_desc *addend = problem->inputs[slot];
    if (addend && opd_is_int8(problem->inputs[OPD_MATMUL_A]->dtype))
        model.dtype = addend->dtype;
    return check_like(addend, inputs[slot]->name, &model, model_name);
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *a = problem->inputs[OPD_MATMUL_A], *b = problem->inputs[OPD_MATMUL_B];
    const opd_desc *bias = problem->inputs[OPD_MATMUL_BIAS];
    const opd_desc *residual = problem->inputs[OPD_MATMUL_RESIDUAL];
    opd_desc *output = problem->outputs[0];
    struct storage *storage = problem->params;
    TRY(activation_read(problem->attrs + ACTIVATION, &storage->activation));
    TRY(check_types(problem, storage->activation.kind));
    TRY(infer_shape(a, b, output));
    const int64_t rows = a->dims[a->rank - 2], columns = b->dims[b->rank - 1];
    TRY(check_addend(problem, OPD_MATMUL_BIAS, *OPD_DESC(a->dtype, OPD_ROW_MAJOR, columns),
                     "an output row"));
    TRY(check_addend(problem, OPD_MATMUL_RESIDUAL, *output, "the output"));

    const int64_t elements = opd_element_count(output);
    storage->params = (opd_matmul_params){sizeof(opd_matmul_params),
                                          elements ? elements / rows / columns : 0,
                                          rows,
                                          a->dims[a->rank - 1],
                                          columns,
                                          &storage->activation,
                                          problem->attrs[RESIDUAL_WEIGHT]->floats[0]};
    problem->flops = 2.0 * (double)elements * (double)storage->params.depth;
    problem->features |= activation_feature(storage->activation.kind) |
                         (bias ? OPD_FEATURE_BIAS : 0) | (residual ? OPD_FEATURE_RESIDUAL : 0);
    return OPD_OK;
}

static const char *feature_name(int bit)
{
    const uint64_t feature = UINT64_C(1) << bit;
    return feature == OPD_FEATURE_BIAS       ? "bias"
           : feature == OPD_FEATURE_RESIDUAL ? "residual"
           : int8_feature_name(bit)          ? int8_feature_name(bit)
                                             : activation_feature_name(bit);
}

static void unfuse(opd_planner *planner, opd_step *part, uint64_t missing)
{
    opd_matmul_params params = *(const opd_matmul_params *)part->params;
    fusion_unfuse(part, missing, &params.activation);
    part->params = planner->keep(planner, &params, sizeof params);
}

static opd_status add_unfused(opd_planner *planner, const opd_step *whole, opd_step *part)
{
    const opd_matmul_params *params = whole->params;
    const int last_axis = opd_tensor_desc(whole->outputs[0])->rank - 1;
    TRY(fusion_check_separable(planner, whole->features & ~part->features));
    return fusion_add_unfused(
        planner, whole, part,
        (struct fusion){params->activation, params->residual_weight, last_axis});
}

const opd_schema matmul_ops[] = {
    SCHEMA("matmul", "activation(a b + bias + residual_weight * residual)", .inputs = inputs,
           .outputs = plain_output, .attrs = attrs, .params_size = sizeof(struct storage),
           .infer = infer, .get_expected_kernel_type = int8_kernel_type,
           .feature_name = feature_name, .separable_features = OPD_FEATURE_ANY_FUSION,
           .unfuse = unfuse, .add_unfused = add_unfused),
    {0}};
