/* A row goes through a buffer of floats in the first-level cache: in, arithmetic, and out. The
 * compiler vectorizes the first and last steps where the stride is 1. */
#include "convert.h"

#include "../simd/vec.h"

enum { CHUNK = 512 };

SPECIALIZED void widen(float *restrict to, const void *restrict from, opd_dtype dtype,
                       ptrdiff_t stride, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = dtype == OPD_F32   ? ((const float *)from)[i * stride]
                : dtype == OPD_S32 ? (float)((const int32_t *)from)[i * stride]
                : dtype == OPD_S16 ? (float)((const int16_t *)from)[i * stride]
                : dtype == OPD_U16 ? (float)((const uint16_t *)from)[i * stride]
                : dtype == OPD_S8  ? (float)((const int8_t *)from)[i * stride]
                                   : (float)((const uint8_t *)from)[i * stride];
}

static const float *read_chunk(float *buffer, const struct row_end *from, int64_t at, int64_t count)
{
    static const opd_dtype dtypes[] = {OPD_F32, OPD_S32, OPD_S8, OPD_U8, OPD_S16, OPD_U16};
    const void *first =
        (const char *)from->memory + at * from->stride * (int64_t)opd_element_bytes(from->dtype);
    if (from->dtype == OPD_F32 && from->stride == 1)
        return first;
    UNROLL
    for (int i = 0; i < 6; i++)
        if (from->dtype == dtypes[i] && from->stride == 1)
            widen(buffer, first, dtypes[i], 1, count);
        else if (from->dtype == dtypes[i])
            widen(buffer, first, dtypes[i], from->stride, count);
    return buffer;
}

/* The lanes past the end get 1, so that nothing is divided by 0. */
SPECIALIZED vec parameter(const float *values, bool varies, int64_t at, int lanes)
{
    if (!varies)
        return vec_splat(*values);
    vec result = vec_splat(1);
    for (int i = 0; lanes < LANES && i < lanes; i++)
        result[i] = values[at + i];
    return lanes < LANES ? result : vec_load(values + at);
}

/* Adding 1.5 * 2^23 rounds to the nearest even integer, and leaves it in the low bits. A NaN
 * becomes 0. */
SPECIALIZED vec to_integer(vec x, vec zero_point, opd_dtype dtype)
{
    const float least = (float)(dtype == OPD_S8 ? INT8_MIN : dtype == OPD_S16 ? INT16_MIN : 0);
    const float most = least + (float)(opd_is_int8(dtype) ? UINT8_MAX : UINT16_MAX);
    const vec inside = vec_at_most(vec_at_least(x, least - zero_point), most - zero_point);
    /* NOLINTNEXTLINE(misc-redundant-expression): it is false for a NaN. */
    return (vec)((ivec)(inside + 0x1.8p23F + zero_point) & (x == x));
}

enum result { REALS, SCALED_REALS, INTEGERS };

SPECIALIZED void convert_vector(float *out, const float *in, struct row_end from, struct row_end to,
                                int64_t at, int lanes, enum result result)
{
    vec x = (vec_load_some(in, lanes) - parameter(from.zero_points, from.varies, at, lanes)) *
            parameter(from.scales, from.varies, at, lanes);
    if (result != REALS)
        x /= parameter(to.scales, to.varies, at, lanes);
    if (result == INTEGERS)
        x = to_integer(x, parameter(to.zero_points, to.varies, at, lanes), to.dtype);
    vec_store_some(out, x, lanes);
}

SPECIALIZED void convert_chunk(float *out, const float *in, struct row_end from, struct row_end to,
                               int64_t at, int64_t count, enum result result)
{
    const int rest = (int)(count % LANES);
    for (int64_t i = 0; i < count - rest; i += LANES)
        convert_vector(out + i, in + i, from, to, at + i, LANES, result);
    if (rest)
        convert_vector(out + count - rest, in + count - rest, from, to, at + count - rest, rest,
                       result);
}

SPECIALIZED void write_low_bits(void *restrict to, const float *restrict from, ptrdiff_t stride,
                                int64_t count, bool is_byte)
{
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, from + i, sizeof bits);
        if (is_byte)
            ((uint8_t *)to)[i * stride] = (uint8_t)bits;
        else
            ((uint16_t *)to)[i * stride] = (uint16_t)bits;
    }
}

static void write_chunk(const struct row_end *to, const float *buffer, int64_t at, int64_t count)
{
    if (to->dtype == OPD_F32)
        for (int64_t i = 0; i < count; i++)
            /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): vector stores filled it. */
            ((float *)to->memory)[(at + i) * to->stride] = buffer[i];
    else if (to->stride == 1 && opd_is_int8(to->dtype))
        write_low_bits((uint8_t *)to->memory + at, buffer, 1, count, true);
    else if (to->stride == 1)
        write_low_bits((uint16_t *)to->memory + at, buffer, 1, count, false);
    else
        write_low_bits((char *)to->memory + at * to->stride * opd_element_bytes(to->dtype), buffer,
                       to->stride, count, opd_is_int8(to->dtype));
}

static void row(const struct row_end *from, const struct row_end *to, int64_t length)
{
    _Alignas(64) float buffer[CHUNK];
    for (int64_t at = 0; at < length; at += CHUNK) {
        const int64_t count = min64(CHUNK, length - at);
        const float *in = read_chunk(buffer, from, at, count);
        float *out = to->dtype == OPD_F32 && to->stride == 1 ? (float *)to->memory + at : buffer;
        if (to->dtype != OPD_F32)
            convert_chunk(out, in, *from, *to, at, count, INTEGERS);
        else if (to->varies || *to->scales != 1)
            convert_chunk(out, in, *from, *to, at, count, SCALED_REALS);
        else
            convert_chunk(out, in, *from, *to, at, count, REALS);
        if (out == buffer)
            write_chunk(to, buffer, at, count);
    }
}

const struct converter ISA_SYMBOL(converter) = {row};
