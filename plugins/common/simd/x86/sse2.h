/* SSE2, which every x86-64 processor has. */
#pragma once

#include <emmintrin.h>

#define LANES 4
#define VEC_NAME "baseline"
#define X86_INT(operation) _mm_##operation
typedef __m128i xvec;

#include "shared.h"
