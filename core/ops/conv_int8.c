/* The types, scales and zero points that an int8 convolution takes. */
#include "conv.h"

#include <inttypes.h>

static opd_status check_quantization(const opd_desc *desc, const char *name, bool per_channel)
{
    if (desc->quant_count > 1 && !(per_channel && desc->quant_axis == 0))
        return invalid("%s has %" PRId64 " scales along axis %d, but takes one%s", name,
                       desc->quant_count, desc->quant_axis,
                       per_channel ? ", or one for each output channel" : "");
    const int low = desc->dtype == OPD_S8 ? INT8_MIN : 0, high = low + UINT8_MAX;
    for (int64_t i = 0; dtype_is_int8(desc->dtype) && desc->zero_points && i < desc->quant_count;
         i++)
        if (desc->zero_points[i] < low || desc->zero_points[i] > high)
            return invalid("%s has the zero point %d, which %s cannot hold", name,
                           desc->zero_points[i], opd_dtype_name(desc->dtype));
    return OPD_OK;
}

static opd_status check_output(const opd_problem *problem)
{
    const opd_conv_params *p = problem->params;
    const opd_desc *output = problem->outputs[0];
    if (dtype_is_int8(output->dtype))
        return check_quantization(output, "output", false);
    if (output->dtype != OPD_F32 && output->dtype != OPD_S32)
        return invalid("output is %s, but must be u8, s8, s32 or f32",
                       opd_dtype_name(output->dtype));
    if (output->quant_count)
        return invalid("an output of %s takes no scale or zero point",
                       opd_dtype_name(output->dtype));
    if (output->dtype == OPD_S32 &&
        (problem->inputs[OPD_CONV_RESIDUAL] || p->activation->kind != OPD_IDENTITY))
        return invalid(
            "an output of s32 is the raw accumulator, and takes no residual or activation");
    return OPD_OK;
}

opd_status conv_check_int8(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_CONV_INPUT],
                   *filter = problem->inputs[OPD_CONV_FILTER];
    const opd_desc *residual = problem->inputs[OPD_CONV_RESIDUAL];
    if (!dtype_is_int8(filter->dtype))
        return invalid("filter is %s, but input is %s, so it must be s8 or u8",
                       opd_dtype_name(filter->dtype), opd_dtype_name(input->dtype));
    if (residual && !dtype_is_int8(residual->dtype) && residual->dtype != OPD_F32)
        return invalid("residual is %s, but must be u8, s8 or f32",
                       opd_dtype_name(residual->dtype));
    TRY(check_quantization(input, "input", false));
    TRY(check_quantization(filter, "filter", true));
    if (problem->inputs[OPD_CONV_BIAS] && problem->inputs[OPD_CONV_BIAS]->quant_count)
        return invalid("bias adds to the accumulator, and takes no scale or zero point");
    if (residual)
        TRY(check_quantization(residual, "residual", false));
    if (problem->outputs[0]->dtype == OPD_INFER_DTYPE)
        problem->outputs[0]->dtype = input->dtype;
    return check_output(problem);
}
