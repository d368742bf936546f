/* A tile of a 2-D pool's input gradient, in NHWC. Every window that touches the tile adds its share
 * to sums in scratch, so tiles are independent, and a result in bf16 is rounded once. */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

struct pool_tile {
    const opd_pool_params *p;
    /* These start at the tile's image and its first channel. An average has no `input`. */
    const void *input, *output_grad;
    void *input_grad;
    bool is_short; /* All three are in bf16, which needs a build that has_bf16_code. */
    bool counts_padding;
    struct range rows, columns;
    int64_t channels;
    ptrdiff_t ahead; /* From an input that is read to the one to prefetch. */
    float *sums;     /* [rows][columns][the channels, in whole cache lines] */
};

struct pool_grad_kernel {
    void (*run)(const struct pool_tile *tile);
};

ISA_DECLARE(struct pool_grad_kernel, pool_grad_kernel);
