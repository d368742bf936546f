#include "bias_grad.h"

#include "../simd/stored.h"

#include <string.h>

/* Sums run in floats over a chunk of rows, and in doubles beyond. A strip's rows are read side by
 * side, and meanwhile the next strip's are prefetched. */
enum { CHUNK = 64, STRIP = 4 };

SPECIALIZED vec sum_strip(const struct bias_block *b, struct range rows, int64_t column, int lanes,
                          bool is_short)
{
    vec sum = {0};
    for (int64_t at = rows.begin * b->stride + column, r = rows.begin; r < rows.end;
         r++, at += b->stride) {
        __builtin_prefetch(stored_at(b->data, at + STRIP * b->stride, is_short));
        sum += stored_load(b->data, at, lanes, is_short);
    }
    return sum;
}

SPECIALIZED void add_rows_as(const struct bias_block *b, double *sums, bool is_short)
{
    const int rest = (int)(b->columns % LANES);
    const int64_t whole = b->columns / LANES;
    vec chunk[MOST_BIAS_COLUMNS / LANES + 1];
    for (int64_t first = 0; first < b->rows; first += CHUNK) {
        memset(chunk, 0, (size_t)(whole + 1) * sizeof *chunk);
        for (int64_t r = first; r < min64(first + CHUNK, b->rows); r += STRIP) {
            const struct range rows = {r, min64(r + STRIP, b->rows)};
            for (int64_t v = 0; v < whole; v++)
                chunk[v] += sum_strip(b, rows, v * LANES, LANES, is_short);
            if (rest)
                chunk[whole] += sum_strip(b, rows, whole * LANES, rest, is_short);
        }
        for (int64_t c = 0; c < b->columns; c++)
            sums[c] += ((const float *)chunk)[c];
    }
}

static void add_rows(const struct bias_block *b, double *sums)
{
    if (LANES == LINE_FLOATS && b->dtype == OPD_BF16)
        add_rows_as(b, sums, true);
    else
        add_rows_as(b, sums, false);
}

const struct bias_kernel ISA_SYMBOL(bias_kernel) = {add_rows};
