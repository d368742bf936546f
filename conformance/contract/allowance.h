/* What the contract on sums allows a kernel, and each of its results. */
#ifndef CONFORMANCE_CONTRACT_ALLOWANCE_H
#define CONFORMANCE_CONTRACT_ALLOWANCE_H

#include "../job.h"

/* What a kernel's declarations let it do. */
struct arithmetic {
    double share;     /* Of a sum's S: the most that its error may be. */
    double rounding;  /* The relative error of a step that sums nothing, such as an activation. */
    double underflow; /* What may be lost below the range of its numbers. */
    double least, largest; /* The normal magnitudes that it can hold. */
    double whole;          /* Every whole number up to this is an exact result. */
    bool is_coarse;        /* Its operands keep only 8 significant bits. */
    bool keeps_nan;
};

struct arithmetic arithmetic_of(opd_dtype dtype, opd_accuracy accuracy, bool keeps_nan);

/* For one output. The arrays are in row-major order, and last until tensors_release(). */
struct bounds {
    struct tensor *expected; /* In f64. */
    double *error;           /* The most that is allowed. Infinite where nothing is promised. */
    double *products;        /* The summed magnitudes of a result's finite products. */
    double *magnitude;       /* S: those, and its bias and residual. */
    bool is_whole;           /* Its weights are constant, and all its terms are whole numbers. */
};

#endif
