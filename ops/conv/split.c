/* Gives a fused convolution, or one pass of a gradient, to a kernel that cannot fuse all of it:
 *
 *     forward:      [relu] -> kernel -> [sum of bias and residual] -> [activation]
 *     filter pass:  [relu] -> kernel -> [accumulate]
 *     data pass:              kernel -> [relu's mask] -> [accumulate]
 */
#include "conv.h"

void conv_unfuse(opd_planner *planner, opd_step *part, uint64_t missing)
{
    opd_conv_params params = *(const opd_conv_params *)part->params;
    if (missing & OPD_FEATURE_RELU_BEFORE && part->features & OPD_FEATURE_PASS(OPD_INPUT_GRAD)) {
        part->unread_inputs = 1 << OPD_CONV_INPUT; /* It was read only for the mask. */
        missing |= OPD_FEATURE_ACCUMULATE;         /* That has to come after the mask. */
    }
    fusion_unfuse(part, missing, &params.activation);
    if (missing & OPD_FEATURE_RELU_BEFORE)
        params.relu_before = false;
    if (missing & OPD_FEATURE_ACCUMULATE)
        params.accumulate = false;
    part->params = planner->keep(planner, &params, sizeof params);
}

static opd_status add_relu(opd_planner *planner, opd_step *part)
{
    opd_tensor *input = part->inputs[OPD_CONV_INPUT];
    part->inputs[OPD_CONV_INPUT] = temporary_like(planner, input);
    return add_activation_step(planner, &relu_params, input, part->inputs[OPD_CONV_INPUT],
                               "unfused relu_before");
}

opd_status conv_add_unfused(opd_planner *planner, const opd_step *whole, opd_step *part)
{
    const opd_conv_params *params = whole->params;
    const uint64_t separate = whole->features & ~part->features;
    TRY(fusion_check_separable(planner, separate));
    if (separate & OPD_FEATURE_RELU_BEFORE)
        TRY(add_relu(planner, part));
    return fusion_add_unfused(planner, whole, part,
                              (struct fusion){params->activation, params->residual_weight, 1});
}

opd_status conv_add_unfused_pass(opd_planner *planner, const opd_step *whole, opd_step *part)
{
    const uint64_t separate = whole->features & ~part->features;
    const bool relu = separate & OPD_FEATURE_RELU_BEFORE, sums = separate & OPD_FEATURE_ACCUMULATE;
    int pass = OPD_INPUT_GRAD;
    while (!whole->outputs[pass])
        pass++;
    opd_tensor *output = whole->outputs[pass];
    opd_tensor *result = part->outputs[pass] = sums ? temporary_like(planner, output) : output;

    if (relu && pass != OPD_INPUT_GRAD)
        TRY(add_relu(planner, part));
    TRY(planner->add_kernel(planner, part));
    if (relu && pass == OPD_INPUT_GRAD)
        TRY(add_activation_grad_step(planner, &relu_params, whole->inputs[OPD_CONV_INPUT], result,
                                     result, "unfused relu_before"));
    if (!sums)
        return OPD_OK;
    return add_sum_step(planner, (struct terms){{output, result}, {1, 1}}, output,
                        "unfused accumulate");
}
