/* Transposes a block of 32-bit elements. */
#pragma once

#include "../simd/isa.h"

/* to[r * to_stride + c] = from[c * from_stride + r], bit for bit. */
struct transposition {
    int64_t rows, columns;
    float *to;
    const float *from;
    ptrdiff_t to_stride, from_stride;
};

struct transposer {
    void (*run)(const struct transposition *block);
};

ISA_DECLARE(struct transposer, transposer);
