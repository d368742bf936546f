/* The kernel type: the data type, place, layout, library, variant and precision that a problem asks
 * of a kernel. The names follow Paddle's OpKernelType, GetExpectedKernelType and
 * GetKernelTypeForVar. */
#pragma once

#include "op_type.h"

/* Fails unless it is f32, bf16, or 0 for the default. */
opd_status precision_check(opd_dtype precision);
/* The first input's properties, as the schema amends them. `wishes` has what the caller has set:
 * the library, the precision and the price of memory. */
opd_kernel_type get_expected_kernel_type(const opd_problem *problem, const opd_kernel_type *wishes);

/* Whether `kernel` may serve that type and those features, as far as can be told without asking it.
 * Place and layout never rule it out, since a plan can convert them. */
static inline bool kernel_type_suits(const opd_kernel_type *expected, uint64_t features,
                                     const opd_kernel *kernel)
{
    return kernel->dtypes & OPD_DTYPE_BIT(expected->dtype) &&
           kernel->variant == expected->variant && !(features & ~kernel->features) &&
           (kernel->accuracy != OPD_ACCURACY_BF16 || expected->precision == OPD_BF16);
}

/* Why it does not. */
struct label kernel_type_mismatch(const struct op_type *type, const opd_kernel_type *expected,
                                  uint64_t features, const opd_kernel *kernel);
/* The place and layout in which `kernel` gets one of a problem's tensors. */
opd_desc get_kernel_type_for_tensor(const opd_kernel *kernel, const opd_desc *tensor,
                                    const opd_slot *slot, const opd_desc *first_input);

struct label kernel_type_label(const opd_kernel_type *expected, const opd_desc *first_input);
