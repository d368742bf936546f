/* Gives a fused convolution, or one pass of a gradient, to a kernel that cannot fuse all of it:
 *
 *     forward:      [relu] -> kernel -> [sum of bias and residual] -> [activation]
 *     filter pass:  [relu] -> kernel -> [accumulate]
 *     data pass:              kernel -> [relu's mask] -> [accumulate]
 */
#include "../../runtime/plan/planner.h"
#include "../common/fusion.h"
#include "../tensor/elementwise.h"
#include "conv.h"

static opd_status unfuse(struct arena *arena, struct problem *part, uint64_t missing)
{
    opd_conv_params *params = arena_copy(arena, part->params, sizeof *params);
    if (!params)
        return OPD_OUT_OF_MEMORY;
    part->params = params;
    const bool drops_mask =
        missing & OPD_FEATURE_RELU_BEFORE && part->features & OPD_FEATURE_PASS(OPD_INPUT_GRAD);
    if (drops_mask)
        missing |= OPD_FEATURE_ACCUMULATE; /* It has to come after the mask. */
    fusion_unfuse(part, missing, &params->activation);

    if (missing & OPD_FEATURE_RELU_BEFORE)
        params->relu_before = false;
    if (missing & OPD_FEATURE_ACCUMULATE)
        params->accumulate = false;
    if (drops_mask)
        part->tensors[OPD_CONV_INPUT].at.source = ABSENT;
    return OPD_OK;
}

static opd_status add_relu(struct builder *builder, const struct problem *whole,
                           struct offer *offer)
{
    struct tensor *input = &offer->part.tensors[OPD_CONV_INPUT];
    *input = intermediate_tensor(&input->desc);
    return add_activation_step(builder, &relu_params, &whole->tensors[OPD_CONV_INPUT], input,
                               "unfused relu_before");
}

static opd_status add_unfused(struct builder *builder, struct problem *whole, struct offer *offer)
{
    const opd_conv_params *params = whole->params;
    const uint64_t separate = whole->features & ~offer->part.features;
    TRY(fusion_check_separable(whole, offer));
    if (separate & OPD_FEATURE_RELU_BEFORE)
        TRY(add_relu(builder, whole, offer));
    return fusion_add_unfused(builder, whole, offer,
                              (struct fusion){params->activation, params->residual_weight, 1});
}

static opd_status add_unfused_pass(struct builder *builder, struct problem *whole,
                                   struct offer *offer)
{
    const uint64_t separate = whole->features & ~offer->part.features;
    const bool relu = separate & OPD_FEATURE_RELU_BEFORE, sums = separate & OPD_FEATURE_ACCUMULATE;
    int index = whole->input_count;
    while (!is_present(&whole->tensors[index]))
        index++;
    const bool masks = relu && index == whole->input_count + OPD_INPUT_GRAD;
    struct tensor *result = &offer->part.tensors[index], *output = &whole->tensors[index];

    if (relu && !masks)
        TRY(add_relu(builder, whole, offer));
    if (sums)
        *result = intermediate_tensor(&output->desc);
    TRY(steps_add_kernel(builder, offer));
    if (masks)
        TRY(add_activation_grad_step(builder, &relu_params, &whole->tensors[OPD_CONV_INPUT], result,
                                     result, "unfused relu_before"));
    if (sums)
        return add_sum_step(builder, (double[]){1, 1}, (struct tensor[3]){*output, *result}, 2,
                            output, "unfused accumulate");
    *output = *result;
    return OPD_OK;
}

const struct op_rules conv_rules = {.separable_features = OPD_FEATURE_ANY_FUSION,
                                    .lowering =
                                        &(const struct lowering){NULL, unfuse, add_unfused}};
const struct op_rules conv_pass_rules = {
    .separable_features = OPD_FEATURE_RELU_BEFORE | OPD_FEATURE_ACCUMULATE,
    .updating_features = OPD_FEATURE_ACCUMULATE,
    .lowering = &(const struct lowering){conv_grad_lower, unfuse, add_unfused_pass}};
