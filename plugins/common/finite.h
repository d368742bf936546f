/* What kernels need to keep the contract on sums: padding is no term, so its zeros may multiply
 * only finite values; and no float may take so many additions that their rounding shows. */
#pragma once

#include "util.h"

#include <math.h>
#include <string.h>

/* An addition errs by up to 2^-24 of the sum so far, so this many lose at most 5e-4. */
enum { MOST_ADDITIONS = 1 << 14 };

typedef int32_t four_words __attribute__((vector_size(16), aligned(4), may_alias));

/* Whether every magnitude is below the limit, which a NaN is not. Magnitudes sort as their bits do,
 * so one that reaches the limit leaves a negative difference. */
static inline bool all_below(const float *values, int64_t count, float limit)
{
    int32_t most = 0;
    memcpy(&most, &limit, sizeof most);
    most--;
    four_words signs = {0};
    int64_t i = 0;
    for (; i + LINE_FLOATS <= count; i += LINE_FLOATS) {
        const four_words *line = (const four_words *)(values + i);
        signs |= ((most - (line[0] & INT32_MAX)) | (most - (line[1] & INT32_MAX))) |
                 ((most - (line[2] & INT32_MAX)) | (most - (line[3] & INT32_MAX)));
    }
    bool all = (signs[0] | signs[1] | signs[2] | signs[3]) >= 0;
    for (; i < count; i++)
        all &= fabsf(values[i]) < limit;
    return all;
}
