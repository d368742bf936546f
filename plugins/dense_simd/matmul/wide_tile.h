/* The register tile of the product in f64, s64 and s32. It moves elements as bytes, so that one
 * body serves the three. Integers wrap. */
#pragma once

#include "../../common/simd/isa.h"

enum { WIDE_TILE_ROWS = 6 };

/* A block of `b`, as it is in the caller's memory. Strides count elements. */
struct wide_block {
    const char *memory;
    int64_t depth, columns;
    ptrdiff_t depth_stride, column_stride;
};

/* Up to WIDE_TILE_ROWS rows of `a` times a packed block of `b`. */
struct wide_strip {
    const char *a[WIDE_TILE_ROWS];
    ptrdiff_t a_stride; /* Along a row, in elements. */
    const char *panels;
    char *out;
    ptrdiff_t out_pitch; /* In bytes. */
    int64_t rows, depth, columns;
    bool adds; /* Whether to add to what `out` holds. */
};

struct wide_kernels {
    int panel_bytes; /* Of one row of a panel, which is as wide as the tile. */
    /* To [panel][depth][panel_bytes], with zeros after the last column. */
    void (*pack)(char *panels, const struct wide_block *block, opd_dtype dtype);
    void (*multiply)(const struct wide_strip *strip, opd_dtype dtype);
};

ISA_DECLARE(struct wide_kernels, wide_kernels);

extern const opd_kernel wide_matmul_kernel;
