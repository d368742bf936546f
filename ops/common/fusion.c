/* Makes up for a kernel that cannot fuse all that follows a product:
 *
 *     kernel -> [sum of bias and residual] -> [activation]
 */
#include "fusion.h"

#include "../../runtime/plan/convert.h"
#include "../tensor/elementwise.h"

enum { OUTPUT = OPD_CONV_RESIDUAL + 1 };
#define ANY_BIAS (OPD_FEATURE_BIAS | OPD_FEATURE_FULL_BIAS)

const opd_attr residual_weight_attr = {sizeof(opd_attr), "residual_weight", OPD_ATTR_FLOAT, "1",
                                       .help = "multiplies the residual"};

void fusion_unfuse(struct problem *part, uint64_t missing, const opd_activation_params **activation)
{
    if (missing & (ANY_BIAS | OPD_FEATURE_RESIDUAL))
        missing |= OPD_FEATURE_ACTIVATIONS;
    part->features &= ~missing;
    if (missing & ANY_BIAS)
        part->tensors[OPD_CONV_BIAS] = (struct tensor){0};
    if (missing & OPD_FEATURE_RESIDUAL)
        part->tensors[OPD_CONV_RESIDUAL] = (struct tensor){0};
    if (missing & OPD_FEATURE_ACTIVATIONS)
        *activation = &identity_params;
}

/* A per-channel bias as a view with the output's shape. */
static opd_status broadcast_bias(struct builder *builder, struct tensor *bias,
                                 const opd_desc *output, int axis)
{
    const opd_desc plain = opd_on_host(&bias->desc, OPD_ROW_MAJOR);
    TRY(convert_input(builder, bias, &plain, "bias"));
    bias->desc = opd_on_host(output, OPD_STRIDED);
    for (int i = 0; i < output->rank; i++)
        bias->desc.strides[i] = i == axis;
    return OPD_OK;
}

static opd_status add_addends(struct builder *builder, struct problem *whole, uint64_t separate,
                              struct fusion fusion, struct tensor product, struct tensor *output)
{
    double scales[] = {1, 1, 1};
    struct tensor terms[4] = {product};
    int count = 1;
    if (separate & ANY_BIAS)
        terms[count++] = whole->tensors[OPD_CONV_BIAS];
    if (separate & OPD_FEATURE_BIAS)
        TRY(broadcast_bias(builder, &terms[1], &output->desc, fusion.bias_axis));
    if (separate & OPD_FEATURE_RESIDUAL) {
        scales[count] = fusion.residual_weight;
        terms[count++] = whole->tensors[OPD_CONV_RESIDUAL];
    }
    const uint64_t added = separate & (ANY_BIAS | OPD_FEATURE_RESIDUAL);
    return add_sum_step(builder, scales, terms, count, output,
                        label("unfused %s", features_label(whole->type, added).text).text);
}

opd_status fusion_check_separable(const struct problem *whole, const struct offer *offer)
{
    if (whole->key.variant == OPD_VARIANT_INT8)
        return fail(OPD_DECLINED, "in int8, %s cannot be a separate step",
                    features_label(whole->type, whole->features & ~offer->part.features).text);
    return OPD_OK;
}

opd_status fusion_add_unfused(struct builder *builder, struct problem *whole, struct offer *offer,
                              struct fusion fusion)
{
    const uint64_t separate = whole->features & ~offer->part.features;
    const bool sums = separate & (ANY_BIAS | OPD_FEATURE_RESIDUAL);
    struct tensor *tensors = offer->part.tensors, output = whole->tensors[OUTPUT];
    /* The kernel cannot write the output itself while that may still hold the residual. */
    if (separate & OPD_FEATURE_RESIDUAL)
        tensors[OUTPUT] = intermediate_tensor(&output.desc);
    TRY(steps_add_kernel(builder, offer));
    if (!(separate & OPD_FEATURE_RESIDUAL))
        output = tensors[OUTPUT];
    if (sums)
        TRY(add_addends(builder, whole, separate, fusion, tensors[OUTPUT], &output));
    if (separate & OPD_FEATURE_ACTIVATIONS)
        TRY(add_activation_step(builder, fusion.activation, &output, &output,
                                "unfused activation"));
    whole->tensors[OUTPUT] = output;
    return OPD_OK;
}
