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

/* For `query`: leaves in bf16 only the inputs that have a bit in `slots`, and the first output if
 * `writes`. The plan converts the others. */
static inline void keep_bf16(opd_setup *setup, uint64_t slots, bool writes)
{
    for (int i = 0; i < setup->input_count + setup->output_count; i++) {
        const bool is_input = i < setup->input_count;
        opd_desc *desc = is_input ? setup->inputs[i] : setup->outputs[i - setup->input_count];
        if (is_bf16(desc) && !((is_input ? slots >> i & 1 : writes && i == setup->input_count) &&
                               has_bf16_code(setup->backend)))
            desc->dtype = OPD_F32;
    }
}

/* For `query`: leaves in bf16 the inputs and the outputs that have a bit in those masks, if all of
 * them have that type. The plan converts every other tensor. */
static inline void keep_bf16_together(opd_setup *setup, uint64_t inputs, uint64_t outputs)
{
    opd_desc *const *const lists[] = {setup->inputs, setup->outputs};
    const int counts[] = {setup->input_count, setup->output_count};
    const uint64_t masks[] = {inputs, outputs};
    bool keeps = has_bf16_code(setup->backend);
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < counts[side]; i++)
            keeps &= !(masks[side] >> i & 1) || is_bf16(lists[side][i]);
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < counts[side]; i++)
            if (is_bf16(lists[side][i]) && !(keeps && masks[side] >> i & 1))
                lists[side][i]->dtype = OPD_F32;
}
