/* A row-major tensor in host memory, as the command line holds them. */
#ifndef CLI_TENSORS_TENSOR_H
#define CLI_TENSORS_TENSOR_H

#include "../../conformance/values.h"

struct tensor {
    opd_desc desc;
    void *data; /* For free(). NULL while it is only a shape. */
};

size_t desc_bytes(const opd_desc *desc);

struct summary {
    double min, max, mean; /* Of the values that are not NaN. */
    size_t nans;
};

struct summary tensor_summarize(const struct tensor *tensor);

#endif
