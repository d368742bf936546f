/* The element-wise steps that stand in for what a kernel cannot fuse. */
#pragma once

#include "activation.h"

/* Whether the problem is computed in f32, and this tensor is stored in fewer bits. A temporary
 * like it is f32. */
bool is_rounded(const opd_planner *planner, const opd_tensor *tensor);
/* An intermediate result shaped as `like` is, in whatever layout its writer prefers. */
opd_tensor *temporary_like(opd_planner *planner, const opd_tensor *like);

/* In these two, `params` must last as long as the plan. */
opd_status add_activation_step(opd_planner *planner, const opd_activation_params *params,
                               opd_tensor *input, opd_tensor *output, const char *purpose);
opd_status add_activation_grad_step(opd_planner *planner, const opd_activation_params *params,
                                    opd_tensor *input, opd_tensor *output_grad,
                                    opd_tensor *input_grad, const char *purpose);

/* The terms of a sum. The first that is NULL ends them. */
struct terms {
    opd_tensor *tensors[3];
    double scales[3];
};

opd_status add_sum_step(opd_planner *planner, struct terms terms, opd_tensor *output,
                        const char *purpose);
opd_status add_zero_step(opd_planner *planner, opd_tensor *output, const char *purpose);
