#pragma once

#include "../../common/quantization/finish.h"

extern const opd_kernel int8_conv2d_kernel, int8_conv3d_kernel, int8_matmul_kernel;
extern const opd_kernel int8_winograd_2x2_kernel, int8_winograd_4x4_kernel;

#define INT8_KERNEL                                                           \
    .size = sizeof(opd_kernel), .dtypes = BYTE_DTYPES, .layout = OPD_STRIDED, \
    .variant = OPD_VARIANT_INT8

/* The start of a convolution's `query`: its layouts and its limit. */
opd_status int8_conv_settle(opd_setup *setup);
