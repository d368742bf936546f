/* The table of element types, and arithmetic on tensor descriptors. All of it is inline, so a
 * plugin, which links nothing of opdock's, may use it too. Descriptors must be valid. */
#ifndef OPDOCK_DESC_H
#define OPDOCK_DESC_H

#include <opdock/opdock.h>
#include <stdio.h>

/* ---- Element types ---- */

typedef enum opd_dtype_kind {
    OPD_KIND_NONE, /* OPD_INFER_DTYPE, or a type that is newer than this header. */
    OPD_KIND_FLOAT,
    OPD_KIND_SIGNED,
    OPD_KIND_UNSIGNED,
    OPD_KIND_BOOL
} opd_dtype_kind;

typedef struct opd_dtype_traits {
    const char *name;
    opd_dtype_kind kind;
    int bits;          /* Below 8, neighbours share a byte, and the first has its lowest bits. */
    int exponent_bits; /* Of a float, which is laid out as IEEE 754's are. */
    int onnx;          /* Its number in ONNX's TensorProto.DataType. */
} opd_dtype_traits;

/* The types are those from OPD_F32 up to the first value whose `name` is NULL. */
static inline const opd_dtype_traits *opd_traits(opd_dtype dtype)
{
    static const opd_dtype_traits rows[] = {
        {NULL, OPD_KIND_NONE, 0, 0, 0},        /* OPD_INFER_DTYPE */
        {"f32", OPD_KIND_FLOAT, 32, 8, 1},     /* OPD_F32 */
        {"f64", OPD_KIND_FLOAT, 64, 11, 11},   /* OPD_F64 */
        {"f16", OPD_KIND_FLOAT, 16, 5, 10},    /* OPD_F16 */
        {"bf16", OPD_KIND_FLOAT, 16, 8, 16},   /* OPD_BF16 */
        {"s32", OPD_KIND_SIGNED, 32, 0, 6},    /* OPD_S32 */
        {"s64", OPD_KIND_SIGNED, 64, 0, 7},    /* OPD_S64 */
        {"s8", OPD_KIND_SIGNED, 8, 0, 3},      /* OPD_S8 */
        {"u8", OPD_KIND_UNSIGNED, 8, 0, 2},    /* OPD_U8 */
        {"bool", OPD_KIND_BOOL, 8, 0, 9},      /* OPD_BOOL */
        {"s16", OPD_KIND_SIGNED, 16, 0, 5},    /* OPD_S16 */
        {"u16", OPD_KIND_UNSIGNED, 16, 0, 4},  /* OPD_U16 */
        {"u32", OPD_KIND_UNSIGNED, 32, 0, 12}, /* OPD_U32 */
        {"u64", OPD_KIND_UNSIGNED, 64, 0, 13}, /* OPD_U64 */
    };
    return &rows[(size_t)dtype < sizeof rows / sizeof *rows ? dtype : OPD_INFER_DTYPE];
}

/* The whole bytes that hold `count` neighbouring elements. */
static inline int64_t opd_bytes_for(opd_dtype dtype, int64_t count)
{
    return (count * opd_traits(dtype)->bits + 7) / 8;
}

static inline int64_t opd_element_bytes(opd_dtype dtype)
{
    return opd_bytes_for(dtype, 1);
}

static inline bool opd_is_float(opd_dtype dtype)
{
    return opd_traits(dtype)->kind == OPD_KIND_FLOAT;
}

static inline bool opd_is_int8(opd_dtype dtype)
{
    return dtype == OPD_U8 || dtype == OPD_S8;
}

/* ---- Shapes ---- */

/* Bounds a tensor's elements and the reach of its strides. It is far enough below 2^63 that sums of
 * sizes, and products with an element's bits, cannot overflow. */
#define OPD_MAX_ELEMENTS (INT64_C(1) << 48)

/* Whether no size is negative, and the product of those above 0 is within that limit. */
static inline bool opd_shape_fits(const opd_desc *desc)
{
    int64_t elements = 1;
    for (int i = 0; i < desc->rank; i++)
        if (desc->dims[i] < 0 ||
            __builtin_mul_overflow(elements, desc->dims[i] ? desc->dims[i] : 1, &elements))
            return false;
    return elements <= OPD_MAX_ELEMENTS;
}

