/* The data pass's microkernel for 3x3 at stride 2. Four neighbouring gradients of the output give
 * a quad of the input's, with each tap used once:
 *
 *     a b       8a + 6b + 2c + 0d    7b + 1d
 *     c d  ->   5c + 3d              4d           where the digits are taps
 */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

/* Quads along a row. Steps count elements, from one quad to the next. */
struct quad_run {
    const void *from[2][2];
    void *to[2][2];
    bool is_short; /* Both are in bf16, which needs a build that has_bf16_code. */
    ptrdiff_t from_step[2], to_step[2]; /* By row. */
    bool absent[2][2];                  /* Those of `from` that lie past a border, and are zeros. */
    int64_t quads;
    int64_t channels;    /* At least a vector. */
    const float *filter; /* [vector][tap][lane]. The last vector overlaps its neighbour. */
};

struct quad_kernel {
    int lanes;
    void (*run)(const struct quad_run *run);
};

ISA_DECLARE(struct quad_kernel, quad_kernel);
