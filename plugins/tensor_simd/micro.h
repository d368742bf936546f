/* The vector microkernels. Strides count floats. */
#ifndef TENSOR_SIMD_MICRO_H
#define TENSOR_SIMD_MICRO_H

#include "../common/isa.h"
#include "../common/util.h"

/* to[r * to_stride + c] = from[c * from_stride + r], bit for bit. */
struct transposition {
    int64_t rows, columns;
    float *to;
    const float *from;
    ptrdiff_t to_stride, from_stride;
};

struct term {
    const float *values;
    float scale;
    bool constant; /* values[0] stands for them all. */
};

struct tensor_micro {
    const char *name;
    void (*transpose)(const struct transposition *block);
    /* `out` may be any term's own values. */
    void (*sum)(float *out, int64_t length, const struct term *terms, int count);
};

ISA_DECLARE(struct tensor_micro, tensor_micro);

#endif
