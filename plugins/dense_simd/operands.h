/* The broadcasting of a matrix product's leading axes. */
#ifndef DENSE_SIMD_OPERANDS_H
#define DENSE_SIMD_OPERANDS_H

#include "../common/util.h"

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

#endif
