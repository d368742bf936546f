/* Microkernels on u8 and s8. */
#pragma once

#include "../../common/quantization/byte_form.h"
#include "../micro.h"

/* Rows whose elements are neighbours, or all one. */
struct byte_rows {
    uint8_t *memory;
    ptrdiff_t stride;
    bool is_constant;
    struct byte_form form;
};

struct byte_block {
    int64_t rows, columns;
    struct byte_rows a, b, out;
};

/* For `struct windows` and `struct blend`, in place of their floats. */
struct byte_ends {
    const uint8_t *in;
    uint8_t *out;
    struct byte_form from, to;
};

struct byte_kernels {
    void (*binary)(const struct byte_block *block, opd_binary function); /* add, sub or mul */
    void (*lookup)(const struct byte_block *block);                      /* `b` is the table. */
    void (*maximum)(const struct windows *windows, const struct byte_ends *ends);
    void (*average)(const struct windows *windows, const struct byte_ends *ends);
    void (*blend)(const struct blend *blend, const struct byte_ends *ends);
    /* out[row][column] = a[column][row], for elements of 1 or 2 bytes, which the strides count. */
    void (*transpose)(const struct byte_block *block, int width);
    /* Widens `range`, the least and the largest, to take in the values. It ignores a NaN. */
    void (*widen_range)(float range[2], const float *values, int64_t count);
    void (*quantize)(uint8_t *to, const float *from, int64_t count, struct byte_form form);
    void (*dequantize)(float *to, const uint8_t *from, int64_t count, struct byte_form form);
};

ISA_DECLARE(struct byte_kernels, byte_kernels);
