#include "values.h"

#include <math.h>
#include <string.h>

bool is_float(opd_dtype dtype)
{
    return dtype == OPD_F32 || dtype == OPD_F64 || dtype == OPD_F16 || dtype == OPD_BF16;
}

size_t dtype_bytes(opd_dtype dtype)
{
    static const uint8_t widths[] = {
        [OPD_F32] = 4, [OPD_F64] = 8, [OPD_F16] = 2, [OPD_BF16] = 2, [OPD_S32] = 4, [OPD_S64] = 8};
    return (size_t)dtype < sizeof widths ? widths[dtype] : 1;
}

ptrdiff_t byte_offset(const opd_desc *desc, int64_t index)
{
    int64_t offset = desc->layout == OPD_ROW_MAJOR ? index : 0;
    for (int i = desc->rank - 1; desc->layout != OPD_ROW_MAJOR && i >= 0; index /= desc->dims[i--])
        offset += index % desc->dims[i] * desc->strides[i];
    return offset * (ptrdiff_t)dtype_bytes(desc->dtype);
}

static double half_value(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, mantissa = bits & 1023;
    double magnitude = exponent ? ldexp(1024 + mantissa, exponent - 25) : ldexp(mantissa, -24);
    if (exponent == 31)
        magnitude = mantissa ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

double element_value(opd_dtype dtype, const void *element)
{
    float single = 0;
    switch (dtype) {
    case OPD_F32:
        return *(const float *)element;
    case OPD_F64:
        return *(const double *)element;
    case OPD_F16:
        return half_value(*(const uint16_t *)element);
    case OPD_BF16:
        memcpy(&single, &(uint32_t){(uint32_t) * (const uint16_t *)element << 16}, sizeof single);
        return single;
    case OPD_S32:
        return *(const int32_t *)element;
    case OPD_S64:
        return (double)*(const int64_t *)element;
    case OPD_S8:
        return *(const int8_t *)element;
    default:
        return *(const uint8_t *)element;
    }
}

struct gap gap_between(const opd_desc *actual_desc, const void *actual,
                       const opd_desc *expected_desc, const void *expected)
{
    struct gap gap = {0};
    for (int64_t i = 0, count = opd_element_count(expected_desc); i < count; i++) {
        const double a =
            element_value(actual_desc->dtype, (const char *)actual + byte_offset(actual_desc, i));
        const double e = element_value(expected_desc->dtype,
                                       (const char *)expected + byte_offset(expected_desc, i));
        const double miss = a == e || (isnan(a) && isnan(e)) ? 0
                            : isfinite(a - e)                ? fabs(a - e)
                                                             : INFINITY;
        if (miss > gap.difference)
            gap = (struct gap){miss, i, gap.largest};
        if (isfinite(e) && fabs(e) > gap.largest)
            gap.largest = fabs(e);
    }
    return gap;
}

double gap_error(struct gap gap, opd_dtype dtype)
{
    return gap.difference > 0 && is_float(dtype) ? gap.difference / gap.largest : gap.difference;
}

double allowed_error(const char *slot, opd_dtype dtype, opd_accuracy accuracy)
{
    if (!is_float(dtype))
        return dtype == OPD_U8 || dtype == OPD_S8;
    if (accuracy == OPD_ACCURACY_BF16)
        return 2e-2;
    if (dtype == OPD_BF16)
        return 0x1p-7;
    if (dtype == OPD_F16 || accuracy == OPD_ACCURACY_HALF)
        return 4e-3;
    if (accuracy == OPD_ACCURACY_RELAXED || (dtype == OPD_F32 && !strcmp(slot, "filter_grad")))
        return 1e-4;
    return dtype == OPD_F64 ? 1e-12 : 2e-5;
}
