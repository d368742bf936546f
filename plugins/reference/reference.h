/* This backend judges the others, so it shares no code with them: where it spells out what
 * plugins/common or tensor_simd does, that is on purpose. */
#pragma once

#include <opdock/plugin.h>

/* Sets of element types. FLOATS is no type's bit: plugin.c looks them up in opdock's table. */
#define ALL_DTYPES UINT32_MAX
#define FLOATS (UINT64_C(1) << 32)
#define BYTES (OPD_DTYPE_BIT(OPD_U8) | OPD_DTYPE_BIT(OPD_S8))
#define NUMBERS (ALL_DTYPES & ~OPD_DTYPE_BIT(OPD_BOOL))

/* What an int8 convolution or product takes beyond a float one. */
#define INT8_FEATURES (OPD_FEATURE_REAL_BIAS | OPD_FEATURE_DYNAMIC)

/* An element of an image (n, channel, position) or of a filter (out, in, tap). */
struct cell {
    int64_t outer, channel, at[OPD_AXES];
};

/* A kernel. Each file of operators ends with a list of these, whose last has no `op`. It gives one
 * of `element`, `cell` and `execute`. */
struct entry {
    const char *op;
    uint64_t dtypes, features;
    void (*element)(const opd_call *call, int64_t index);   /* Writes one element of the output. */
    double (*cell)(const opd_call *call, struct cell cell); /* Returns one cell of the output. */
    opd_status (*execute)(const opd_call *call);            /* Does all of the work. */
    opd_status (*prepare)(opd_setup *setup);
    bool is_int8;
};

/* ---- activation.c ---- */

double activate(const opd_activation_params *activation, double x);
/* `gradient` times the slope at x. At a corner, that is the slope of the flatter side. */
double activation_gradient(const opd_activation_params *activation, double x, double gradient);

/* ---- arithmetic.c ---- */

double on_floats(opd_binary function, double a, double b);
uint64_t on_integers(opd_binary function, opd_dtype dtype, int64_t a, int64_t b);

/* What integer_load gave, as a number that compares as the element does. */
static inline int64_t in_order(opd_dtype dtype, int64_t x)
{
    return dtype == OPD_U64 ? x ^ INT64_MIN : x;
}

/* ---- element.c ---- */

/* One element of any type. Storing rounds to the nearest, ties to even; integers saturate, and
 * take NaN as 0. */
double element_load(opd_dtype dtype, const void *memory, int64_t offset);
void element_store(opd_dtype dtype, void *memory, int64_t offset, double value);
/* The same for the integer types, with every bit. Storing wraps. */
int64_t integer_load(opd_dtype dtype, const void *memory, int64_t offset);
void integer_store(opd_dtype dtype, void *memory, int64_t offset, uint64_t value);
/* An element's bits as they are, for any type. integer_store writes them back. */
uint64_t bits_load(opd_dtype dtype, const void *memory, int64_t offset);

/* ---- filter.c: for a resize that is cubic or antialiased ---- */

bool is_filter(const opd_setup *setup);
opd_status filter_prepare(opd_setup *setup);
opd_status filter_execute(const opd_call *call);

/* ---- int8.c. A float with no scale stands for itself. ---- */

double real_of(const opd_desc *desc, double stored);
/* The result may be out of range: element_store saturates it. */
double stored_of(const opd_desc *desc, double real);
/* These two are for a convolution or product. For an s32 output, the sum is left unscaled. */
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
/* Moves `at` to the box's next element. After the last it is back at the first, and returns false.
 */
static inline bool advance(int64_t *at, const int64_t *box)
{
    for (int a = OPD_AXES - 1; a >= 0; at[a--] = 0)
        if (++at[a] < box[a])
            return true;
    return false;
}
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

/* The input position that a tap of an output reads; false if that is padding. */
static inline bool window_source(struct window w, const int64_t *out, const int64_t *tap,
                                 int64_t *in)
{
    bool inside = true;
    for (int a = 0; a < OPD_AXES; a++) {
        in[a] = out[a] * w.stride[a] + tap[a] * w.dilation[a] - w.pad_before[a];
        inside &= in[a] >= 0 && in[a] < w.in[a];
    }
    return inside;
}

/* The output position whose tap reads an input; false if there is none. */
static inline bool window_target(struct window w, const int64_t *in, const int64_t *tap,
                                 int64_t *out)
{
    for (int a = 0; a < OPD_AXES; a++) {
        const int64_t start = in[a] + w.pad_before[a] - tap[a] * w.dilation[a];
        out[a] = w.stride[a] > 1 ? start / w.stride[a] : start;
        if (start < 0 || out[a] * w.stride[a] != start || out[a] >= w.out[a])
            return false;
    }
    return true;
}

/* ---- elementwise.c ---- */

/* `index` counts elements in row-major order. */
int64_t offset_of(const opd_desc *desc, int64_t index);
double read_element(const opd_call *call, int slot, int64_t index);
double read_optional(const opd_call *call, int slot, int64_t index, double otherwise);
void write_element(const opd_call *call, int64_t index, double value);
int64_t read_integer(const opd_call *call, int slot, int64_t index);
/* write_element is for the first output, and these two are for any. */
void write_output(const opd_call *call, int output, int64_t index, double value);
void write_integer(const opd_call *call, int output, int64_t index, uint64_t value);
/* From an input to the first output, bit for bit. */
void copy_element(const opd_call *call, int slot, int64_t to, int64_t from);
