/* Gives a fused convolution to a kernel that cannot fuse all of it:
 *
 *     [relu] -> kernel -> [sum of bias and residual] -> [activation]
 */
#include "../steps.h"
#include "builtin.h"

enum { OUTPUT = OPD_CONV_RESIDUAL + 1 };
#define ANY_BIAS (OPD_FEATURE_BIAS | OPD_FEATURE_FULL_BIAS)

static const opd_activation_params identity = {sizeof identity, .kind = OPD_IDENTITY};
static const opd_activation_params relu = {sizeof relu, .kind = OPD_RELU};

opd_status conv_narrow(struct arena *arena, struct problem *part, uint64_t missing)
{
    opd_conv_params *params = arena_copy(arena, part->params, sizeof *params);
    if (!params)
        return OPD_OUT_OF_MEMORY;
    part->params = params;
    if (missing & (ANY_BIAS | OPD_FEATURE_RESIDUAL))
        missing |= OPD_FEATURE_ACTIVATIONS; /* It has to come after them. */
    part->features &= ~missing;

    if (missing & OPD_FEATURE_RELU_BEFORE)
        params->relu_before = false;
    if (missing & ANY_BIAS)
        part->tensors[OPD_CONV_BIAS] = (struct tensor){0};
    if (missing & OPD_FEATURE_RESIDUAL)
        part->tensors[OPD_CONV_RESIDUAL] = (struct tensor){0};
    if (missing & OPD_FEATURE_ACTIVATIONS)
        params->activation = &identity;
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
    double *scales = arena_copy(&builder->plan->arena, (double[]){1, 1, 1}, 3 * sizeof(double));
    if (!scales)
        return OPD_OUT_OF_MEMORY;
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

opd_status conv_surround(struct builder *builder, struct problem *whole, struct offer *offer)
{
    const opd_conv_params *params = whole->params;
    const uint64_t separate = whole->features & ~offer->part.features;
    const bool sums = separate & (ANY_BIAS | OPD_FEATURE_RESIDUAL);
    struct tensor *tensors = offer->part.tensors, output = whole->tensors[OUTPUT];
    if (offer->part.key.variant == OPD_VARIANT_INT8)
        return fail(OPD_DECLINED, "in int8, %s cannot be a separate step",
                    features_label(whole->type, separate).text);

    if (separate & OPD_FEATURE_RELU_BEFORE) {
        tensors[OPD_CONV_INPUT] = steps_intermediate(&tensors[OPD_CONV_INPUT].desc);
        TRY(add_activation_step(builder, &relu, &whole->tensors[OPD_CONV_INPUT],
                                &tensors[OPD_CONV_INPUT], "unfused relu_before"));
    }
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
