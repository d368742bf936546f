/* A layer as opdock sees it, for the contestants that run on it. Failures end the program. */
#pragma once

#include "harness.h"

#include <opdock/opdock.h>

void must(opd_status status);

struct descs {
    opd_desc input, filter, bias, output;
};
struct descs descs_of(const struct layer *l, opd_layout layout);

/* With the attributes of the layer and its pass, and no tensors. */
opd_op *make_op(opd_context *context, const struct layer *l, const char *backends);
void set_weights(opd_context *context, opd_op *op, const char *slot, const opd_desc *desc,
                 const void *data);
