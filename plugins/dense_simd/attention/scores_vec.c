#include "scores.h"

#include "../../common/simd/row_math.h"

static void scale_and_mask(const struct scores *s, int64_t row)
{
    float *restrict x = s->values + row * s->pitch;
    float scale = s->scale;
    for (int64_t i = 0; s->early_scale != 1 && i < s->length; i++)
        x[i] *= s->early_scale;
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

/* 0 times a value is 0 only if that is finite. */
static bool share_out(float *rows, int64_t count, int64_t length, ptrdiff_t pitch,
                      const float *shares)
{
    const int rest = (int)(length % LANES);
    ivec spoiled = {0};
    for (int64_t row = 0; row < count; row++, rows += pitch) {
        const vec share = vec_splat(shares[row]);
        ivec not_finite = {0};
        for (int64_t i = 0; i < length; i += LANES) {
            const int lanes = i + LANES <= length ? LANES : rest;
            const vec x = vec_load_some(rows + i, lanes);
            not_finite |= 0 * x != 0;
            vec_store_some(rows + i, x * share, lanes);
        }
        spoiled |= not_finite & (0 * share == 0);
    }
    return lanes_sum(vec_select(spoiled, vec_splat(1), vec_splat(0)))[0] == 0;
}

static void scale(float *restrict to, const float *restrict from, int64_t length, float first,
                  float second)
{
    for (int64_t i = 0; i < length; i++)
        to[i] = from[i] * first * second;
}

const struct score_kernels ISA_SYMBOL(score_kernels) = {exponentiate, share_out, scale};
