/* Fourier transforms in double, of several signals side by side. Sample n of signal j is at
 * [n * signals + j], with the real and the imaginary parts in arrays of their own. */
#pragma once

#include "../../common/simd/isa.h"

enum { LARGEST_RADIX = 61 };

struct parts {
    double *real, *imaginary;
};

/* For a length with no prime factor above LARGEST_RADIX. */
struct fft {
    int64_t length;
    struct parts roots; /* exp(-2 pi i n / length) */
};

struct fft_kernels {
    /* The result is left in `*data`, which may have been swapped with `*spare`. */
    void (*transform)(const struct fft *fft, int64_t signals, struct parts *data,
                      struct parts *spare);
    /* Multiplies the first `count` samples of each signal by those factors. */
    void (*multiply)(struct parts data, int64_t signals, struct parts factors, int64_t count);
    /* From the transform of `length` pairs of a real signal's samples, to `bins` of its own. */
    void (*untangle)(struct parts from, struct parts to, int64_t signals, int64_t length,
                     struct parts roots, int64_t bins);
};

ISA_DECLARE(struct fft_kernels, fft_kernels);
