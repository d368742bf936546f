/* Any pass of a float convolution, once its request is known:
 *
 *     [round to bf16] -> oneDNN's sums and bias -> [redo NaN] -> [residual, activation]
 *
 * Some of oneDNN's kernels multiply the padding as zeros, which gives NaN with an infinity. Any
 * such fault shows as a NaN, so where one is possible, each NaN is summed again from its own terms.
 * The last step is ours too, since oneDNN's activations turn NaN into a number. */
#pragma once

#include "pieces.h"

/* What a pass computes. The data pass has the parameters of a transposed convolution. */
struct sums {
    enum primitive primitive;
    opd_conv_params params;
    struct image source, result;
    struct image grads;       /* The filter pass's other factor. */
    struct placement weights; /* Any other pass's, as the execution finds them. */
};

/* A kernel's hooks. The tensors are in a convolution's slots. `input` and `filter` are as the
 * caller has them, except that the filter pass's request and input are those of one piece. */
opd_status product_prepare(opd_setup *setup, const struct sums *sums, const struct request *r,
                           struct shape input, struct shape filter);
opd_status product_execute(const opd_call *call);

/* The result at that offset, from its own terms and its bias. */
float plain_sum(const opd_call *call, const struct sums *sums, int64_t offset);
