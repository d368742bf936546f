/* Matrix products that stay on the calling thread, whichever flavour of OpenBLAS is installed. */
#pragma once

#include <opdock/plugin.h>

/* Every size and stride must be at most this. */
#define BLAS_MAX_SIZE INT32_MAX

/* OpenBLAS sums about this many terms, or more, before it adds them to the result. */
enum { BLAS_BLOCK = 256 };
/* Its kernels for small matrices sum all the terms at once, so it gets no more than this. */
enum { BLAS_MOST_TERMS = 4096 };

/* Row-major, with `stride` elements between rows. */
struct matrix {
    const void *data;
    int64_t stride;
    bool transposed; /* Use the transpose of what is stored. */
};

/* c[m, n] (+)= a[m, k] b[k, n], in f32 or f64. */
struct product {
    opd_dtype dtype;
    int64_t m, n, k;
    struct matrix a, b;
    void *c;
    int64_t c_stride;
    bool accumulate;
};

/* Loads OpenBLAS. Call it during `prepare`, before any of the functions below. */
opd_status blas_open(const opd_backend *backend);

/* Each blas_multiply must come between these two. Any number of threads may be there at once. */
opd_status blas_enter(const opd_backend *backend);
void blas_leave(const opd_backend *backend);
void blas_multiply(const struct product *product);

void blas_describe(char *text, size_t capacity);
