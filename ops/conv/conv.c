/* The five forward convolutions. */
#include "conv.h"

#include "../common/activation.h"
#include "../common/checks.h"
#include "../common/int8.h"

#include <inttypes.h>

/* In int8 each of these has a type of its own. */
enum { OPERAND = OPD_SLOT_OWN_DTYPE, ADDEND = OPERAND | OPD_SLOT_IMAGE | OPD_SLOT_OPTIONAL };

#define INPUTS(filter_flags, ...)                                                            \
    {                                                                                        \
        [OPD_CONV_INPUT] = OPD_SLOT("input", OPD_SLOT_IMAGE),                                \
        [OPD_CONV_FILTER] = OPD_SLOT("filter", OPERAND | OPD_SLOT_WEIGHTS | (filter_flags)), \
        [OPD_CONV_BIAS] = OPD_SLOT("bias", ADDEND | OPD_SLOT_WEIGHTS),                       \
        [OPD_CONV_RESIDUAL] = OPD_SLOT("residual", ADDEND | OPD_SLOT_IN_PLACE), __VA_ARGS__  \
    }
static const opd_slot *const inputs[] =
    INPUTS(OPD_SLOT_FILTER, &dynamic_scale_slot, &dynamic_zero_point_slot, NULL);
static const opd_slot *const transposed_inputs[] = INPUTS(0, NULL);

static opd_status check_bias(const opd_desc *bias, const opd_desc *output)
{
    if (opd_is_float(output->dtype) && bias->dtype != output->dtype)
        return invalid("bias is %s, but input is %s, so it must be %s", opd_dtype_name(bias->dtype),
                       opd_dtype_name(output->dtype), opd_dtype_name(output->dtype));
    if (!(bias->rank == 1 && bias->dims[0] == output->dims[1]) && !opd_same_shape(bias, output))
        return invalid("bias has shape %s, but needs %" PRId64
                       " (one per channel) or the output's %s (channels second)",
                       opd_shape_text(bias).text, output->dims[1], opd_shape_text(output).text);
    return OPD_OK;
}

static opd_status infer(opd_problem *problem)
{
    const struct conv_storage *storage = problem->params;
    const opd_desc *bias = problem->inputs[OPD_CONV_BIAS],
                   *residual = problem->inputs[OPD_CONV_RESIDUAL];
    const opd_dtype dtype = problem->inputs[OPD_CONV_INPUT]->dtype;
    opd_desc output;
    if (((const struct conv_kind *)problem->schema->user)->transposed)
        TRY(check_float(problem->inputs[OPD_CONV_INPUT], "input"));
    if (!opd_is_float(dtype) && !opd_is_int8(dtype))
        return invalid("input is %s, but must be a float, u8 or s8", opd_dtype_name(dtype));
    TRY(conv_read(problem, &output));
    if (bias)
        TRY(check_bias(bias, &output));
    if (residual && opd_is_int8(dtype))
        output.dtype = residual->dtype;
    TRY(check_like(residual, "residual", &output, "the output"));
    problem->features =
        conv_features(&storage->params) | activation_feature(storage->activation.kind);
    if (opd_is_int8(dtype)) {
        TRY(check_int8_layer(problem, 0, storage->activation.kind));
        output.dtype = problem->outputs[0]->dtype;
    } else {
        TRY(check_not_dynamic(problem));
    }
    opd_shape_like(problem->outputs[0], &output);
    if (bias)
        problem->features |= bias->rank == 1 ? OPD_FEATURE_BIAS : OPD_FEATURE_FULL_BIAS;
    problem->features |= residual ? OPD_FEATURE_RESIDUAL : 0;
    return OPD_OK;
}

#define FORWARD(name, help, kind, ...)                                               \
    CONV_SCHEMA(name, help, kind, .outputs = image_output, .infer = infer,           \
                .separable_features = OPD_FEATURE_ANY_FUSION, .unfuse = conv_unfuse, \
                .add_unfused = conv_add_unfused, __VA_ARGS__)
#define PLAIN .inputs = inputs, .attrs = conv_attrs
#define TRANSPOSED .inputs = transposed_inputs, .attrs = transposed_attrs

const opd_schema conv_ops[] = {
    FORWARD("conv2d", "activation(convolution + bias + residual_weight * residual), in 2-D",
            plain_2d, PLAIN, DENSE),
    FORWARD("conv3d", "as conv2d, in 3-D", plain_3d, PLAIN, DENSE),
    FORWARD("depthwise_conv2d", "conv2d with one group for each input channel", depthwise_2d, PLAIN,
            DEPTHWISE, .special_case_of = "conv2d"),
    FORWARD("conv2d_transpose", "as conv2d, with the convolution's adjoint", transposed_2d,
            TRANSPOSED, DENSE),
    FORWARD("conv3d_transpose", "as conv2d_transpose, in 3-D", transposed_3d, TRANSPOSED, DENSE),
    {0}};
