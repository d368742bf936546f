/* Elements of any type as doubles, and how far two tensors may differ. */
#ifndef CONFORMANCE_VALUES_H
#define CONFORMANCE_VALUES_H

#include <opdock/opdock.h>

bool is_float(opd_dtype dtype);
size_t dtype_bytes(opd_dtype dtype);
/* Of the element that is number `index` in row-major order, in bytes. */
ptrdiff_t byte_offset(const opd_desc *desc, int64_t index);
double element_value(opd_dtype dtype, const void *element);

struct gap {
    double difference; /* The largest. A NaN or infinity on one side alone makes it infinite. */
    int64_t index;     /* Where that is. */
    double largest;    /* Of the expected values that are finite. */
};

struct gap gap_between(const opd_desc *actual_desc, const void *actual,
                       const opd_desc *expected_desc, const void *expected);
/* For floats the difference over the largest value, and for integers the difference. */
double gap_error(struct gap gap, opd_dtype dtype);
/* The most that may be, for the output in that slot. */
double allowed_error(const char *slot, opd_dtype dtype, opd_accuracy accuracy);

#endif
