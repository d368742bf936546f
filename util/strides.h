/* What both libraries check of a view that is to be written. */
#pragma once

#include <opdock/desc.h>
#include <stdlib.h>

/* True unless, in order of stride, each axis steps over all that the ones before it cover. */
static inline bool may_overlap_itself(const opd_desc *desc)
{
    for (int i = 0; i < desc->rank; i++) {
        int64_t covered = 0;
        for (int j = 0; j < desc->rank; j++)
            if (j != i && desc->dims[j] > 1 && llabs(desc->strides[j]) <= llabs(desc->strides[i]))
                covered += llabs(desc->strides[j]) * (desc->dims[j] - 1);
        if (desc->dims[i] > 1 && llabs(desc->strides[i]) <= covered)
            return true;
    }
    return false;
}
