/* How attention's tensors lie in memory. */
#pragma once

#include <opdock/plugin.h>

/* Along an axis of the scores, or of any tensor with four. It is 0 where the tensor broadcasts. */
static inline ptrdiff_t step_of(const opd_desc *desc, int axis)
{
    axis -= desc ? 4 - desc->rank : 4;
    return axis >= 0 && desc->dims[axis] > 1 ? desc->strides[axis] : 0;
}

/* Neighbours along the last axis must be so in memory, or with `may_repeat` be one element. */
static inline void settle_last_axis(opd_desc *desc, bool may_repeat)
{
    const ptrdiff_t step = step_of(desc, 3);
    if (desc && step != 1 && (step || (!may_repeat && desc->dims[3] > 1)))
        desc->layout = OPD_ROW_MAJOR;
}
