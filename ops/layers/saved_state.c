#include "saved_state.h"

#include "../common/steps.h"

const opd_slot *const stateful_outputs[] = {OPD_SLOT("output", OPD_SLOT_IMAGE),
                                            OPD_SLOT("state", OPD_SLOT_OPTIONAL), NULL};
const opd_slot *const stateful_grad_inputs[] = {
    [OPD_GRAD_INPUT] = OPD_SLOT("input", OPD_SLOT_IMAGE),
    [OPD_GRAD_OUTPUT_GRAD] = OPD_SLOT("output_grad", OPD_SLOT_IMAGE),
    [OPD_GRAD_STATE] = OPD_SLOT("state", OPD_SLOT_OPTIONAL | OPD_SLOT_OWN_DTYPE),
    NULL};

enum { STATE_OUTPUT = 1, CHANNEL_BLOCK = 16 };

opd_status infer_state(opd_problem *problem, const opd_desc *image, int64_t bytes)
{
    /* There is room for a layout that pads the channels to whole blocks. */
    opd_desc padded = *image;
    padded.dims[1] += -padded.dims[1] & (CHANNEL_BLOCK - 1);
    const opd_desc *model =
        OPD_DESC(OPD_U8, OPD_ROW_MAJOR, OPD_STATE_TAG_BYTES + bytes * opd_element_count(&padded));
    const bool is_gradient = problem->schema->gradient_of;
    if (is_gradient ? problem->inputs[OPD_GRAD_STATE] : problem->outputs[STATE_OUTPUT])
        problem->features |= OPD_FEATURE_STATE;
    if (is_gradient)
        return check_like(problem->inputs[OPD_GRAD_STATE], "state", model,
                          "the forward operator's");
    opd_shape_like(problem->outputs[STATE_OUTPUT], model);
    return OPD_OK;
}

void state_unfuse(opd_planner *planner, opd_step *part, uint64_t missing)
{
    (void)planner, (void)missing;
    part->inputs[OPD_GRAD_STATE] = part->outputs[STATE_OUTPUT] = NULL;
}

/* The state gets zeros, or a gradient might take an earlier run's for this one's. */
opd_status state_add_unfused(opd_planner *planner, const opd_step *whole, opd_step *part)
{
    opd_tensor *state = whole->outputs[STATE_OUTPUT];
    TRY(planner->add_kernel(planner, part));
    return state ? add_zero_step(planner, state, "an empty state") : OPD_OK;
}
