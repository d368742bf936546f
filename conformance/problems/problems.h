/* Problems that suit one kernel. */
#ifndef CONFORMANCE_PROBLEMS_PROBLEMS_H
#define CONFORMANCE_PROBLEMS_PROBLEMS_H

#include "conv.h"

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

/* windows.c */
struct job draw_convolution(const struct draw *d);
struct job draw_pool(const struct draw *d);
/* tensors.c */
struct job draw_lrn(const struct draw *d);
struct job draw_batch_norm(const struct draw *d);
struct job draw_matmul(const struct draw *d);
struct job draw_elementwise(const struct draw *d);
struct job draw_binary(const struct draw *d);
struct job draw_resize(const struct draw *d);
struct job draw_gather(const struct draw *d);
opd_desc draw_shape(const struct draw *d);
/* Of its axes before the last `kept`, some become 1, and some of the first go. */
opd_desc draw_narrowed(const struct draw *d, opd_desc desc, int kept);
/* Sets the operator's first attribute of that name to one of the choices that are declared. */
const char *draw_function(const struct draw *d, struct job *job, const char *name);
/* For pooling and LRN: the forward job with its state, or the gradient. */
struct job draw_direction(const struct draw *d, struct job forward);
/* general.c */
struct job draw_compare(const struct draw *d);
struct job draw_where(const struct draw *d);
struct job draw_lines(const struct draw *d);
struct job draw_scatter(const struct draw *d);
struct job draw_nonzero(const struct draw *d);
struct job draw_suppress(const struct draw *d);
struct job draw_grid_sample(const struct draw *d);
struct job draw_roi_align(const struct draw *d);
struct job draw_recurrent(const struct draw *d);
struct job draw_random(const struct draw *d);
/* int8.c. The first varies a job from int8_layer(), given the names of its two operands.
 */
struct job draw_int8_layer(const struct draw *d, struct job job, const char *input,
                           const char *weights);
/* Gives each tensor of an element-wise job a scale and zero point, and some inputs the other type.
 */
void draw_scales(const struct draw *d, struct job *job);
void draw_pool_scales(const struct draw *d, struct job *job);
struct job draw_lookup(const struct draw *d);
struct job draw_dynamic_quantize(const struct draw *d);
/* reorder.c */
struct job draw_reorder(const struct draw *d);
/* unknown.c: from the operator's slots and attributes alone. */
struct job draw_unknown(const struct draw *d);
/* Adds the outputs that the job lacks, unless one has over `most` elements. If it `varies`, an
 * optional one may be left out, and the first may be the first input's own memory. */
opd_status draw_outputs(const struct draw *d, struct job *job, bool varies, int64_t most);
/* examples.c */
struct job draw_example(const struct draw *d);

#endif
