#include "values.h"

#include <math.h>
#include <string.h>

opd_dtype dtype_from_name(const char *name)
{
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (strcasecmp(name, opd_traits(dtype)->name) == 0)
            return dtype;
    return OPD_INFER_DTYPE;
}

int fraction_bits(opd_dtype dtype)
{
    return opd_traits(dtype)->bits - 1 - opd_traits(dtype)->exponent_bits;
}

/* It is also a float's largest exponent. */
static int exponent_bias(opd_dtype dtype)
{
    return (1 << (opd_traits(dtype)->exponent_bits - 1)) - 1;
}

struct interval dtype_limits(opd_dtype dtype)
{
    const opd_dtype_traits *type = opd_traits(dtype);
    if (type->kind == OPD_KIND_FLOAT) {
        const double largest = ldexp(2 - ldexp(1, -fraction_bits(dtype)), exponent_bias(dtype));
        return (struct interval){-largest, largest};
    }
    const bool is_signed = type->kind == OPD_KIND_SIGNED;
    const double end = ldexp(1, type->kind == OPD_KIND_BOOL ? 1 : type->bits - is_signed);
    return (struct interval){is_signed ? -end : 0, floor(nextafter(end, 0))};
}

int64_t index_to_offset(const opd_desc *desc, int64_t index)
{
    if (desc->layout == OPD_ROW_MAJOR)
        return index;
    int64_t offset = 0;
    for (int i = desc->rank - 1; i >= 0 && index; index /= desc->dims[i--])
        offset += index % desc->dims[i] * desc->strides[i];
    return offset;
}

uint64_t load_bits(opd_dtype dtype, const void *data, int64_t offset)
{
    const int width = opd_traits(dtype)->bits;
    if (width > 16)
        return width == 32 ? ((const uint32_t *)data)[offset] : ((const uint64_t *)data)[offset];
    if (width == 16)
        return ((const uint16_t *)data)[offset];
    const uint8_t byte = ((const uint8_t *)data)[offset * width >> 3];
    return byte >> (offset * width & 7) & ((1U << width) - 1);
}

void store_bits(opd_dtype dtype, void *data, int64_t offset, uint64_t bits)
{
    const int width = opd_traits(dtype)->bits, shift = (int)(offset * width & 7);
    if (width == 64) {
        ((uint64_t *)data)[offset] = bits;
    } else if (width == 32) {
        ((uint32_t *)data)[offset] = (uint32_t)bits;
    } else if (width == 16) {
        ((uint16_t *)data)[offset] = (uint16_t)bits;
    } else {
        uint8_t *byte = (uint8_t *)data + (offset * width >> 3);
        *byte ^= (*byte ^ bits << shift) & ((1U << width) - 1) << shift;
    }
}

static double decode_short_float(opd_dtype dtype, uint64_t bits)
{
    const int places = fraction_bits(dtype), bias = exponent_bias(dtype), one = 1 << places;
    const int exponent = (int)(bits >> places) & (2 * bias + 1), fraction = (int)bits & (one - 1);
    double magnitude = ldexp(exponent ? one + fraction : 2 * fraction, exponent - bias - places);
    if (exponent > 2 * bias)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> (opd_traits(dtype)->bits - 1) ? -magnitude : magnitude;
}

static uint64_t encode_short_float(opd_dtype dtype, double value)
{
    const int places = fraction_bits(dtype), bias = exponent_bias(dtype);
    const uint64_t sign = (uint64_t)(signbit(value) != 0) << (opd_traits(dtype)->bits - 1);
    if (!(fabs(value) < ldexp(2, bias)))
        return sign | (uint64_t)(2 * (2 * bias + 1) + (isnan(value) != 0)) << (places - 1);
    const int exponent = (int)fmax(logb(value), 1 - bias);
    /* The leading 1 of a normal number carries into the exponent. */
    return sign | (((uint64_t)(exponent + bias - 1) << places) +
                   (uint64_t)ldexp(fabs(value), places - exponent));
}

double load_value(opd_dtype dtype, const void *data, int64_t offset)
{
    if (dtype == OPD_F32 || dtype == OPD_F64)
        return dtype == OPD_F32 ? ((const float *)data)[offset] : ((const double *)data)[offset];
    const uint64_t bits = load_bits(dtype, data, offset);
    const int spare = 64 - opd_traits(dtype)->bits;
    if (opd_traits(dtype)->kind == OPD_KIND_SIGNED)
        return (double)((int64_t)(bits << spare) >> spare);
    return opd_is_float(dtype) ? decode_short_float(dtype, bits) : (double)bits;
}

void store_value(opd_dtype dtype, void *data, int64_t offset, double value)
{
    if (dtype == OPD_F32)
        ((float *)data)[offset] = (float)value;
    else if (dtype == OPD_F64)
        ((double *)data)[offset] = value;
    else if (opd_is_float(dtype))
        store_bits(dtype, data, offset, encode_short_float(dtype, value));
    else
        store_bits(dtype, data, offset, value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value);
}

bool take_true_shape(opd_desc *desc, const int64_t *sizes)
{
    opd_desc filled = *desc;
    memcpy(filled.dims, sizes, (size_t)desc->rank * sizeof *sizes);
    if (!opd_shape_fits(&filled) || opd_element_count(&filled) > opd_element_count(desc))
        return false;
    *desc = opd_on_host(&filled, OPD_ROW_MAJOR);
    return true;
}

bool clear_past_true_shape(const opd_desc *desc, void *data, const int64_t *sizes)
{
    opd_desc filled = *desc;
    const bool fits = take_true_shape(&filled, sizes);
    for (int64_t i = opd_element_count(&filled), end = opd_element_count(desc); i < end; i++)
        store_bits(desc->dtype, data, i, 0);
    return fits;
}

struct gap gap_between(const opd_desc *actual_desc, const void *actual,
                       const opd_desc *expected_desc, const void *expected)
{
    struct gap gap = {0};
    for (int64_t i = 0, count = opd_element_count(expected_desc); i < count; i++) {
        const double a = load_value(actual_desc->dtype, actual, index_to_offset(actual_desc, i));
        const double e =
            load_value(expected_desc->dtype, expected, index_to_offset(expected_desc, i));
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
    return gap.difference > 0 && opd_is_float(dtype) ? gap.difference / gap.largest
                                                     : gap.difference;
}

double allowed_error(const char *slot, opd_dtype dtype, opd_accuracy accuracy)
{
    static const double by_accuracy[] = {
        [OPD_ACCURACY_RELAXED] = 1e-4, [OPD_ACCURACY_HALF] = 4e-3, [OPD_ACCURACY_BF16] = 2e-2};
    const opd_dtype_traits *type = opd_traits(dtype);
    if (type->kind != OPD_KIND_FLOAT) /* A quantized value may be rounded the other way. */
        return type->bits <= 8 && type->kind != OPD_KIND_BOOL;
    const double by_type = is_short_float(dtype) ? fmax(4e-3, ldexp(1, -fraction_bits(dtype)))
                           : type->bits > 32     ? 1e-12
                           : strcmp(slot, "filter_grad") == 0 ? 1e-4
                                                              : 2e-5;
    return fmax(by_type, by_accuracy[accuracy]);
}
