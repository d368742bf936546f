/* Products in bf16. Two terms make a unit, which takes a float's place in the same tiles:
 *
 *     sum += x.low * w.low + x.high * w.high
 *
 * Products are exact and sums are f32. Rounding is to the nearest even, and keeps NaN. As in the
 * instructions, an operand below the normal floats becomes 0. */
#include "../../common/simd/vec.h"
#include "../attention/multiply.h"
#include "../product/format.h"

#ifndef BF16_NAME
#define BF16_NAME "bf16 emulated"
#endif

/* tile_loops.h multiplies by these three. */
#define spread(from) ((vec)unit_splat((const char *)(from)))
#define term dot_bf16
#define term_from dot_bf16_from
#include "../product/tile_loops.h"

/* What a row has left, up to a vector. */
SPECIALIZED vec load_rest(const float *from, int64_t left)
{
    return left > 0 ? vec_load_first(from, (int)min64(left, LANES)) : (vec){0};
}

static void round_along(struct rows rows, float *to, ptrdiff_t pitch)
{
    const int64_t whole = rows.length / (2 * VEC_STEP) * 2 * VEC_STEP, rest = rows.length - whole;
    for (int64_t r = 0; r < rows.count; r++, to += pitch) {
        const float *row = rows.from + rows.at[r];
        for (int64_t c = 0; c < whole; c += 2 * VEC_STEP)
            vec_store(to + c / 2, (vec)bf16_round(vec_load(row + c), vec_load(row + c + LANES)));
        if (rest)
            vec_store(to + whole / 2,
                      (vec)bf16_round(load_rest(row + whole, rest),
                                      load_rest(row + whole + LANES, rest - LANES)));
    }
}

SPECIALIZED vec load_column(const struct rows *rows, int64_t r, int64_t c)
{
    if (r == rows->count || rows->at[r] == ZERO_ROW)
        return (vec){0};
    return vec_load_some(rows->from + rows->at[r] + c, (int)min64(LANES, rows->length - c));
}

static void round_across(struct rows rows, float *to, ptrdiff_t pitch)
{
    for (int64_t r = 0; r < rows.count; r += 2, to += pitch)
        for (int64_t c = 0; c < rows.length; c += LANES)
            vec_store(to + c, words_interleave(bf16_round(load_column(&rows, r, c),
                                                          load_column(&rows, r + 1, c))));
}

const struct format ISA_SYMBOL(bf16_format) = {.name = BF16_NAME,
                                               .packing = "bf16",
                                               .terms = 2,
                                               .step = 1,
                                               .copies = 1,
                                               .tile_rows = TILE_ROWS,
                                               .cycles = {0.5, 1, 2.5, 2},
                                               .multiply = multiply,
                                               .blocks = &ISA_SYMBOL(bf16_blocks),
                                               .round_along = round_along,
                                               .round_across = round_across,
                                               .reads_bf16 = true};
