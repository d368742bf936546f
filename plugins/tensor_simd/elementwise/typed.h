/* Rows of any type and stride. They go in chunks through buffers of one wide type, so the compiler
 * vectorizes each load, operation and store, and no code exists for each pair of types. */
#pragma once

#include "../../common/simd/isa.h"

enum { TYPED_CHUNK = 256 }; /* Four buffers of doubles take a quarter of the smallest L1. */

struct typed_row {
    char *memory; /* NULL for a bias that is left out. */
    ptrdiff_t stride;
    opd_dtype dtype;
};

/* `rows` are the operator's inputs, and then its output. `count` is at most TYPED_CHUNK. */
typedef void typed_kernel(const struct typed_row *rows, int count, int function);

struct typed_kernels {
    typed_kernel *binary, *compare, *where, *cast;
};

ISA_DECLARE(struct typed_kernels, typed_kernels);
