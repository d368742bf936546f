/* For f32 kernels that read and write bf16 tensors as they are. Only builds of 16 lanes have the
 * code for it: without an instruction that rounds, it takes longer than the bytes that it saves. */
#pragma once

#include "../simd/bf16.h"
#include "../simd/blocking.h"

#define STORES_BF16 .stored_dtypes = OPD_DTYPE_BIT(OPD_BF16)

static inline bool is_bf16(const opd_desc *desc)
{
    return desc && desc->dtype == OPD_BF16;
}

static inline bool has_bf16_code(const opd_backend *backend)
{
    return blocking_of(backend).lanes == LINE_FLOATS && can_store_bf16(backend);
}

/* For `query`: leaves in bf16 only the inputs that have a bit in `slots`, and the output if
 * `writes`. The plan converts the others. */
static inline void keep_bf16(opd_setup *setup, uint64_t slots, bool writes)
{
    for (int i = 0; i <= setup->input_count; i++) {
        const bool is_input = i < setup->input_count;
        opd_desc *desc = is_input ? setup->inputs[i] : setup->outputs[0];
        if (is_bf16(desc) &&
            !((is_input ? slots >> i & 1 : writes) && has_bf16_code(setup->backend)))
            desc->dtype = OPD_F32;
    }
}