/* The product of the sizes of the axes from `begin` up to `end`. */
static inline int64_t opd_span(const opd_desc *desc, int begin, int end)
{
    int64_t elements = 1;
    for (int i = begin; i < end; i++)
        elements *= desc->dims[i];
    return elements;
}

static inline bool opd_same_shape(const opd_desc *a, const opd_desc *b)
{
    bool same = a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->dims[i] == b->dims[i];
    return same;
}

/* A string that travels by value, as in printf("%s", opd_shape_text(desc).text). */
typedef struct opd_text {
    char text[256];
} opd_text;

/* "1x64x56x56", or "scalar". */
static inline opd_text opd_shape_text(const opd_desc *desc)
{
    opd_text shape = {"scalar"};
    for (int i = 0, length = 0; i < desc->rank; i++)
        length += snprintf(shape.text + length, sizeof shape.text - (size_t)length, "%s%lld",
                           i ? "x" : "", (long long)desc->dims[i]);
    return shape;
}

/* ---- Layouts ---- */

/* Whether `strides` say where the elements are. */
static inline bool opd_has_strides(const opd_desc *desc)
{
    return desc->layout != OPD_PRIVATE && desc->layout != OPD_ANY;
}

/* Changes the layout. Unless that is OPD_STRIDED, it also sets the strides. */
static inline void opd_set_layout(opd_desc *desc, opd_layout layout)
{
    desc->layout = layout;
    if (layout != OPD_PRIVATE)
        desc->format = NULL;
    if (layout == OPD_STRIDED)
        return;
    for (int i = 0; i < OPD_MAX_RANK; i++)
        desc->strides[i] = 0;
    const bool channels_last = layout == OPD_NHWC && desc->rank > 2;
    int64_t stride = channels_last ? desc->dims[1] : 1;
    for (int i = desc->rank - 1; i >= 0 && opd_has_strides(desc); i--) {
        const bool is_fastest = channels_last && i == 1;
        desc->strides[i] = is_fastest ? 1 : stride;
        stride *= is_fastest ? 1 : desc->dims[i];
    }
}

/* The same tensor in host memory, in that layout. */
static inline opd_desc opd_on_host(const opd_desc *desc, opd_layout layout)
{
    opd_desc moved = *desc;
    moved.size = sizeof moved;
    moved.place = NULL;
    opd_set_layout(&moved, layout);
    return moved;
}

/* Makes axis i what axis order[i] was. The memory stays as it is, so the result is a view. */
static inline void opd_permute(opd_desc *desc, const int *order)
{
    const opd_desc old = *desc;
    for (int i = 0; i < old.rank; i++) {
        desc->dims[i] = old.dims[order[i]];
        desc->strides[i] = old.strides[order[i]];
        if (old.quant_count > 1 && order[i] == old.quant_axis)
            desc->quant_axis = i;
    }
    if (opd_has_strides(desc))
        desc->layout = OPD_STRIDED;
}

/* Whether memory in the type, shape and layout of `a` is also in those of `b`, in any place. */
static inline bool opd_same_storage(const opd_desc *a, const opd_desc *b)
{
    bool same = a->dtype == b->dtype && a->format == b->format && opd_same_shape(a, b);
    for (int i = 0; same && i < a->rank; i++)
        same = a->dims[i] <= 1 || a->strides[i] == b->strides[i];
    return same;
}

/* ---- Quantization ---- */

/* These take an index along `quant_axis`, and also serve a tensor with one scale or none. */
static inline double opd_scale(const opd_desc *desc, int64_t index)
{
    return desc->scales ? desc->scales[desc->quant_count > 1 ? index : 0] : 1;
}

static inline int32_t opd_zero_point(const opd_desc *desc, int64_t index)
{
    return desc->zero_points ? desc->zero_points[desc->quant_count > 1 ? index : 0] : 0;
}

static inline bool opd_same_quantization(const opd_desc *a, const opd_desc *b)
{
    bool same = a->quant_count == b->quant_count && a->quant_axis == b->quant_axis;
    for (int64_t i = 0; same && i < a->quant_count; i++)
        same = opd_scale(a, i) == opd_scale(b, i) && opd_zero_point(a, i) == opd_zero_point(b, i);
    return same;
}

static inline void opd_drop_quantization(opd_desc *desc)
{
    desc->quant_count = desc->quant_axis = 0;
    desc->scales = NULL;
    desc->zero_points = NULL;
}

#endif
