#include "tensor.h"

#include "../report.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

opd_dtype dtype_from_name(const char *name)
{
    for (opd_dtype dtype = OPD_F32; opd_dtype_name(dtype); dtype++)
        if (strcasecmp(name, opd_dtype_name(dtype)) == 0)
            return dtype;
    return OPD_INFER_DTYPE;
}

bool tensor_from_shape(struct tensor *tensor, const char *text)
{
    opd_desc desc = {.size = sizeof desc, .dtype = OPD_F32};
    char *end = NULL;
    for (const char *at = text;; at = end + 1) {
        if (!isdigit((unsigned char)*at))
            return false;
        const int64_t size = strtoll(at, &end, 10);
        if (desc.rank == OPD_MAX_RANK)
            misuse("shape %s has more than %d axes", text, OPD_MAX_RANK);
        desc.dims[desc.rank++] = size;
        if (*end != 'x')
            break;
    }
    if (*end && *end != ':')
        return false;
    if (*end)
        desc.dtype = dtype_from_name(end + 1);
    if (desc.dtype == OPD_INFER_DTYPE)
        misuse("in %s, '%s' is not a data type such as f32 or f64", text, end + 1);
    *tensor = (struct tensor){desc, NULL};
    return true;
}

size_t desc_bytes(const opd_desc *desc)
{
    size_t bytes = 0;
    must(opd_desc_bytes(desc, &bytes));
    return bytes;
}

struct text shape_text(const opd_desc *desc)
{
    struct text text = {"scalar"};
    for (int i = 0, length = 0; i < desc->rank; i++)
        length += snprintf(text.chars + length, sizeof text.chars - (size_t)length, "%s%" PRId64,
                           i ? "x" : "", desc->dims[i]);
    return text;
}

static uint64_t random_bits(opd_dtype dtype)
{
    const union {
        double value;
        uint64_t bits;
    } wide = {2 * drand48() - 1};
    const union {
        float value;
        uint32_t bits;
    } single = {(float)wide.value};
    switch (dtype) {
    case OPD_F64:
        return wide.bits;
    case OPD_F32:
        return single.bits;
    case OPD_BF16:
        return single.bits >> 16;
    case OPD_F16: /* Any sign and mantissa, with a magnitude from 1/4 to 1. */
        return ((uint64_t)lrand48() & 0x87ff) + 0x3400;
    default:
        return (uint64_t)lrand48() & (dtype == OPD_BOOL ? 1 : 0xff);
    }
}

void tensor_randomize(struct tensor *tensor)
{
    const size_t bytes = desc_bytes(&tensor->desc), width = dtype_bytes(tensor->desc.dtype);
    tensor->data = allocate(bytes);
    for (size_t at = 0; at < bytes; at += width) {
        const uint64_t bits = random_bits(tensor->desc.dtype);
        const size_t low_end = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof bits - width : 0;
        memcpy((char *)tensor->data + at, (const char *)&bits + low_end, width);
    }
}

struct summary tensor_summarize(const struct tensor *tensor)
{
    const size_t count = desc_bytes(&tensor->desc) / dtype_bytes(tensor->desc.dtype);
    struct summary summary = {.min = NAN, .max = NAN};
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double value = element_value(
            tensor->desc.dtype, (const char *)tensor->data + i * dtype_bytes(tensor->desc.dtype));
        summary.nans += isnan(value) != 0;
        sum += isnan(value) ? 0 : value;
        summary.min = fmin(summary.min, value);
        summary.max = fmax(summary.max, value);
    }
    summary.mean = count > summary.nans ? sum / (double)(count - summary.nans) : NAN;
    return summary;
}
