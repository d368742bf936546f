/* A row-major tensor in host memory, as the command line holds them. */
#ifndef CLI_TENSOR_H
#define CLI_TENSOR_H

#include "../../conformance/values.h"

struct tensor {
    opd_desc desc;
    void *data; /* For free(). NULL while it is only a shape. */
};

struct text {
    char chars[200];
};

/* "1x3x8x8" or "1x3x8x8:f64". False if `text` is not of that form. */
bool tensor_from_shape(struct tensor *tensor, const char *text);
/* OPD_INFER_DTYPE if there is none of that name. */
opd_dtype dtype_from_name(const char *name);

size_t desc_bytes(const opd_desc *desc);
struct text shape_text(const opd_desc *desc);

/* Gives a shape seeded values: floats in [-1, 1], integers across a byte's range. */
void tensor_randomize(struct tensor *tensor);

struct summary {
    double min, max, mean; /* Of the values that are not NaN. */
    size_t nans;
};

struct summary tensor_summarize(const struct tensor *tensor);

#endif
