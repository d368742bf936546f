#include "typed.h"

#include "../../common/simd/vec_math.h"

#include <math.h>
#include <string.h>

/* Runs `statement` for each i, with `x` as the row's element. Strides of 1 and 0 have loops of
 * their own, which the compiler can vectorize. */
/* NOLINTBEGIN(bugprone-macro-parentheses): they take a type and a statement. */
#define ALONG(row, count, type, statement)                             \
    do {                                                               \
        type *const first = (type *)(row)->memory;                     \
        const ptrdiff_t stride = (row)->stride;                        \
        if (stride == 1)                                               \
            EACH(count, type *const x = first + i; statement)          \
        else if (stride == 0)                                          \
            EACH(count, type *const x = first; statement)              \
        else                                                           \
            EACH(count, type *const x = first + i * stride; statement) \
    } while (0)

#define EACH(count, statement)          \
    for (int i = 0; i < (count); i++) { \
        statement;                      \
    }

/* Defines a function that widens a row. */
#define LOADER(name, wide)                                                           \
    static void name(wide *restrict to, const struct typed_row *row, int count)      \
    {                                                                                \
        switch (row->dtype) {                                                        \
        case OPD_F32:                                                                \
            ALONG(row, count, float, to[i] = (wide)*x);                              \
            break;                                                                   \
        case OPD_F64:                                                                \
            ALONG(row, count, double, to[i] = (wide)*x);                             \
            break;                                                                   \
        case OPD_F16:                                                                \
            ALONG(row, count, uint16_t, to[i] = (wide)from_half(*x));                \
            break;                                                                   \
        case OPD_BF16:                                                               \
            ALONG(row, count, uint16_t, to[i] = (wide)float_of((uint32_t)*x << 16)); \
            break;                                                                   \
        case OPD_S32:                                                                \
            ALONG(row, count, int32_t, to[i] = (wide)*x);                            \
            break;                                                                   \
        case OPD_S64:                                                                \
            ALONG(row, count, int64_t, to[i] = (wide)*x);                            \
            break;                                                                   \
        case OPD_U32:                                                                \
            ALONG(row, count, uint32_t, to[i] = (wide)*x);                           \
            break;                                                                   \
        case OPD_S16:                                                                \
            ALONG(row, count, int16_t, to[i] = (wide)*x);                            \
            break;                                                                   \
        case OPD_U16:                                                                \
            ALONG(row, count, uint16_t, to[i] = (wide)*x);                           \
            break;                                                                   \
        case OPD_S8:                                                                 \
            ALONG(row, count, int8_t, to[i] = (wide)*x);                             \
            break;                                                                   \
        case OPD_U8:                                                                 \
            ALONG(row, count, uint8_t, to[i] = (wide)*x);                            \
            break;                                                                   \
        default:                                                                     \
            ALONG(row, count, uint8_t, to[i] = (wide)(*x != 0));                     \
        }                                                                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

SPECIALIZED float float_of(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SPECIALIZED uint32_t bits_of(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The fields move to a float's places, and the exponent's bias goes from 15 to 127. Every case is
 * worked out and then masked, so that the loop has no branch. */
SPECIALIZED float from_half(uint16_t half)
{
    const uint32_t magnitude = half & 0x7fffU;
    const uint32_t normal =
        (magnitude << 13) + ((magnitude < 0x7c00 ? 127U - 15 : 255U - 31) << 23);
    const uint32_t denormal = bits_of((float)(int32_t)magnitude * 0x1p-24F),
                   is_denormal = 0U - (magnitude < 0x400);
    return float_of((denormal & is_denormal) | (normal & ~is_denormal) | (half & 0x8000U) << 16);
}

/* Ties go to even. Adding 0.5 leaves a denormal's units of 2^-24 in the low bits. */
SPECIALIZED uint16_t to_half(float value)
{
    const uint32_t magnitude = bits_of(value) & INT32_MAX;
    const uint32_t normal = (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t denormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F),
                   is_denormal = 0U - (magnitude < bits_of(0x1p-14F));
    const uint32_t bounded = magnitude > bits_of(INFINITY) ? 0x7e00
                             : normal < 0x7c00             ? normal
                                                           : 0x7c00;
    return (uint16_t)((denormal & is_denormal) | (bounded & ~is_denormal) |
                      (bits_of(value) >> 16 & 0x8000));
}

/* Ties go to even. Unlike the processor's own rounding, it keeps denormals. */
SPECIALIZED uint16_t to_bf16(float value)
{
    const uint32_t bits = bits_of(value);
    return (uint16_t)((isnan(value) ? bits | 1U << 22 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

LOADER(load_floats, float)
LOADER(load_doubles, double)
LOADER(load_integers, int64_t)

/* A value that does not fit keeps its low bits. */
static void store_integers(const struct typed_row *row, const int64_t *restrict from, int count)
{
    if (row->dtype == OPD_S64)
        ALONG(row, count, int64_t, *x = from[i]);
    else if (opd_element_bytes(row->dtype) == 4)
        ALONG(row, count, uint32_t, *x = (uint32_t)from[i]);
    else if (opd_element_bytes(row->dtype) == 2)
        ALONG(row, count, uint16_t, *x = (uint16_t)from[i]);
    else
        ALONG(row, count, uint8_t, *x = (uint8_t)from[i]);
}

static void store_doubles(const struct typed_row *row, const double *restrict from, int count)
{
    if (row->dtype == OPD_F32)
        ALONG(row, count, float, *x = (float)from[i]);
    else if (row->dtype == OPD_F64)
        ALONG(row, count, double, *x = from[i]);
    else
        ALONG(row, count, uint8_t, *x = from[i] != 0);
}

/* ---- binary ---- */

SPECIALIZED int64_t integer_remainder(int64_t a, int64_t b, bool follows_b)
{
    const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return follows_b && rest && (rest ^ b) < 0 ? rest + b : rest;
}

static void on_integers(int64_t *restrict a, const int64_t *restrict b, int count, int function)
{
    uint64_t *wrapping = (uint64_t *)a;
    switch (function) {
    case OPD_ADD:
        EACH(count, wrapping[i] += (uint64_t)b[i]) break;
    case OPD_SUB:
        EACH(count, wrapping[i] -= (uint64_t)b[i]) break;
    case OPD_MUL:
        EACH(count, wrapping[i] *= (uint64_t)b[i]) break;
    case OPD_DIV:
        EACH(count, a[i] = b[i] == -1 ? (int64_t)(0 - wrapping[i]) : b[i] ? a[i] / b[i] : 0) break;
    case OPD_MAX:
        EACH(count, a[i] = max64(a[i], b[i])) break;
    case OPD_MIN:
        EACH(count, a[i] = min64(a[i], b[i])) break;
    case OPD_PRELU:
        EACH(count, wrapping[i] *= a[i] < 0 ? (uint64_t)b[i] : 1) break;
    case OPD_AND:
        EACH(count, a[i] &= b[i]) break;
    case OPD_OR:
        EACH(count, a[i] |= b[i]) break;
    case OPD_XOR:
        EACH(count, a[i] ^= b[i]) break;
    case OPD_SHIFT_LEFT:
        EACH(count, wrapping[i] = (uint64_t)b[i] < 64 ? wrapping[i] << b[i] : 0) break;
    case OPD_SHIFT_RIGHT:
        EACH(count, a[i] >>= (uint64_t)b[i] < 63 ? b[i] : 63) break;
    default:
        EACH(count, a[i] = integer_remainder(a[i], b[i], function == OPD_MOD))
    }
}

static double real_remainder(double a, double b, bool follows_b)
{
    const double rest = fmod(a, b);
    return follows_b && (b < 0 ? rest > 0 : rest < 0) ? rest + b : rest;
}

static void on_doubles(double *restrict a, const double *restrict b, int count, int function)
{
    switch (function) {
    case OPD_ADD:
        EACH(count, a[i] += b[i]) break;
    case OPD_SUB:
        EACH(count, a[i] -= b[i]) break;
    case OPD_MUL:
        EACH(count, a[i] *= b[i]) break;
    case OPD_DIV:
        EACH(count, a[i] /= b[i]) break;
    case OPD_MAX:
        EACH(count, a[i] = b[i] > a[i] || isnan(b[i]) ? b[i] : a[i]) break;
    case OPD_MIN:
        EACH(count, a[i] = b[i] < a[i] || isnan(b[i]) ? b[i] : a[i]) break;
    case OPD_PRELU:
        EACH(count, a[i] *= a[i] < 0 ? b[i] : 1) break;
    default:
        EACH(count, a[i] = real_remainder(a[i], b[i], function == OPD_MOD))
    }
}

static void binary(const struct typed_row *rows, int count, int function)
{
    const int inputs = rows[OPD_BINARY_BIAS].memory ? 3 : 2;
    if (opd_is_float(rows->dtype)) {
        double a[TYPED_CHUNK], b[TYPED_CHUNK];
        load_doubles(a, rows, count);
        for (int i = 1; i < inputs; i++) {
            load_doubles(b, rows + i, count);
            on_doubles(a, b, count, i == OPD_BINARY_B ? function : OPD_ADD);
        }
        store_doubles(rows + 3, a, count);
        return;
    }
    int64_t a[TYPED_CHUNK], b[TYPED_CHUNK];
    load_integers(a, rows, count);
    for (int i = 1; i < inputs; i++) {
        load_integers(b, rows + i, count);
        on_integers(a, b, count, i == OPD_BINARY_B ? function : OPD_ADD);
    }
    store_integers(rows + 3, a, count);
}

/* ---- compare and where ---- */

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define COMPARE(wide, load)                             \
    do {                                                \
        wide a[TYPED_CHUNK], b[TYPED_CHUNK];            \
        load(a, rows, count);                           \
        load(b, rows + 1, count);                       \
        switch (function) {                             \
        case OPD_EQUAL:                                 \
            EACH(count, holds[i] = a[i] == b[i]) break; \
        case OPD_UNEQUAL:                               \
            EACH(count, holds[i] = a[i] != b[i]) break; \
        case OPD_LESS:                                  \
            EACH(count, holds[i] = a[i] < b[i]) break;  \
        default:                                        \
            EACH(count, holds[i] = a[i] <= b[i])        \
        }                                               \
    } while (0)

#define CHOOSE(bits)                                                                    \
    do {                                                                                \
        bits mask[TYPED_CHUNK], chosen[TYPED_CHUNK];                                    \
        ALONG(rows + OPD_WHERE_CONDITION, count, uint8_t, mask[i] = *x ? (bits)-1 : 0); \
        ALONG(rows + OPD_WHERE_YES, count, bits, chosen[i] = *x & mask[i]);             \
        ALONG(rows + OPD_WHERE_NO, count, bits, chosen[i] |= *x & ~mask[i]);            \
        ALONG(rows + 3, count, bits, *x = chosen[i]);                                   \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

static void compare(const struct typed_row *rows, int count, int function)
{
    uint8_t holds[TYPED_CHUNK];
    if (rows->dtype == OPD_F64)
        COMPARE(double, load_doubles);
    else if (rows->dtype == OPD_S64 || rows->dtype == OPD_S32 || rows->dtype == OPD_U32)
        COMPARE(int64_t, load_integers);
    else
        COMPARE(float, load_floats);
    ALONG(rows + 2, count, uint8_t, *x = holds[i]);
}

static void where(const struct typed_row *rows, int count, int function)
{
    (void)function;
    switch (opd_element_bytes(rows->dtype)) {
    case 1:
        CHOOSE(uint8_t);
        break;
    case 2:
        CHOOSE(uint16_t);
        break;
    case 4:
        CHOOSE(uint32_t);
        break;
    default:
        CHOOSE(uint64_t);
    }
}

/* ---- Casts. To an integer, they round to even and saturate, and NaN becomes 0. ---- */

/* The usual case, in steps that have vector instructions. */
static void cast_float_to_s32(const struct typed_row *rows, int count)
{
    float real[TYPED_CHUNK] = {0};
    int32_t whole[TYPED_CHUNK];
    load_floats(real, rows, count);
    for (int i = 0; i < count; i += LANES) {
        const vec x = vec_round(vec_load(real + i));
        const ivec fits = vec_abs(x) < 0x1p31F;
        const ivec result = __builtin_convertvector((vec)((ivec)x & fits), ivec) |
                            (~fits & (((x > 0) & INT32_MAX) | ((x < 0) & INT32_MIN)));
        memcpy(whole + i, &result, sizeof result);
    }
    ALONG(rows + 1, count, int32_t, *x = whole[i]);
}

static void cast_to_integer(const struct typed_row *rows, int count)
{
    const opd_dtype_traits *to = opd_traits(rows[1].dtype);
    const bool is_signed = to->kind == OPD_KIND_SIGNED;
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): a tensor's type has bits. */
    const int64_t high = (int64_t)(UINT64_MAX >> (64 - to->bits + is_signed));
    const int64_t low = is_signed ? -high - 1 : 0;
    int64_t whole[TYPED_CHUNK];
    if (opd_is_float(rows->dtype)) {
        double real[TYPED_CHUNK];
        load_doubles(real, rows, count);
        EACH(count, whole[i] = fabs(real[i]) < 0x1p63 ? (int64_t)nearbyint(real[i])
                               : real[i] > 0          ? high
                               : real[i] < 0          ? low
                                                      : 0)
    } else {
        load_integers(whole, rows, count);
    }
    EACH(count, whole[i] = clamp64(whole[i], low, high))
    store_integers(rows + 1, whole, count);
}

static void cast(const struct typed_row *rows, int count, int function)
{
    (void)function;
    float single[TYPED_CHUNK];
    double wide[TYPED_CHUNK];
    switch (rows[1].dtype) {
    case OPD_F32:
        load_floats(single, rows, count);
        ALONG(rows + 1, count, float, *x = single[i]);
        break;
    case OPD_F16:
        load_floats(single, rows, count);
        ALONG(rows + 1, count, uint16_t, *x = to_half(single[i]));
        break;
    case OPD_BF16:
        load_floats(single, rows, count);
        ALONG(rows + 1, count, uint16_t, *x = to_bf16(single[i]));
        break;
    case OPD_F64:
    case OPD_BOOL:
        load_doubles(wide, rows, count);
        store_doubles(rows + 1, wide, count);
        break;
    default:
        (rows[0].dtype == OPD_F32 && rows[1].dtype == OPD_S32 ? cast_float_to_s32
                                                              : cast_to_integer)(rows, count);
    }
}

const struct typed_kernels ISA_SYMBOL(typed_kernels) = {binary, compare, where, cast};
