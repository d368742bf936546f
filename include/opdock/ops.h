/* The built-in operators as kernels see them: slot numbers, optional features and parameters.
 * The core has validated all of it, and every size and offset fits an int64_t. */
#ifndef OPDOCK_OPS_H
#define OPDOCK_OPS_H

#include <opdock/opdock.h>

/* ---- activation: input -> output, which may be the same memory ---- */

typedef enum opd_activation {
    OPD_IDENTITY,
    OPD_RELU,
    OPD_LEAKY_RELU, /* Slope alpha below 0. */
    OPD_RELU6,
    OPD_CLIP, /* min(max(x, alpha), beta) */
    OPD_SIGMOID,
    OPD_TANH,
    OPD_ELU, /* alpha * (exp(x) - 1) below 0. */
    OPD_GELU,
    OPD_GELU_TANH,
    OPD_SWISH,
    OPD_HARD_SIGMOID, /* clip(alpha * x + beta, 0, 1) */
    OPD_HARD_SWISH
} opd_activation;

/* Each activation but the identity is a feature, here and wherever one can be fused. */
#define OPD_FEATURE_ACTIVATION(kind) (UINT64_C(1) << (32 + (kind)))
/* All that this header lists: those of later versions are not in a compiled plugin's mask. */
#define OPD_FEATURE_ACTIVATIONS \
    (OPD_FEATURE_ACTIVATION(OPD_HARD_SWISH + 1) - OPD_FEATURE_ACTIVATION(OPD_RELU))

typedef struct opd_activation_params {
    size_t size;
    opd_activation kind;
    double alpha, beta;
} opd_activation_params;

/* ---- conv2d, conv3d, depthwise_conv2d ----
 *
 * output = activation(conv(input, filter) + bias + residual_weight * residual)
 * The residual may be the output's own memory. */

enum { OPD_CONV_INPUT, OPD_CONV_FILTER, OPD_CONV_BIAS, OPD_CONV_RESIDUAL };

/* A kernel that lacks one of these is not offered the problem. */
#define OPD_FEATURE_GROUPS (UINT64_C(1) << 0)     /* Implied for depthwise_conv2d kernels. */
#define OPD_FEATURE_MULTIPLIER (UINT64_C(1) << 1) /* Implied for all other kernels. */
#define OPD_FEATURE_STRIDES (UINT64_C(1) << 2)
#define OPD_FEATURE_DILATIONS (UINT64_C(1) << 3)
#define OPD_FEATURE_PADDING (UINT64_C(1) << 4)
#define OPD_FEATURE_ASYMMETRIC_PADDING (UINT64_C(1) << 5)
#define OPD_FEATURE_ANY_GEOMETRY ((UINT64_C(1) << 6) - 1)

/* For a kernel that lacks one of these, or an activation, the plan adds a separate step. */
#define OPD_FEATURE_BIAS (UINT64_C(1) << 6)      /* One value per channel. */
#define OPD_FEATURE_FULL_BIAS (UINT64_C(1) << 7) /* The output's shape and layout. */
#define OPD_FEATURE_RESIDUAL (UINT64_C(1) << 8)
#define OPD_FEATURE_RELU_BEFORE (UINT64_C(1) << 9)
#define OPD_FEATURE_ANY_FUSION                                                                   \
    (OPD_FEATURE_BIAS | OPD_FEATURE_FULL_BIAS | OPD_FEATURE_RESIDUAL | OPD_FEATURE_RELU_BEFORE | \
     OPD_FEATURE_ACTIVATIONS)

/* Spatial axes. A 2-D problem has a depth of 1, so one routine can serve both ranks. */
enum { OPD_D, OPD_H, OPD_W, OPD_AXES };

/* Along each axis, tap k of output o reads input o * stride + k * dilation - pad_before. */
typedef struct opd_conv_params {
    size_t size;
    int64_t batch, in_channels, out_channels, groups;
    int64_t in[OPD_AXES], out[OPD_AXES], kernel[OPD_AXES];
    int64_t stride[OPD_AXES], dilation[OPD_AXES];
    int64_t pad_before[OPD_AXES], pad_after[OPD_AXES];
    const opd_activation_params *activation; /* Never NULL. */
    double residual_weight;
    bool relu_before; /* The convolution sees max(input, 0). */
} opd_conv_params;

/* ---- sum: input0, input1... -> output, which may be any input's own memory ---- */

typedef struct opd_sum_params {
    size_t size;
    const double *scales; /* One for each input. */
} opd_sum_params;

/* ---- reorder: input -> output ----
 *
 * It has no parameters: the two descriptors say what changes. Its kernels see both as they are,
 * whatever their key's layout and place, and decline the pairs that they do not know. */

#define OPD_FEATURE_CAST (UINT64_C(1) << 0)         /* The data types differ. */
#define OPD_FEATURE_QUANTIZATION (UINT64_C(1) << 1) /* The scales or zero points differ. */
#define OPD_FEATURE_DEVICE (UINT64_C(1) << 2)       /* A side is not in host memory. */
#define OPD_FEATURE_PRIVATE (UINT64_C(1) << 3)      /* A side has a private layout. */

#endif
