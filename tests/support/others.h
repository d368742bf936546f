/* Random jobs for pooling, LRN and int8 convolution. */
#ifndef TESTS_OTHERS_H
#define TESTS_OTHERS_H

#include "conv.h"

struct job pool_random(int axes, opd_dtype dtype, opd_layout layout);
struct job lrn_random(opd_dtype dtype, opd_layout layout);
/* Adds the `state` output, of the size that the library says. */
void job_add_state(opd_context *context, struct job *job);

/* Gives the tensor `count` scales near `scale` along axis 0, and one zero point for all. */
struct tensor *quantized(struct tensor *tensor, int64_t count, double scale, int32_t zero_point);
/* Full-range values, with any types, zero points and fusions that go together. */
struct job int8_random(const struct conv *conv);
double int8_tolerance(const struct job *job);

#endif
