/* The f32 product on weights that stay in f16, which it widens as it loads them. That is exact. */
#include "../../common/simd/vec.h"
#include "format.h"

#define spread(from) vec_splat(*(from))
#define term(sum, x, w, is_half) vec_accumulate(sum, x, w)
#define term_from vec_accumulate_from
#define load_halves(from) f16_widen(shorts_load(from, LANES))
#include "tile_loops.h"

/* Without an instruction to widen them, it takes a dozen. */
#if LANES > 4 || defined(VEC_NEON)
#define UNIT_CYCLES 0.55
#else
#define UNIT_CYCLES 1.5
#endif

const struct format ISA_SYMBOL(f16_format) = {.name = VEC_NAME,
                                              .packing = "f16",
                                              .terms = 1,
                                              .step = 1,
                                              .copies = 1,
                                              .has_half_weights = true,
                                              .tile_rows = TILE_ROWS,
                                              .cycles = {UNIT_CYCLES, 1, 0, 0},
                                              .multiply = multiply};
