#ifndef DEPTHWISE_SIMD_FORWARD_H
#define DEPTHWISE_SIMD_FORWARD_H

#include <opdock/plugin.h>

extern const opd_kernel forward_kernel;

#endif
