/* The bytes that pooling and LRN may leave for their gradients. */
#include "saved_state.h"

#include "../../runtime/plan/planner.h"
#include "../common/checks.h"
#include "../tensor/elementwise.h"
#include "../tensor/reorder.h"

static const opd_slot *const outputs[] = {OPD_SLOT("output", OPD_SLOT_IMAGE),
                                          OPD_SLOT("state", OPD_SLOT_OPTIONAL), NULL};
static const opd_slot *const grad_inputs[] = {
    [OPD_GRAD_INPUT] = OPD_SLOT("input", OPD_SLOT_IMAGE),
    [OPD_GRAD_OUTPUT_GRAD] = OPD_SLOT("output_grad", OPD_SLOT_IMAGE),
    [OPD_GRAD_STATE] = OPD_SLOT("state", OPD_SLOT_OPTIONAL),
    NULL};

/* Both ways, it is the third tensor. */
enum { STATE = OPD_GRAD_STATE, CHANNEL_BLOCK = 16 };

opd_status infer_state(opd_problem *problem, const opd_desc *image, int64_t bytes)
{
    /* There is room for a layout that pads the channels to whole blocks. */
    opd_desc padded = *image;
    padded.dims[1] += -padded.dims[1] & (CHANNEL_BLOCK - 1);
    const opd_desc *model =
        OPD_DESC(OPD_U8, OPD_ROW_MAJOR, OPD_STATE_TAG_BYTES + bytes * opd_element_count(&padded));
    const bool is_gradient = problem->input_count > STATE;
    if (is_gradient ? problem->inputs[STATE] : problem->outputs[1])
        problem->features |= OPD_FEATURE_STATE;
    if (is_gradient)
        return check_like(problem->inputs[STATE], "state", model, "the forward operator's");
    opd_shape_like(problem->outputs[1], model);
    return OPD_OK;
}

static opd_status unfuse(struct arena *arena, struct problem *part, uint64_t missing)
{
    (void)arena;
    part->features &= ~missing;
    part->tensors[STATE] = (struct tensor){0};
    return OPD_OK;
}

/* Zeros, or a gradient might take an earlier run's state for this one's. */
static opd_status add_unfused(struct builder *builder, struct problem *whole, struct offer *offer)
{
    TRY(steps_add_kernel(builder, offer));
    whole->tensors[whole->input_count] = offer->part.tensors[whole->input_count];
    if (whole->input_count > STATE)
        return OPD_OK;
    return add_zero_step(builder, &whole->tensors[STATE], "an empty state");
}

/* An average's gradient reads only the input's shape. */
static opd_status lower(struct builder *builder, struct problem *problem, const char *purpose)
{
    const struct operand input = problem->tensors[OPD_GRAD_INPUT].at;
    if (problem->input_count > STATE && problem->features & OPD_FEATURE_AVERAGE)
        problem->tensors[OPD_GRAD_INPUT].at.source = ABSENT;
    const opd_status status = planner_select(builder, problem, purpose);
    problem->tensors[OPD_GRAD_INPUT].at = input;
    return status;
}

opd_status add_stateful_op(struct registry *registry, opd_schema schema)
{
    schema.size = sizeof schema;
    schema.inputs = schema.gradient_of ? grad_inputs : image_input;
    schema.outputs = schema.gradient_of ? image_input_grad : outputs;
    static const struct lowering lowering = {lower, unfuse, add_unfused};
    const struct op_rules rules = {.separable_features = OPD_FEATURE_STATE, .lowering = &lowering};
    return registry_add_op(registry, &schema, &rules);
}
