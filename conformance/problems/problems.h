/* Problems that suit one kernel. */
#pragma once

#include "others.h"

/* What one problem is drawn for. */
struct draw {
    opd_context *context;
    const opd_op_info *op; /* Its name is as job_name_of() gives it. */
    const opd_kernel_info *kernel;
    int number;        /* Sizes grow with it. */
    uint64_t features; /* Those that it may use. */
    opd_dtype dtype;
    bool real; /* It has the sizes of a real network's layer. */
};

/* The most that a real problem has in a tensor, and in multiply-adds: those of a ResNet's layer. */
enum { REAL_ELEMENTS = 64 * 112 * 112, REAL_PRODUCTS = 64 * 64 * 9 * 56 * 56 };

/* Whether the problem of this number is real. The first few dozen are not, so that a kernel's
 * first failure is a small one if it can be. */
bool problem_is_real(int number);

int example_count(const opd_op_info *op);

/* The same seed and number give the same problem, and the first are the schema's examples as they
 * are written. If an example or a variation of it is invalid, the job's `op` is NULL, and
 * opd_last_error() says why. A guess at a plugin's problem may be invalid with no such sign. */
struct job problem_draw(opd_context *context, const opd_op_info *op, const opd_kernel_info *kernel,
                        long seed, int number);

/* ---- For the families ---- */

/* One of those OPD_DTYPE_BITs. */
opd_dtype draw_dtype(uint32_t dtypes);
bool draw_uses(const struct draw *d, uint64_t feature, int64_t chance);
int64_t draw_size(const struct draw *d, int64_t most);
/* Often at the edge of a vector. */
int64_t draw_channels(const struct draw *d);
/* The side of a real network's map. */
int64_t draw_side(void);
int64_t draw_batch(const struct draw *d);
/* Mostly the kernel's own, so that it is the one that touches the tensor's memory. */
opd_layout draw_layout(const struct draw *d);
/* Floats are within `magnitude`. */
struct tensor *draw_tensor(const struct draw *d, opd_desc desc, double magnitude);
/* An index into `activations`, or -1. */
int draw_activation(const struct draw *d, struct job *job, int64_t chance);
/* Gives the kernel a NaN to keep, if it says that it does. */
void draw_nan(const struct draw *d, struct job *job, const char *slot);

/* Draws a job for the operators that problem_draw() gives it. */
typedef struct job family(const struct draw *d);

/* windows.c */
family draw_convolution, draw_pool;
/* tensors.c */
family draw_lrn, draw_norm, draw_matmul, draw_elementwise, draw_binary, draw_resize, draw_gather;
opd_desc draw_shape(const struct draw *d);
/* Now and then in another layout. A view gets new strides. */
opd_desc draw_relaid(const struct draw *d, opd_desc desc);
/* Of its axes before the last `kept`, some become 1, and some of the first go. */
opd_desc draw_narrowed(const struct draw *d, opd_desc desc, int kept);
/* Sets the operator's first attribute of that name to one of the choices that are declared. */
const char *draw_function(const struct draw *d, struct job *job, const char *name);
/* For pooling and LRN: the forward job with its state, or the gradient. */
struct job draw_direction(const struct draw *d, struct job forward);
/* general.c */
family draw_compare, draw_where, draw_lines, draw_scatter, draw_nonzero, draw_suppress,
    draw_grid_sample, draw_roi_align, draw_recurrent, draw_random;
/* attention.c */
family draw_attention, draw_attention_grad, draw_rotary;
/* int8.c */
family draw_lookup, draw_dynamic_quantize;
/* Varies a job from int8_layer(), given the names of its two operands. */
struct job draw_int8_layer(const struct draw *d, struct job job, const char *input,
                           const char *weights);
/* Gives an element-wise job's tensors scales and zero points, and some inputs the other type. */
void draw_scales(const struct draw *d, struct job *job);
void draw_pool_scales(const struct draw *d, struct job *job);
/* reorder.c */
family draw_reorder;
/* unknown.c: from the operator's slots and attributes alone. */
family draw_unknown;
/* Adds the outputs that the job lacks, unless one has over `most` elements. If it `varies`, an
 * optional one may be left out, and the first may be the first input's own memory. */
opd_status draw_outputs(const struct draw *d, struct job *job, bool varies, int64_t most);
/* examples.c */
family draw_example;
