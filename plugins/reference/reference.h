/* This backend judges the others, so it shares no code with them: where it spells out what
 * plugins/common or tensor_simd does, that is on purpose. */
#ifndef REFERENCE_H
#define REFERENCE_H

#include <opdock/plugin.h>

#define ALL_DTYPES UINT32_MAX
#define FLOATS                                                                  \
    (OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64) | OPD_DTYPE_BIT(OPD_F16) | \
     OPD_DTYPE_BIT(OPD_BF16))

opd_status reference_conv(const opd_call *call);
opd_status reference_conv_int8(const opd_call *call);
opd_status reference_conv_transpose(const opd_call *call);
opd_status reference_conv_grad(const opd_call *call);
opd_status reference_matmul(const opd_call *call);
opd_status reference_pool(const opd_call *call);
opd_status reference_pool_grad_prepare(opd_setup *setup);
opd_status reference_pool_grad(const opd_call *call);
opd_status reference_lrn(const opd_call *call);
opd_status reference_lrn_grad(const opd_call *call);
opd_status reference_batch_norm(const opd_call *call);
opd_status reference_batch_norm_grad(const opd_call *call);
opd_status reference_activation(const opd_call *call);
opd_status reference_activation_grad(const opd_call *call);
opd_status reference_sum(const opd_call *call);
opd_status reference_binary(const opd_call *call);
opd_status reference_unary(const opd_call *call);
opd_status reference_softmax(const opd_call *call);
opd_status reference_log_softmax(const opd_call *call);
opd_status reference_normalize(const opd_call *call);
opd_status reference_resize_prepare(opd_setup *setup);
opd_status reference_resize(const opd_call *call);
opd_status reference_gather(const opd_call *call);
opd_status reference_scatter(const opd_call *call);
opd_status reference_compare(const opd_call *call);
opd_status reference_where(const opd_call *call);
opd_status reference_reduce(const opd_call *call);
opd_status reference_cumsum(const opd_call *call);
opd_status reference_top_k_prepare(opd_setup *setup);
opd_status reference_top_k(const opd_call *call);
opd_status reference_nonzero(const opd_call *call);
opd_status reference_suppress_prepare(opd_setup *setup);
opd_status reference_suppress(const opd_call *call);
opd_status reference_grid_sample(const opd_call *call);
opd_status reference_roi_align(const opd_call *call);
opd_status reference_recurrent_prepare(opd_setup *setup);
opd_status reference_recurrent(const opd_call *call);
opd_status reference_random(const opd_call *call);
opd_status reference_lookup(const opd_call *call);
opd_status reference_dynamic_quantize(const opd_call *call);
opd_status reference_reorder(const opd_call *call);

/* ---- activation.c ---- */

double activate(const opd_activation_params *activation, double x);
/* `gradient` times the slope at x. At a corner, that is the slope of the flatter side. */
double activation_gradient(const opd_activation_params *activation, double x, double gradient);

/* ---- arithmetic.c ---- */

double on_floats(opd_binary function, double a, double b);
uint64_t on_integers(opd_binary function, int64_t a, int64_t b);

/* ---- element.c ---- */

static inline bool is_float(opd_dtype dtype)
{
    return OPD_DTYPE_BIT(dtype) & FLOATS;
}

size_t element_bytes(opd_dtype dtype);
/* For a tensor's channel, if it has one for each. */
double scale_of(const opd_desc *desc, int64_t channel);
int32_t zero_point_of(const opd_desc *desc, int64_t channel);

/* One element of any type. Storing rounds to the nearest, ties to even; integers saturate, and
 * take NaN as 0. */
double element_load(opd_dtype dtype, const void *memory, int64_t offset);
void element_store(opd_dtype dtype, void *memory, int64_t offset, double value);
/* The same for the integer types, with every bit. Storing wraps. */
int64_t integer_load(opd_dtype dtype, const void *memory, int64_t offset);
void integer_store(opd_dtype dtype, void *memory, int64_t offset, uint64_t value);

/* ---- filter.c: for a resize that is cubic or antialiased ---- */

bool is_filter(const opd_setup *setup);
opd_status reference_filter(const opd_call *call);

/* ---- int8.c. A float with no scale stands for itself. ---- */

double real_of(const opd_desc *desc, double stored);
/* It is saturated when it is written. */
double stored_of(const opd_desc *desc, double real);
/* These two are for a convolution or product. An s32 output's "real" is the accumulator. */
double input_zero_point(const opd_call *call);
double real_of_sum(const opd_call *call, double sum, double bias, int64_t channel);

/* ---- queue.c ---- */

/* The value is in the member that suits its type, and the other is 0. */
struct ranked {
    double real;
    int64_t integer, place;
};

struct queue {
    struct ranked *entries; /* With room for all that are added. */
    int64_t count;
    bool smallest_first;
};

void queue_add(struct queue *q, struct ranked entry);
/* Removes the best, or the earliest of equals, and returns its place. */
int64_t queue_take(struct queue *q);

/* ---- cells.c ---- */

/* An element of an image (n, channel, position) or of a filter (out, in, tap). */
struct cell {
    int64_t outer, channel, at[OPD_AXES];
};

/* Divides `*number` by `radix`, and returns the remainder. */
static inline int64_t take_digit(int64_t *number, int64_t radix)
{
    const int64_t whole = *number;
    *number = whole / radix;
    return whole - *number * radix;
}

static inline int64_t volume(const int64_t *box)
{
    return box[OPD_W] * box[OPD_H] * box[OPD_D];
}

/* The position of a box's element number `index`. Numbers past the last wrap round. */
void unravel(int64_t index, const int64_t *box, int64_t *at);
int64_t cell_offset(const opd_desc *desc, struct cell cell);
double read_cell(const opd_call *call, int slot, struct cell cell);
/* Stores value(call, cell) in every cell of an output of rank 4 or 5. */
void write_cells(const opd_call *call, int output,
                 double (*value)(const opd_call *call, struct cell cell));

/* How a convolution's or a pool's window moves. */
struct window {
    const int64_t *in, *out, *kernel, *stride, *dilation, *pad_before;
};
#define WINDOW_OF(p) \
    ((struct window){(p)->in, (p)->out, (p)->kernel, (p)->stride, (p)->dilation, (p)->pad_before})

/* The input position that tap number `tap` of an output reads; false if that is padding. */
bool window_source(struct window window, const int64_t *out, int64_t tap, int64_t *in);
/* The output position whose tap number `tap` reads an input; false if there is none. */
bool window_target(struct window window, const int64_t *in, int64_t tap, int64_t *out);

/* ---- elementwise.c ---- */

/* `index` counts elements in row-major order. */
int64_t offset_of(const opd_desc *desc, int64_t index);
double read_element(const opd_call *call, int slot, int64_t index);
void write_element(const opd_call *call, int64_t index, double value);
int64_t read_integer(const opd_call *call, int slot, int64_t index);
/* These two are for any of the outputs. */
void write_output(const opd_call *call, int output, int64_t index, double value);
void write_integer(const opd_call *call, int output, int64_t index, uint64_t value);
/* From an input to the first output, bit for bit. */
void copy_element(const opd_call *call, int slot, int64_t to, int64_t from);

#endif
