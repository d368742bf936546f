/* One pass of a resizing filter, along the middle axis of [outer][size][inner]. */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

/* The most sums that share one working out of their weights. They are doubles on the stack. */
enum { FILTER_SUMS = 1024 };

struct filter_pass {
    const opd_resize_params *params;
    int axis;
    int64_t outer, in_size, out_size, inner;
    const void *in;
    void *out;
    opd_dtype from, to; /* f32, f64, u8 or s8. */
};

/* The sizes of `outer` and `inner` multiply to at most FILTER_SUMS. */
struct filter_part {
    struct range outer, outputs, inner;
};

struct filter_kernels {
    void (*run)(const struct filter_pass *pass, const struct filter_part *part);
};

ISA_DECLARE(struct filter_kernels, filter_kernels);
