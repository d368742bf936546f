/* What the files of kernels share. Each ends with a list of its kernels, whose last has no `op`. */
#pragma once

#include "../common/loops/shorts.h"
#include "../common/quantization/byte_form.h"

/* Those that an int64_t holds. */
#define INTEGERS                                                                \
    (OPD_DTYPE_BIT(OPD_S64) | OPD_DTYPE_BIT(OPD_S32) | OPD_DTYPE_BIT(OPD_U32) | \
     OPD_DTYPE_BIT(OPD_S16) | OPD_DTYPE_BIT(OPD_U16) | BYTE_DTYPES)
#define REALS (OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F64))
#define SHORTS (OPD_DTYPE_BIT(OPD_F16) | OPD_DTYPE_BIT(OPD_BF16))

/* clang-format off */
#define KERNEL(op_name, kernel_name, ...) \
    {.size = sizeof(opd_kernel), .op = (op_name), .name = (kernel_name), __VA_ARGS__}
/* clang-format on */
/* The usual kind, which takes views as they are, and the same for u8 and s8. */
#define VECTOR_KERNEL(...) KERNEL(__VA_ARGS__, .layout = OPD_STRIDED, .keeps_nan = true)
#define BYTE_KERNEL(...) KERNEL(__VA_ARGS__, .layout = OPD_STRIDED, .dtypes = BYTE_DTYPES)

/* As take_digit, where the digit counts the blocks of [0, total). It returns that block. */
static inline struct range take_block(int64_t *task, int64_t total, int64_t block)
{
    const int64_t first = take_digit(task, ceil_div(total, block)) * block;
    return (struct range){first, min64(first + block, total)};
}

/* For the query of an operator that a backend with a layout of its own may have too. */
static inline void defer_to_private_layouts(opd_setup *setup)
{
    if (!setup->key->place && setup->key->layout == OPD_PRIVATE)
        setup->reluctance = "the tensors would have to leave their backend's layout";
}
