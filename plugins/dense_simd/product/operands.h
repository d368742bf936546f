/* The broadcasting of a matrix product's leading axes. */
#pragma once

#include "../../common/util.h"

static inline int64_t count_matrices(const opd_desc *desc)
{
    return opd_span(desc, 0, desc->rank - 2);
}

/* One matrix of `b` as [out, in], with its quantization. Only the strides are of use. */
static inline opd_desc as_filter(const opd_desc *b)
{
    opd_desc filter = *b;
    filter.rank = 2;
    filter.strides[0] = b->strides[b->rank - 1];
    filter.strides[1] = b->strides[b->rank - 2];
    return filter;
}

/* Where an operand has the row (`axes` is 1) or the matrix (`axes` is 2) that goes into number
 * `index` of the output's. Along an axis that the operand broadcasts, it stays where it is. The
 * result counts elements, or with NULL `strides` whole matrices, as the packed `b` has them. */
static inline ptrdiff_t offset_in(const opd_desc *desc, const int64_t *strides,
                                  const opd_desc *output, int axes, int64_t index)
{
    ptrdiff_t offset = 0, compact = 1;
    for (int i = desc->rank - 1 - axes; i >= 0; compact *= desc->dims[i--]) {
        const int64_t digit = take_digit(&index, output->dims[i + output->rank - desc->rank]);
        offset += desc->dims[i] > 1 ? digit * (strides ? strides[i] : compact) : 0;
    }
    return offset;
}

/* The offsets of an operand's rows that go into `count` of the output's, from `first` on. */
static inline void list_rows(const opd_desc *desc, const opd_desc *output, int64_t first,
                             int64_t count, ptrdiff_t *at)
{
    const int64_t rows = output->dims[output->rank - 2];
    const ptrdiff_t step =
        desc->rank > 1 && desc->dims[desc->rank - 2] > 1 ? desc->strides[desc->rank - 2] : 0;
    for (int64_t i = 0, left = 0; i < count; i++, left--) {
        at[i] = left ? at[i - 1] + step : offset_in(desc, desc->strides, output, 1, first + i);
        left = left ? left : rows - (first + i) % rows;
    }
}
