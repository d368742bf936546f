/* Compact tensors as lines: [outer][length][inner] in memory. */
#ifndef TENSOR_SIMD_LINES_H
#define TENSOR_SIMD_LINES_H

#include "../micro.h"

struct line_job {
    void (*kernel)(const struct lines *lines);
    int64_t outer, length, inner;
    bool reduces; /* The output has one element for each line. */
    float epsilon;
    const float *factors, *offsets;
};

/* For `query`: one compact layout for the first input and all the outputs. */
void lines_settle_layouts(opd_setup *setup, const opd_line_params *p);
/* Where the lines then lie. It has no kernel yet. */
struct line_job lines_in_memory(const opd_setup *setup, const opd_line_params *p);
/* From the call's first input to its first output. */
opd_status lines_run(const opd_call *call, struct line_job job);

#endif
