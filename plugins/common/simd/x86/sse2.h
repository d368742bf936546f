/* SSE2, which every x86-64 processor has. */
#ifndef COMMON_SIMD_X86_SSE2_H
#define COMMON_SIMD_X86_SSE2_H

#include <emmintrin.h>

#define LANES 4
#define VEC_NAME "baseline"
#define X86_INT(operation) _mm_##operation
typedef __m128i xvec;

#include "shared.h"

#endif
