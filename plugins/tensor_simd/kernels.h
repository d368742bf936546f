#ifndef TENSOR_SIMD_KERNELS_H
#define TENSOR_SIMD_KERNELS_H

#include <opdock/plugin.h>

extern const opd_kernel reorder_kernel, activation_kernel, activation_grad_kernel, sum_kernel;

#endif
