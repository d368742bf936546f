/* Makes up for a kernel that cannot fuse all that follows a product:
 *
 *     kernel -> [sum of bias and residual] -> [activation]
 */
#include "fusion.h"

#include <string.h>

#define ANY_BIAS (OPD_FEATURE_BIAS | OPD_FEATURE_FULL_BIAS)

const opd_attr residual_weight_attr = {sizeof(opd_attr), "residual_weight", OPD_ATTR_FLOAT, "1",
                                       .help = "multiplies the residual"};

void fusion_unfuse(opd_step *part, uint64_t missing, const opd_activation_params **activation)
{
    if (missing & (ANY_BIAS | OPD_FEATURE_RESIDUAL))
        missing |= OPD_FEATURE_ACTIVATIONS;
    part->features &= ~missing;
    if (missing & ANY_BIAS)
        part->inputs[OPD_CONV_BIAS] = NULL;
    if (missing & OPD_FEATURE_RESIDUAL)
        part->inputs[OPD_CONV_RESIDUAL] = NULL;
    if (missing & OPD_FEATURE_ACTIVATIONS)
        *activation = &identity_params;
}

/* `start`, and then the names of the features. */
static opd_text name_features(const opd_planner *planner, const char *start, uint64_t features)
{
    opd_text words;
    snprintf(words.text, sizeof words.text, "%s", start);
    for (const char *comma = ""; features; features &= features - 1, comma = ", ") {
        const size_t length = strlen(words.text);
        snprintf(words.text + length, sizeof words.text - length, "%s%s", comma,
                 planner->schema->feature_name(__builtin_ctzll(features)));
    }
    return words;
}

/* A per-channel bias as a view with the output's shape. */
static opd_tensor *broadcast_bias(opd_planner *planner, opd_tensor *bias, const opd_desc *output,
                                  int axis)
{
    opd_desc view = opd_on_host(output, OPD_STRIDED);
    view.dtype = opd_tensor_desc(bias)->dtype;
    for (int i = 0; i < output->rank; i++)
        view.strides[i] = i == axis;
    return planner->view(planner, planner->convert(planner, bias, OPD_ROW_MAJOR, "bias"), &view);
}

static opd_status add_addends(opd_planner *planner, const opd_step *whole, uint64_t added,
                              struct fusion fusion, opd_tensor *product, opd_tensor *output)
{
    opd_tensor *bias = whole->inputs[OPD_CONV_BIAS];
    struct terms terms = {{product}, {1, 1, 1}};
    int count = 1;
    if (added & OPD_FEATURE_BIAS)
        bias = broadcast_bias(planner, bias, opd_tensor_desc(output), fusion.bias_axis);
    if (added & ANY_BIAS)
        terms.tensors[count++] = bias;
    if (added & OPD_FEATURE_RESIDUAL) {
        terms.tensors[count] = whole->inputs[OPD_CONV_RESIDUAL];
        terms.scales[count] = fusion.residual_weight;
    }
    return add_sum_step(planner, terms, output, name_features(planner, "unfused ", added).text);
}

opd_status fusion_check_separable(const opd_planner *planner, uint64_t separate)
{
    if (planner->key->variant == OPD_VARIANT_INT8)
        return opd_fail(OPD_DECLINED, "%s cannot be a separate step",
                        name_features(planner, "in int8, ", separate).text);
    return OPD_OK;
}

opd_status fusion_add_unfused(opd_planner *planner, const opd_step *whole, opd_step *part,
                              struct fusion fusion)
{
    const uint64_t separate = whole->features & ~part->features;
    const uint64_t added = separate & (ANY_BIAS | OPD_FEATURE_RESIDUAL);
    opd_tensor *output = whole->outputs[0];
    const bool activates = separate & OPD_FEATURE_ACTIVATIONS;
    /* The kernel cannot write the output itself while that may still hold the residual. And only
     * the last step rounds to 16 bits. */
    const bool rounds = is_rounded(planner, output) && (added || activates);
    if (separate & OPD_FEATURE_RESIDUAL || rounds)
        part->outputs[0] = temporary_like(planner, output);
    opd_tensor *sums = rounds && activates ? part->outputs[0] : output;
    TRY(planner->add_kernel(planner, part));
    if (added)
        TRY(add_addends(planner, whole, added, fusion, part->outputs[0], sums));
    if (activates)
        TRY(add_activation_step(planner, fusion.activation, sums, output, "unfused activation"));
    return OPD_OK;
}
