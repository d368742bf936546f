/* The `state` slot of pooling and LRN: bytes that a forward kernel may leave for its gradient. */
#pragma once

#include "../common/checks.h"

/* The slots and hooks of a schema that has one, and of its gradient's. */
#define SAVES_STATE .inputs = image_input, .outputs = stateful_outputs, STATE_HOOKS
#define READS_STATE .inputs = stateful_grad_inputs, .outputs = image_input_grad, STATE_HOOKS
#define STATE_HOOKS                                                  \
    .separable_features = OPD_FEATURE_STATE, .unfuse = state_unfuse, \
    .add_unfused = state_add_unfused

extern const opd_slot *const stateful_outputs[], *const stateful_grad_inputs[];
void state_unfuse(opd_planner *planner, opd_step *part, uint64_t missing);
opd_status state_add_unfused(opd_planner *planner, const opd_step *whole, opd_step *part);

/* Infers or checks the state, if it is there. It has `bytes` for each element of `image`. */
opd_status infer_state(opd_problem *problem, const opd_desc *image, int64_t bytes);
