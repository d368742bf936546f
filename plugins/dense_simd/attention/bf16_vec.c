#define spread(from) ((vec)unit_splat((const char *)(from)))
#define term(sum, x, w) dot_bf16(sum, x, w, false)
#include "multiply_loops.h"

const struct block_multiplier ISA_SYMBOL(bf16_blocks) = {multiply};
