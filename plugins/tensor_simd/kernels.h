#ifndef TENSOR_SIMD_KERNELS_H
#define TENSOR_SIMD_KERNELS_H

#include <opdock/plugin.h>

extern const opd_kernel reorder_kernel, convert_kernel;
extern const opd_kernel activation_kernel, activation_grad_kernel, sum_kernel;
extern const opd_kernel binary_kernel, unary_kernel, softmax_kernel, log_softmax_kernel,
    normalize_kernel;
extern const opd_kernel pool2d_kernel, pool3d_kernel, resize_kernel, filter_kernel, gather_kernel;
extern const opd_kernel typed_binary_kernel, compare_kernel, where_kernel, cast_kernel;
extern const opd_kernel reduce_kernel, cumsum_kernel, top_k_kernel, scatter_kernel, nonzero_kernel;
extern const opd_kernel suppress_kernel, grid_sample_kernel, roi_align_kernel, random_kernel;
extern const opd_kernel int8_binary_kernel, int8_softmax_kernel, lookup_kernel;
extern const opd_kernel byte_pool2d_kernel, byte_pool3d_kernel, byte_resize_kernel;
extern const opd_kernel dynamic_quantize_kernel, layer_norm_kernel;
extern const opd_kernel batch_norm_kernel, batch_norm_grad_kernel, lrn_kernel;
extern const opd_kernel typed_reduce_kernel, typed_cumsum_kernel;
extern const opd_schema layer_norm_schema;

#define INTEGERS                                                               \
    (OPD_DTYPE_BIT(OPD_S64) | OPD_DTYPE_BIT(OPD_S32) | OPD_DTYPE_BIT(OPD_S8) | \
     OPD_DTYPE_BIT(OPD_U8))

/* What the f32 kernels share. */
#define VECTOR_KERNEL .size = sizeof(opd_kernel), .layout = OPD_STRIDED, .keeps_nan = true
/* And those on u8 and s8. */
#define BYTE_KERNEL .size = sizeof(opd_kernel), .layout = OPD_STRIDED, .dtypes = BYTE_DTYPES

/* For an operator that other backends have too. */
static inline void defer_to_private_layouts(opd_setup *setup)
{
    if (!setup->key->place && setup->key->layout == OPD_PRIVATE)
        setup->reluctance = "the tensors would have to leave their backend's layout";
}

#endif
