#ifndef REFERENCE_H
#define REFERENCE_H

#include "../common/util.h"

opd_status reference_conv(const opd_call *call);
opd_status reference_activation(const opd_call *call);
opd_status reference_sum(const opd_call *call);
opd_status reference_reorder(const opd_call *call);

/* One element of any type. Storing rounds to the nearest, ties to even; integers saturate, and
 * take NaN as 0. */
double element_load(opd_dtype dtype, const void *memory, int64_t offset);
void element_store(opd_dtype dtype, void *memory, int64_t offset, double value);

#endif
