/* Each kernel of this backend is one launch. Its arguments are the output, the inputs, the count of
 * work items, and then values that the plan fixes. An execution has its own cl_kernel. */
#ifndef OPENCL_IMAGE_LAUNCH_H
#define OPENCL_IMAGE_LAUNCH_H

#include "enqueue.h"
#include "images.h"

/* Builds the launch's program, sizes its work groups, and keeps a copy as the setup's data. */
opd_status launch_prepare(opd_setup *setup, const struct launch *given);

/* For a query: declines a window too large for the kernels' 32-bit arithmetic. */
opd_status check_window(const opd_setup *setup, const int64_t *kernel, const int64_t *stride,
                        const int64_t *dilation, const int64_t *before, const int64_t *after);
#define CHECK_WINDOW(setup, p) \
    check_window(setup, (p)->kernel, (p)->stride, (p)->dilation, (p)->pad_before, (p)->pad_after)

/* Each addition to a running sum may lose 2^-24 of the terms' summed magnitudes, so this many in a
 * row stay within a thousandth. */
enum { LONGEST_SUM = 16384 };
/* For a query: declines a sum of more additions than that. */
opd_status check_additions(const opd_setup *setup, int64_t additions);

/* A kernel's hooks. A tensor in host memory goes by way of a buffer. */
opd_status launch_execute(const opd_call *call);
opd_status launch_create_state(const opd_setup *setup, void **result);
void launch_destroy_state(const opd_setup *setup, void *state);

#endif
