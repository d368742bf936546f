/* A contestant is a program that times one convolution layer. It defines the three functions at
 * the end, and the harness makes the data, checks the answer and times it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A gradient reads `output` as the output's gradient, and writes `input` or `filter`. */
enum pass { FORWARD, DATA, FILTER };

struct layer {
    enum pass pass;
    double tolerance; /* Of the largest value. */
    double step;      /* Of a quantized result, which may be off by one of them. */
    int64_t n, c_in, h, w, c_out, kh, kw, stride, pad, dilation, groups, out_h, out_w;
    float *input;  /* NHWC */
    float *filter; /* OIHW */
    float *bias;
    float *output; /* NHWC */
};

/* Zeroed, and aligned to a page. */
float *new_floats(int64_t count);
/* to[n][column][row] = from[n][row][column] */
void transpose_images(float *to, const float *from, int64_t n, int64_t rows, int64_t columns);
_Noreturn void die(const char *message);

/* Does all that is not timed, and returns a few words on what will run. */
const char *contestant_prepare(struct layer *layer, const char *variant);
void contestant_run(void *unused);
/* Puts the last run's result in the layer. */
void contestant_collect(const struct layer *layer);
