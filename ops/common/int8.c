#include "int8.h"

#include "checks.h"

#include <inttypes.h>

enum { DYNAMIC = OPD_SLOT_OPTIONAL | OPD_SLOT_OWN_DTYPE | OPD_SLOT_TRAILING };
const opd_slot dynamic_scale_slot = {sizeof(opd_slot), "input_scale", DYNAMIC};
const opd_slot dynamic_zero_point_slot = {sizeof(opd_slot), "input_zero_point", DYNAMIC};

static opd_status check_quantization(const opd_desc *desc, const char *name, int axis)
{
    if (desc->quant_count > 1 && desc->quant_axis != axis)
        return invalid("%s has %" PRId64 " scales along axis %d, but takes one%s", name,
                       desc->quant_count, desc->quant_axis,
                       axis == PER_TENSOR ? "" : ", or one for each output channel");
    const int low = desc->dtype == OPD_S8 ? INT8_MIN : 0, high = low + UINT8_MAX;
    for (int64_t i = 0; opd_is_int8(desc->dtype) && desc->zero_points && i < desc->quant_count; i++)
        if (desc->zero_points[i] < low || desc->zero_points[i] > high)
            return invalid("%s has the zero point %d, which %s cannot hold", name,
                           desc->zero_points[i], opd_dtype_name(desc->dtype));
    return OPD_OK;
}

opd_status check_bytes(const opd_desc *desc, const char *name, int axis)
{
    if (!opd_is_int8(desc->dtype))
        return invalid("%s is %s, but must be s8 or u8", name, opd_dtype_name(desc->dtype));
    return check_quantization(desc, name, axis);
}

opd_status check_byte_output(opd_problem *problem)
{
    if (problem->outputs[0]->dtype == OPD_INFER_DTYPE)
        problem->outputs[0]->dtype = problem->inputs[0]->dtype;
    return check_bytes(problem->outputs[0], "output", PER_TENSOR);
}

static opd_status check_layer_output(opd_problem *problem, opd_activation activation)
{
    const opd_desc *output = problem->outputs[0];
    if (output->dtype == OPD_INFER_DTYPE || opd_is_int8(output->dtype))
        return check_byte_output(problem);
    if (output->dtype != OPD_F32 && output->dtype != OPD_S32)
        return invalid("output is %s, but must be u8, s8, s32 or f32",
                       opd_dtype_name(output->dtype));
    if (output->quant_count)
        return invalid("an output of %s takes no scale or zero point",
                       opd_dtype_name(output->dtype));
    if (output->dtype == OPD_S32 &&
        (problem->inputs[OPD_CONV_RESIDUAL] || activation != OPD_IDENTITY ||
         problem->features & OPD_FEATURE_REAL_BIAS))
        return invalid("an output of s32 is the raw accumulator, and takes no residual or "
                       "activation, nor a bias of f32");
    return OPD_OK;
}

static opd_status check_addends(opd_problem *problem)
{
    const opd_desc *bias = problem->inputs[OPD_CONV_BIAS];
    const opd_desc *residual = problem->inputs[OPD_CONV_RESIDUAL];
    if (bias && bias->dtype != OPD_S32 && bias->dtype != OPD_F32)
        return invalid("bias is %s, but input is %s, so it must be s32 or f32",
                       opd_dtype_name(bias->dtype), opd_dtype_name(problem->inputs[0]->dtype));
    if (bias && bias->quant_count)
        return invalid("bias adds to the accumulator, and takes no scale or zero point");
    if (residual && !opd_is_int8(residual->dtype) && residual->dtype != OPD_F32)
        return invalid("residual is %s, but must be u8, s8 or f32",
                       opd_dtype_name(residual->dtype));
    problem->features |= bias && bias->dtype == OPD_F32 ? OPD_FEATURE_REAL_BIAS : 0;
    return residual ? check_quantization(residual, "residual", PER_TENSOR) : OPD_OK;
}

opd_status check_int8_layer(opd_problem *problem, int axis, opd_activation activation)
{
    const opd_slot *const *slots = problem->schema->inputs;
    const opd_desc *input = problem->inputs[0], *weights = problem->inputs[1];
    if (!opd_is_int8(weights->dtype))
        return invalid("%s is %s, but %s is %s, so it must be s8 or u8", slots[1]->name,
                       opd_dtype_name(weights->dtype), slots[0]->name,
                       opd_dtype_name(input->dtype));
    TRY(check_quantization(input, slots[0]->name, PER_TENSOR));
    TRY(check_quantization(weights, slots[1]->name, axis));
    TRY(check_addends(problem));
    for (int i = OPD_DYNAMIC_SCALE; i < problem->input_count; i++) {
        const opd_desc scalar = {.dtype = i == OPD_DYNAMIC_SCALE ? OPD_F32 : input->dtype};
        TRY(check_is(problem->inputs[i], slots[i]->name, &scalar));
        problem->features |= OPD_FEATURE_DYNAMIC;
    }
    return check_layer_output(problem, activation);
}

opd_status check_not_dynamic(const opd_problem *problem)
{
    if (problem->input_count > OPD_DYNAMIC_SCALE)
        return invalid("the input is %s, so it takes no input_scale or input_zero_point",
                       opd_dtype_name(problem->inputs[0]->dtype));
    return OPD_OK;
}

const char *int8_feature_name(int bit)
{
    const uint64_t feature = UINT64_C(1) << bit;
    return feature == OPD_FEATURE_REAL_BIAS ? "f32 bias"
           : feature == OPD_FEATURE_DYNAMIC ? "dynamic quantization"
                                            : NULL;
}

void int8_kernel_type(const opd_problem *problem, opd_kernel_type *key)
{
    (void)problem;
    if (opd_is_int8(key->dtype))
        key->variant = OPD_VARIANT_INT8;
}
