/* A row-major tensor in host memory, as the command line holds them. */
#pragma once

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

/* ---- transfer.c: to and from memory in any layout and place. These die rather than fail. ---- */

/* Memory for each of a plan's outputs, by slot. On the host every byte is 0xff, so a float that
 * nothing writes is NaN. */
void outputs_create(opd_context *context, const opd_plan *plan, void **outputs);
void outputs_destroy(opd_context *context, const opd_plan *plan, void *const *outputs);
/* NULL if the plan has none in that slot. */
const opd_desc *output_desc(const opd_plan *plan, int slot);

void memory_write(opd_context *context, const opd_desc *desc, void *memory, const void *row_major);
struct tensor memory_read(opd_context *context, const opd_desc *desc, const void *memory);
