/* Convolutions, with their sizes worked out apart from the library. */
#pragma once

#include "../job.h"

struct axis {
    int64_t in, kernel, stride, dilation, before, after;
};

struct conv {
    int64_t batch, groups, group_in, group_out;
    int axes;
    struct axis axis[3];
};

int64_t axis_out(const struct axis *axis);
/* A stride of 1 and the padding that keeps the size are likelier than the rest, as in networks. */
struct axis axis_random(int64_t most_in, int64_t most_kernel);
/* Adds strides, dilations and paddings. */
void job_window(struct job *job, const struct axis *axis, int axes);

/* One square image with "same" padding. */
struct conv conv_square(int64_t groups, int64_t group_in, int64_t group_out, int64_t side,
                        int64_t kernel);
/* Small, and of any geometry. */
struct conv conv_random(int axes);
struct conv conv_random_depthwise(void);

opd_desc conv_input(const struct conv *conv, opd_dtype dtype, opd_layout layout);
opd_desc conv_filter(const struct conv *conv, opd_dtype dtype, opd_layout layout);
opd_desc conv_output(const struct conv *conv, opd_dtype dtype, opd_layout layout);

/* With a random input and filter, which is not constant, and an output. */
struct job conv_job(const struct conv *conv, opd_dtype dtype, opd_layout layout);

/* The adjoint of that: a transposed convolution from the output's shape to the input's. */
struct job conv_transposed_job(const struct conv *conv, opd_dtype dtype, opd_layout layout);
/* The gradient of either, with each of these by chance: every output, accumulate, a mask, a
 * constant filter, and (unless it is transposed) relu_before. */
struct job conv_random_gradient(const struct conv *conv, opd_dtype dtype, bool transposed);
/* With any inputs and outputs that it can have. */
struct job conv_grad_grad_job(const struct conv *conv, opd_dtype dtype, unsigned optional_slots);

/* Makes the filter constant or a view, and adds a bias, a residual and an activation, each by
 * chance. The residual may be the output itself. */
void conv_vary(struct job *job, const struct conv *conv);

/* Every activation, as attributes. */
extern const char *const activations[12];

/* NCHW or NHWC, and now and then a view. */
opd_layout layout_random(void);
