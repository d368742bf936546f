/* Loads and stores for tensors that are computed in f32, and stored in f32 or bf16. Where
 * `is_short` is a constant, each is one or two instructions. A kernel first asks can_store_bf16. */
#pragma once

#include "vec.h"

/* The address of element `index`. */
SPECIALIZED void *stored_at(const void *tensor, ptrdiff_t index, bool is_short)
{
    return (char *)tensor + index * (is_short ? 2 : 4);
}

SPECIALIZED vec stored_load(const void *tensor, ptrdiff_t index, int count, bool is_short)
{
    const void *from = stored_at(tensor, index, is_short);
    return is_short ? bf16_widen(shorts_load(from, count)) : vec_load_some(from, count);
}

SPECIALIZED void stored_store(void *tensor, ptrdiff_t index, vec x, int count, bool is_short)
{
    void *to = stored_at(tensor, index, is_short);
    if (is_short)
        shorts_store(to, bf16_narrow(x), count);
    else
        vec_store_some(to, x, count);
}
