/* Gives a fused convolution, or one pass of a gradient, to a kernel that cannot fuse all of it:
 *
 *     forward:      [relu] -> kernel -> [sum of bias and residual] -> [activation]
 *     filter pass:  [relu] -> kernel -> [accumulate]
 *     data pass:              kernel -> [relu's mask] -> [accumulate]
 */
#include "conv.h"

#include "../steps.h"

enum { OUTPUT = OPD_CONV_RESIDUAL + 1 };
#define ANY_BIAS (OPD_FEATURE_BIAS | OPD_FEATURE_FULL_BIAS)

static opd_status narrow(struct arena *arena, struct problem *part, uint64_t missing)
{
    opd_conv_params *params = arena_copy(arena, part->params, sizeof *params);
    if (!params)
        return OPD_OUT_OF_MEMORY;
    part->params = params;
    if (missing & (ANY_BIAS | OPD_FEATURE_RESIDUAL))
        missing |= OPD_FEATURE_ACTIVATIONS; /* It has to come after them. */
    const bool drops_mask =
        missing & OPD_FEATURE_RELU_BEFORE && part->features & OPD_FEATURE_PASS(OPD_INPUT_GRAD);
    if (drops_mask)
        missing |= OPD_FEATURE_ACCUMULATE; /* Likewise. */
    part->features &= ~missing;

    if (missing & OPD_FEATURE_RELU_BEFORE)
        params->relu_before = false;
    if (missing & OPD_FEATURE_ACCUMULATE)
        params->accumulate = false;
    if (drops_mask)
        part->tensors[OPD_CONV_INPUT].at.source = ABSENT;
    if (missing & ANY_BIAS)
        part->tensors[OPD_CONV_BIAS] = (struct tensor){0};
    if (missing & OPD_FEATURE_RESIDUAL)
        part->tensors[OPD_CONV_RESIDUAL] = (struct tensor){0};
    if (missing & OPD_FEATURE_ACTIVATIONS)
        params->activation = &identity_params;
    return OPD_OK;
}

/* A per-channel bias as a view with the output's shape. */
static opd_status broadcast_bias(struct builder *builder, struct tensor *bias,
                                 const opd_desc *output)
{
    const opd_desc plain = desc_on_host(&bias->desc, OPD_ROW_MAJOR);
    TRY(steps_convert_input(builder, bias, &plain, "bias"));
    bias->desc = desc_on_host(output, OPD_STRIDED);
    for (int i = 0; i < output->rank; i++)
        bias->desc.strides[i] = i == 1;
    return OPD_OK;
}

static opd_status add_addends(struct builder *builder, struct problem *whole, uint64_t separate,
                              struct tensor convolved, struct tensor *output)
{
    const opd_conv_params *params = whole->params;
    double scales[] = {1, 1, 1};
    struct tensor terms[4] = {convolved};
    int count = 1;
    if (separate & ANY_BIAS)
        terms[count++] = whole->tensors[OPD_CONV_BIAS];
    if (separate & OPD_FEATURE_BIAS)
        TRY(broadcast_bias(builder, &terms[1], &output->desc));
    if (separate & OPD_FEATURE_RESIDUAL) {
        scales[count] = params->residual_weight;
        terms[count++] = whole->tensors[OPD_CONV_RESIDUAL];
    }
    const uint64_t added = separate & (ANY_BIAS | OPD_FEATURE_RESIDUAL);
    return add_sum_step(builder, scales, terms, count, output,
                        label("unfused %s", features_label(whole->type, added).text).text);
}

static opd_status add_relu(struct builder *builder, const struct problem *whole,
                           struct offer *offer)
{
    struct tensor *input = &offer->part.tensors[OPD_CONV_INPUT];
    *input = steps_intermediate(&input->desc);
    return add_activation_step(builder, &relu_params, &whole->tensors[OPD_CONV_INPUT], input,
                               "unfused relu_before");
}

static opd_status surround(struct builder *builder, struct problem *whole, struct offer *offer)
{
    const opd_conv_params *params = whole->params;
    const uint64_t separate = whole->features & ~offer->part.features;
    const bool sums = separate & (ANY_BIAS | OPD_FEATURE_RESIDUAL);
    struct tensor *tensors = offer->part.tensors, output = whole->tensors[OUTPUT];
    if (offer->part.key.variant == OPD_VARIANT_INT8)
        return fail(OPD_DECLINED, "in int8, %s cannot be a separate step",
                    features_label(whole->type, separate).text);

    if (separate & OPD_FEATURE_RELU_BEFORE)
        TRY(add_relu(builder, whole, offer));
    /* The kernel cannot write the output itself while that may still hold the residual. */
    if (separate & OPD_FEATURE_RESIDUAL)
        tensors[OUTPUT] = steps_intermediate(&output.desc);
    TRY(steps_add_kernel(builder, offer));
    if (!(separate & OPD_FEATURE_RESIDUAL))
        output = tensors[OUTPUT];
    if (sums)
        TRY(add_addends(builder, whole, separate, tensors[OUTPUT], &output));
    if (separate & OPD_FEATURE_ACTIVATIONS)
        TRY(add_activation_step(builder, params->activation, &output, &output,
                                "unfused activation"));
    whole->tensors[OUTPUT] = output;
    return OPD_OK;
}

static opd_status surround_pass(struct builder *builder, struct problem *whole, struct offer *offer)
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
        *result = steps_intermediate(&output->desc);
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

const struct op_rules conv_rules = {
    .separable_features = OPD_FEATURE_ANY_FUSION, .narrow = narrow, .surround = surround};
const struct op_rules conv_pass_rules = {.separable_features =
                                             OPD_FEATURE_RELU_BEFORE | OPD_FEATURE_ACCUMULATE,
                                         .updating_features = OPD_FEATURE_ACCUMULATE,
                                         .narrow = narrow,
                                         .surround = surround_pass};
