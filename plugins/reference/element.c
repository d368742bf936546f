/* Every data type, to and from double. */
#include "reference.h"

#include <math.h>

size_t element_bytes(opd_dtype dtype)
{
    static const size_t bytes[] = {
        [OPD_F32] = 4, [OPD_F64] = 8, [OPD_F16] = 2, [OPD_BF16] = 2, [OPD_S32] = 4,
        [OPD_S64] = 8, [OPD_S8] = 1,  [OPD_U8] = 1,  [OPD_BOOL] = 1};
    return bytes[dtype];
}

double scale_of(const opd_desc *desc, int64_t channel)
{
    return desc->scales ? desc->scales[channel % desc->quant_count] : 1;
}

int32_t zero_point_of(const opd_desc *desc, int64_t channel)
{
    return desc->zero_points ? desc->zero_points[channel % desc->quant_count] : 0;
}

/* f16 and bf16 are a sign, 15 - m bits of exponent, and m bits of mantissa. */
enum { F16_MANTISSA = 10, BF16_MANTISSA = 7, SIGN = 0x8000 };

static double decode_half(uint16_t bits, int m)
{
    const int top = (1 << (15 - m)) - 1, bias = top / 2;
    const int exponent = (bits & ~SIGN) >> m, mantissa = bits & ((1 << m) - 1);
    double magnitude = ldexp((1 << m) + mantissa, exponent - bias - m);
    if (exponent == 0)
        magnitude = ldexp(mantissa, 1 - bias - m);
    if (exponent == top)
        magnitude = mantissa ? NAN : INFINITY;
    return bits & SIGN ? -magnitude : magnitude;
}

static uint16_t encode_half(double value, int m)
{
    const int top = (1 << (15 - m)) - 1, bias = top / 2, infinity = top << m;
    const int sign = signbit(value) ? SIGN : 0;
    if (isnan(value))
        return (uint16_t)(infinity | 1 << (m - 1));
    if (fabs(value) >= ldexp(1, bias + 1))
        return (uint16_t)(sign | infinity);
    /* The leading 1 of `units` adds itself to the exponent, as does a carry from rounding. */
    const int exponent = fabs(value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(value);
    const int units = (int)nearbyint(ldexp(fabs(value), m - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << m) + units));
}

static int64_t saturate(double value, int64_t low, int64_t high)
{
    if (isnan(value))
        return 0;
    return value <= (double)low ? low : value >= (double)high ? high : (int64_t)nearbyint(value);
}

double element_load(opd_dtype dtype, const void *memory, int64_t offset)
{
    switch (dtype) {
    case OPD_F32:
        return ((const float *)memory)[offset];
    case OPD_F64:
        return ((const double *)memory)[offset];
    case OPD_F16:
        return decode_half(((const uint16_t *)memory)[offset], F16_MANTISSA);
    case OPD_BF16:
        return decode_half(((const uint16_t *)memory)[offset], BF16_MANTISSA);
    case OPD_S32:
        return ((const int32_t *)memory)[offset];
    case OPD_S64:
        return (double)((const int64_t *)memory)[offset];
    case OPD_S8:
        return ((const int8_t *)memory)[offset];
    case OPD_U8:
        return ((const uint8_t *)memory)[offset];
    default:
        return ((const uint8_t *)memory)[offset] != 0;
    }
}

void element_store(opd_dtype dtype, void *memory, int64_t offset, double value)
{
    switch (dtype) {
    case OPD_F32:
        ((float *)memory)[offset] = (float)value;
        break;
    case OPD_F64:
        ((double *)memory)[offset] = value;
        break;
    case OPD_F16:
        ((uint16_t *)memory)[offset] = encode_half(value, F16_MANTISSA);
        break;
    case OPD_BF16:
        ((uint16_t *)memory)[offset] = encode_half(value, BF16_MANTISSA);
        break;
    case OPD_S32:
        ((int32_t *)memory)[offset] = (int32_t)saturate(value, INT32_MIN, INT32_MAX);
        break;
    case OPD_S64:
        ((int64_t *)memory)[offset] = saturate(value, INT64_MIN, INT64_MAX);
        break;
    case OPD_S8:
        ((int8_t *)memory)[offset] = (int8_t)saturate(value, INT8_MIN, INT8_MAX);
        break;
    case OPD_U8:
        ((uint8_t *)memory)[offset] = (uint8_t)saturate(value, 0, UINT8_MAX);
        break;
    default:
        ((uint8_t *)memory)[offset] = value != 0;
    }
}

int64_t integer_load(opd_dtype dtype, const void *memory, int64_t offset)
{
    return dtype == OPD_S64 ? ((const int64_t *)memory)[offset]
                            : (int64_t)element_load(dtype, memory, offset);
}

void integer_store(opd_dtype dtype, void *memory, int64_t offset, uint64_t value)
{
    if (dtype == OPD_S64)
        ((uint64_t *)memory)[offset] = value;
    else if (dtype == OPD_S32)
        ((uint32_t *)memory)[offset] = (uint32_t)value;
    else
        ((uint8_t *)memory)[offset] = (uint8_t)value;
}
