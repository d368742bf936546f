/* Each kernel of this backend is one launch. Its arguments are the output, the inputs, the count of
 * work items, and then values that the plan fixes. An execution has its own cl_kernel. */
#ifndef OPENCL_IMAGE_LAUNCH_H
#define OPENCL_IMAGE_LAUNCH_H

#include "images.h"
#include "programs.h"

enum { MOST_INPUTS = 4, MOST_VALUES = 12 };

struct value {
    size_t bytes; /* 0 ends a list. */
    union {
        cl_int ints[4];
        cl_float floats[4];
    };
};
#define INT(x) ((struct value){sizeof(cl_int), .ints = {(cl_int)(x)}})
#define INT2(x, y) ((struct value){sizeof(cl_int2), .ints = {(cl_int)(x), (cl_int)(y)}})
#define INT4(x, y, z, w) \
    ((struct value){sizeof(cl_int4), .ints = {(cl_int)(x), (cl_int)(y), (cl_int)(z), (cl_int)(w)}})
#define FLOAT2(x, y) ((struct value){sizeof(cl_float2), .floats = {(float)(x), (float)(y)}})
/* in, out, taps, stride, dilation and padding, from a convolution's or a pool's parameters. */
#define PAIR(sizes) INT2((sizes)[OPD_W], (sizes)[OPD_H])
#define WINDOW_VALUES(p)                                                                      \
    PAIR((p)->in), PAIR((p)->out), PAIR((p)->kernel), PAIR((p)->stride), PAIR((p)->dilation), \
        PAIR((p)->pad_before)

struct launch {
    const char *source, *options, *name;
    int inputs; /* That the kernel takes. The first stands in for those that the problem lacks. */
    int64_t items[3];
    struct value values[MOST_VALUES + 1];

    /* From launch_prepare: */
    const struct program *program;
    size_t group[3];
};

/* Keeps a copy as the setup's data. */
opd_status launch_prepare(opd_setup *setup, const struct launch *given);

/* With every argument set but the memory. */
opd_status launch_make_kernel(const opd_setup *setup, const struct launch *launch,
                              cl_kernel *kernel);
/* `memory` has the output and then the inputs. `event` may be NULL. */
cl_int launch_enqueue(const struct launch *launch, cl_command_queue queue, cl_kernel kernel,
                      void *const *memory, cl_event *event);

/* For a query: kernels count in 32 bits. */
opd_status check_window(const opd_setup *setup, const int64_t *kernel, const int64_t *stride,
                        const int64_t *dilation, const int64_t *before, const int64_t *after);
#define CHECK_WINDOW(setup, p) \
    check_window(setup, (p)->kernel, (p)->stride, (p)->dilation, (p)->pad_before, (p)->pad_after)

/* A kernel's hooks. A tensor in host memory goes by way of a buffer. */
opd_status launch_execute(const opd_call *call);
opd_status launch_create_state(const opd_setup *setup, void **result);
void launch_destroy_state(const opd_setup *setup, void *state);

#endif
