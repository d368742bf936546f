/* The microkernels. An element-wise one's `out` may be any input's own memory. */
#pragma once

#include "../common/simd/isa.h"
#include "../common/util.h"

/* ---- arithmetic_vec.c ---- */

struct term {
    const void *values;
    double scale;
    bool constant; /* values[0] stands for them all. */
};

struct rows {
    const float *values; /* NULL for a bias that is left out. */
    ptrdiff_t stride;
    bool constant; /* One value stands for a whole row. */
    bool is_short; /* They are in fact bf16, which only `binary` takes. */
};

struct block {
    int64_t rows, columns;
    struct rows in[3];
    float *out;
    ptrdiff_t out_stride;
    bool short_out;
};

struct arithmetic {
    const char *name; /* Of the instruction set. */
    void (*binary)(const struct block *block, opd_binary function);
    void (*unary)(const struct block *block, opd_unary function);
    void (*sum)(void *out, int64_t length, const struct term *terms, int count);
    /* The block's inputs are rotary's, and its columns the width that turns. */
    void (*rotate)(const struct block *block, const opd_rotary_params *params);
};

ISA_DECLARE(struct arithmetic, arithmetic);

/* arithmetic.c: a patch of a kernel with up to three inputs, whose setup.data is a nest. */
struct patch;
struct block patch_block(const opd_call *call, const struct patch *patch);

/* ---- lines_vec.c ---- */

/* With a stride of 1, `count` lines lie end to end. With any other they lie side by side. */
struct lines {
    const float *in;
    float *out;
    int64_t count, length;
    ptrdiff_t stride;
    float epsilon;
    /* For normalize, where each may be NULL: one for each place along lines that lie end to end. */
    const float *factors, *offsets;
    bool short_out; /* `out` is in fact bf16. It needs `factors`. */
};

/* AVERAGE_LINES and those after it give one output for each line. */
enum line_work {
    SOFTMAX_LINES,
    LOG_SOFTMAX_LINES,
    NORMALIZE_LINES,
    RMS_LINES,
    CUMSUM_LINES,
    AVERAGE_LINES,
    REDUCE_LINES
};

struct line_kernels {
    /* A reduction is at REDUCE_LINES plus its opd_reduction. There is none for the product. */
    void (*run[REDUCE_LINES + OPD_SMALLEST + 1])(const struct lines *lines);
};

ISA_DECLARE(struct line_kernels, line_kernels);

/* ---- lrn_vec.c ---- */

/* `squares` has room for each pixel's, with zeros for the window to reach on both sides. */
struct lrn_rows {
    const float *in;
    float *out, *squares;
    int64_t pixels, channels, below, above;
    float k, factor, beta;
};

struct lrn_kernels {
    void (*run)(const struct lrn_rows *rows);
};

ISA_DECLARE(struct lrn_kernels, lrn_kernels);

/* ---- windows_vec.c: channels are neighbours ---- */

/* A row of output pixels whose windows have the same taps inside the input. */
struct windows {
    const void *in; /* The first pixel's first tap. */
    void *out;
    int64_t pixels, channels, taps[OPD_AXES];
    ptrdiff_t in_step, out_step, tap_step[OPD_AXES];
    double scale;             /* For an average. */
    bool short_in, short_out; /* Those in bf16. */
};

/* One input's part in an output. */
struct share {
    ptrdiff_t at;
    float weight;
};

/* out[x] = the sum of row.weight * column.weight * in[row.at + column.at], over the rows and
 * over columns[x][0] and columns[x][1]. A second column of weight 0 is not read. */
struct blend {
    const void *in;
    void *out;
    int64_t pixels, channels, row_count;
    const struct share *rows, (*columns)[2];
    ptrdiff_t out_step;
    bool picks;               /* There is one row, and no second column has a weight. */
    bool short_in, short_out; /* Those in bf16. */
};

struct window_kernels {
    void (*maximum)(const struct windows *windows);
    void (*average)(const struct windows *windows);
    void (*blend)(const struct blend *blend);
    /* One pixel: the sum of weight * in[at] over the shares, which is added to `out` if asked. */
    void (*weigh)(float *out, const float *in, int64_t channels, const struct share *shares,
                  int count, bool adds);
};

ISA_DECLARE(struct window_kernels, window_kernels);
