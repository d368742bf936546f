#include "tensor.h"

#include "../report.h"

#include <math.h>

size_t desc_bytes(const opd_desc *desc)
{
    size_t bytes = 0;
    must(opd_desc_bytes(desc, &bytes));
    return bytes;
}

struct summary tensor_summarize(const struct tensor *tensor)
{
    const size_t count = (size_t)opd_element_count(&tensor->desc);
    struct summary summary = {.min = NAN, .max = NAN};
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double value = load_value(tensor->desc.dtype, tensor->data, (int64_t)i);
        summary.nans += isnan(value) != 0;
        sum += isnan(value) ? 0 : value;
        summary.min = fmin(summary.min, value);
        summary.max = fmax(summary.max, value);
    }
    summary.mean = count > summary.nans ? sum / (double)(count - summary.nans) : NAN;
    return summary;
}
