#include "scores.h"

#include "../common/row_math.h"

static void scale_and_mask(const struct scores *s, int64_t row)
{
    float *restrict x = s->values + row * s->pitch;
    float scale = s->scale;
    for (int m = 0; m < s->mask_count; m++) {
        const float *restrict mask = s->masks[m] + s->mask_at[m][row];
        for (int64_t i = 0; i < s->length; i++)
            x[i] = x[i] * scale + mask[i];
        scale = 1;
    }
    for (int64_t i = 0; scale != 1 && i < s->length; i++)
        x[i] *= scale;
}

static void exponentiate(const struct scores *s, float *shares)
{
    for (int64_t first = 0; first < s->rows; first += ABREAST) {
        for (int64_t row = first; row < min64(s->rows, first + ABREAST); row++)
            scale_and_mask(s, row);
        const struct abreast rows = rows_from(s->values, s->values, s->pitch, first, s->rows);
        const struct row_sums sums = exponentiate_rows(&rows, s->length);
        UNROLL
        for (int i = 0; i < ABREAST; i++)
            shares[first + i] = 1 / sums.first[i][0];
    }
}

static void share_out(float *restrict rows, int64_t count, int64_t length,
                      const float *restrict shares)
{
    for (int64_t row = 0; row < count; row++)
        for (int64_t i = 0; i < length; i++)
            rows[row * length + i] *= shares[row];
}

const struct score_kernels ISA_SYMBOL(score_kernels) = {exponentiate, share_out};
