/* What u8 and s8 stand for, and the operators that only they have. */
#include "reference.h"

#include <math.h>

double real_of(const opd_desc *desc, double stored)
{
    return opd_scale(desc, 0) * (stored - opd_zero_point(desc, 0));
}

double stored_of(const opd_desc *desc, double real)
{
    return opd_is_float(desc->dtype)
               ? real
               : nearbyint(real / opd_scale(desc, 0)) + opd_zero_point(desc, 0);
}

double input_zero_point(const opd_call *call)
{
    return read_optional(call, OPD_DYNAMIC_ZERO_POINT, 0,
                         opd_zero_point(call->setup->inputs[0], 0));
}

double real_of_sum(const opd_call *call, double sum, double bias, int64_t channel)
{
    if (call->setup->outputs[0]->dtype == OPD_S32)
        return sum + bias;
    const double scale =
        read_optional(call, OPD_DYNAMIC_SCALE, 0, opd_scale(call->setup->inputs[0], 0)) *
        opd_scale(call->setup->inputs[1], channel);
    return call->setup->features & OPD_FEATURE_REAL_BIAS ? scale * sum + bias
                                                         : scale * (sum + bias);
}

static void write_lookup(const opd_call *call, int64_t i)
{
    copy_element(call, OPD_LOOKUP_TABLE, i, (uint8_t)read_integer(call, OPD_LOOKUP_INPUT, i));
}

/* ONNX defines each step in f32. */
static opd_status run_dynamic_quantize(const opd_call *call)
{
    const int64_t count = opd_element_count(call->setup->inputs[0]);
    float low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = fminf(low, (float)read_element(call, 0, i));
        high = fmaxf(high, (float)read_element(call, 0, i));
    }
    const float step = (high - low) / UINT8_MAX, scale = step == 0 ? 1 : step;
    const float zero_point = fminf(nearbyintf(-low / scale), UINT8_MAX);
    write_output(call, OPD_QUANTIZED_SCALE, 0, scale);
    write_output(call, OPD_QUANTIZED_ZERO_POINT, 0, zero_point);
    for (int64_t i = 0; i < count; i++)
        write_element(call, i, nearbyintf((float)read_element(call, 0, i) / scale) + zero_point);
    return OPD_OK;
}

static void write_unpacked(const opd_call *call, int64_t i)
{
    const int bits = ((const opd_unpack_params *)call->params)->bits, values = 1 << bits;
    const int64_t value = (read_integer(call, 0, i / (8 / bits)) >> i % (8 / bits) * bits) % values;
    const bool is_negative = call->setup->outputs[0]->dtype == OPD_S8 && value >= values / 2;
    write_integer(call, 0, i, (uint64_t)(is_negative ? value - values : value));
}

const struct entry int8_list[] = {
    {"unpack", OPD_DTYPE_BIT(OPD_U8), .element = write_unpacked},
    {"lookup", BYTES, .element = write_lookup},
    {"dynamic_quantize", OPD_DTYPE_BIT(OPD_F32), .execute = run_dynamic_quantize},
    {0}};
