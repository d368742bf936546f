/* Every element type, to and from double, by its kind and its bits in opdock's table. Integers are
 * worked on as int64_t, where the upper half of u64 is negative. */
#include "reference.h"

#include <math.h>

/* Below a byte, an element's offset in bits may be negative, so shifts divide it and not `/`. */
uint64_t bits_load(opd_dtype dtype, const void *memory, int64_t offset)
{
    const int bits = opd_traits(dtype)->bits;
    if (bits <= 8)
        return ((const uint8_t *)memory)[offset * bits >> 3] >> (offset * bits & 7) &
               ((1U << bits) - 1);
    return bits == 16   ? ((const uint16_t *)memory)[offset]
           : bits == 32 ? ((const uint32_t *)memory)[offset]
                        : ((const uint64_t *)memory)[offset];
}

void integer_store(opd_dtype dtype, void *memory, int64_t offset, uint64_t value)
{
    const int bits = opd_traits(dtype)->bits;
    if (bits < 8) /* Another thread may be storing the rest of the byte. */
        __atomic_fetch_xor((uint8_t *)memory + (offset * bits >> 3),
                           ((value ^ bits_load(dtype, memory, offset)) & ((1U << bits) - 1))
                               << (offset * bits & 7),
                           __ATOMIC_RELAXED);
    else if (bits == 8)
        ((uint8_t *)memory)[offset] = (uint8_t)value;
    else if (bits == 16)
        ((uint16_t *)memory)[offset] = (uint16_t)value;
    else if (bits == 32)
        ((uint32_t *)memory)[offset] = (uint32_t)value;
    else
        ((uint64_t *)memory)[offset] = value;
}

int64_t integer_load(opd_dtype dtype, const void *memory, int64_t offset)
{
    const opd_dtype_traits *type = opd_traits(dtype);
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): a tensor's type has bits. */
    const uint64_t bits = bits_load(dtype, memory, offset), sign = UINT64_C(1) << (type->bits - 1);
    if (type->kind == OPD_KIND_BOOL)
        return bits != 0;
    return (int64_t)(type->kind == OPD_KIND_SIGNED ? (bits ^ sign) - sign : bits);
}

/* Several times as fast as ldexp, for an exponent within a double's normal range. */
static double power_of_two(int exponent)
{
    const union {
        uint64_t bits;
        double value;
    } power = {(uint64_t)(1023 + exponent) << 52};
    return power.value;
}

/* A float of under 32 bits has a sign, an exponent of at most `top`, and m bits of mantissa. */
static double decode_float(int bits, const opd_dtype_traits *type)
{
    const int m = type->bits - 1 - type->exponent_bits, top = (1 << type->exponent_bits) - 1;
    const int bias = top / 2, exponent = bits >> m & top, mantissa = bits & ((1 << m) - 1);
    double magnitude = exponent ? ((1 << m) + mantissa) * power_of_two(exponent - bias - m)
                                : mantissa * power_of_two(1 - bias - m);
    if (exponent == top)
        magnitude = mantissa ? NAN : INFINITY;
    return bits >> (type->bits - 1) ? -magnitude : magnitude;
}

static int encode_float(double value, const opd_dtype_traits *type)
{
    const int m = type->bits - 1 - type->exponent_bits, top = (1 << type->exponent_bits) - 1;
    const int bias = top / 2, infinity = top << m;
    const int sign = signbit(value) ? 1 << (type->bits - 1) : 0;
    if (isnan(value))
        return infinity | 1 << (m - 1);
    if (fabs(value) >= ldexp(1, bias + 1))
        return sign | infinity;
    /* The leading 1 of `units` adds itself to the exponent, as does a carry from rounding. */
    const int exponent = fabs(value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(value);
    const int units = (int)nearbyint(ldexp(fabs(value), m - exponent));
    return sign | (((exponent + bias - 1) << m) + units);
}

static int64_t saturate(double value, const opd_dtype_traits *type)
{
    const bool is_signed = type->kind == OPD_KIND_SIGNED;
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): a tensor's type has bits. */
    const int64_t high = (int64_t)(UINT64_MAX >> (64 - type->bits + is_signed));
    const int64_t low = is_signed ? -high - 1 : 0;
    if (isnan(value))
        return 0;
    if (value <= (double)low || value >= (double)(uint64_t)high)
        return value > 0 ? high : low;
    return value < 0 ? (int64_t)nearbyint(value) : (int64_t)(uint64_t)nearbyint(value);
}

double element_load(opd_dtype dtype, const void *memory, int64_t offset)
{
    if (dtype == OPD_F32 || dtype == OPD_F64)
        return dtype == OPD_F32 ? ((const float *)memory)[offset]
                                : ((const double *)memory)[offset];
    if (opd_is_float(dtype))
        return decode_float((int)bits_load(dtype, memory, offset), opd_traits(dtype));
    return dtype == OPD_U64 ? (double)bits_load(dtype, memory, offset)
                            : (double)integer_load(dtype, memory, offset);
}

void element_store(opd_dtype dtype, void *memory, int64_t offset, double value)
{
    const opd_dtype_traits *type = opd_traits(dtype);
    if (dtype == OPD_F32)
        ((float *)memory)[offset] = (float)value;
    else if (dtype == OPD_F64)
        ((double *)memory)[offset] = value;
    else if (type->kind == OPD_KIND_FLOAT)
        integer_store(dtype, memory, offset, (uint64_t)encode_float(value, type));
    else if (type->kind == OPD_KIND_BOOL)
        integer_store(dtype, memory, offset, value != 0);
    else
        integer_store(dtype, memory, offset, (uint64_t)saturate(value, type));
}
