/* What a launch is, and putting one on a queue. */
#ifndef OPENCL_IMAGE_ENQUEUE_H
#define OPENCL_IMAGE_ENQUEUE_H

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

/* `memory` has the output and then the inputs. `event` may be NULL. */
cl_int launch_enqueue(const struct launch *launch, cl_command_queue queue, cl_kernel kernel,
                      void *const *memory, cl_event *event);

#endif
