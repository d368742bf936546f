/* For operators whose inputs are two factors, a bias and a residual, as a convolution's are. */
#pragma once

#include "steps.h"

extern const opd_attr residual_weight_attr;

struct fusion {
    const opd_activation_params *activation;
    double residual_weight;
    int bias_axis;
};

/* Takes the `missing` bias, residual and activation out of `part`, and whatever has to come after
 * them. `activation` is that member of the parameters that the part will have. */
void fusion_unfuse(opd_step *part, uint64_t missing, const opd_activation_params **activation);
/* Adds the part's kernel, and then a step for each thing that fusion_unfuse took out. */
opd_status fusion_add_unfused(opd_planner *planner, const opd_step *whole, opd_step *part,
                              struct fusion fusion);
/* Declines in int8, where the output is rounded before any step could follow. */
opd_status fusion_check_separable(const opd_planner *planner, uint64_t separate);
