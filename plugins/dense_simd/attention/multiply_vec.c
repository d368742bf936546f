#define spread(from) vec_splat(*(from))
#define term vec_accumulate
#include "multiply_loops.h"

const struct block_multiplier ISA_SYMBOL(f32_blocks) = {multiply};
