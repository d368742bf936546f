/* Products in bf16. Two terms make a unit, which takes a float's place in the same tiles:
 *
 *     sum += x.low * w.low + x.high * w.high
 *
 * Products are exact and sums are f32. Rounding is to the nearest even, and keeps NaN. As in the
 * instructions, an operand below the normal floats becomes 0. */
#include "../../common/simd/vec.h"
#include "../attention/multiply.h"
#include "rounding.h"

#ifndef BF16_NAME
#define BF16_NAME "bf16 emulated"
#endif

/* tile_loops.h multiplies by these three. */
#define spread(from) ((vec)unit_splat((const char *)(from)))
#define term dot_bf16
#define term_from dot_bf16_from
#include "../product/tile_loops.h"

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
                                               .copy_along = copy_along,
                                               .round_across = round_across,
                                               .copy_across = copy_across,
                                               .reads_bf16 = true};
