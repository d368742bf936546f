/* Vectors with no intrinsics. They serve a processor that has no header of its own. With
 * VEC_GENERIC_LANES they also let any machine test the code and the sizes of any x86 width. */
#pragma once

#ifdef VEC_GENERIC_LANES
#define LANES VEC_GENERIC_LANES
#define VEC_NAME "generic"
#else
#define LANES 4
#define VEC_NAME "baseline"
#endif
#define DOT_BYTES_NAME "generic_vnni"

#include "../x86/sizes.h"
#include "primitives.h"
