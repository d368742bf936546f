/* Each kernel of this backend is one launch. Its arguments are the output, the inputs, the count of
 * work items, and then values that the plan fixes. An execution has its own cl_kernel. */
#pragma once

#include "images.h"
#include "programs.h"

enum { MOST_INPUTS = 4, MOST_VALUES = 12, LARGEST_GROUP = 256 };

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
    /* If it is over 1, up to this many items share each of `items`: a whole group's third side. */
    size_t sharers;

    /* From launch_prepare: */
    const struct program *program;
    size_t group[3];
};

/* ---- launch.c ---- */

/* Takes the op, name, features, query and prepare from `kernel`, and fills in the rest. */
opd_status add_launch_kernel(opd_backend *self, opd_kernel kernel);
#define TEXELS(op_name, ask, plan) \
    .op = (op_name), .name = "texels", .query = (ask), .prepare = (plan)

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

/* ---- work_group.c ---- */

/* Sets launch->group, by timing on `memory` if the ini file asks. Returns how it was chosen. */
const char *choose_group(const opd_setup *setup, struct launch *launch, cl_kernel kernel,
                         void *const *memory);
/* `memory` has the output and then the inputs. `event` may be NULL. */
cl_int launch_enqueue(const struct launch *launch, cl_command_queue queue, cl_kernel kernel,
                      void *const *memory, cl_event *event);

/* ---- conv.c, pixelwise.c and reorder.c ---- */

opd_status add_conv_kernels(opd_backend *self);
extern const opd_kernel activation_kernel, sum_kernel, pool_kernel, reorder_kernel;
