/* AMX's eight tile registers, each set to 16 rows of 64 bytes. A row is a vector of 16 units, as
 * dot.h has them. A product of tiles takes 16 cycles:
 *
 *     sums[row][column] += the sum over k of the dot product of x[row][k] and w[k][column]
 *
 * A tile is named by a literal number. Its instructions are in assembly, which asks nothing of the
 * compiler. A build without AVX-512 gets them in plain C, for the tests. */
#pragma once

#if !defined(__AVX512F__) && !defined(VEC_GENERIC_LANES)
#define VEC_GENERIC_LANES 16
#endif
#include "../bytes.h"

enum { AMX_ROWS = 16, AMX_ROW_BYTES = 64, AMX_BYTES = AMX_ROWS * AMX_ROW_BYTES, AMX_TILES = 8 };

#ifdef VEC_GENERIC_LANES
#include "../generic/amx.h"
#else
#define AMX_NAME "amx"

/* For a thread to call before it uses the tiles, whatever set-up they had. */
static inline void tiles_configure(void)
{
    static const struct {
        uint8_t palette, first_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } set_up = {1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    _Static_assert(sizeof set_up == 64, "the instruction reads this layout");
    __asm__ volatile("ldtilecfg %0" : : "m"(set_up));
}

/* Afterwards the system has no tiles to save for the thread, and its core may sleep deeply. */
#define tiles_release() __asm__ volatile("tilerelease")

#define tile_zero(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define TILE_MOVE(text, at, pitch) \
    __asm__ volatile(text : : "r"(at), "r"((ptrdiff_t)(pitch)) : "memory")
#define tile_load(tile, from, pitch) TILE_MOVE("tileloadd (%0,%1,1), %%tmm" #tile, from, pitch)
/* The same for data that is not to take the place of other data in L1. */
#define tile_stream(tile, from, pitch) TILE_MOVE("tileloaddt1 (%0,%1,1), %%tmm" #tile, from, pitch)
#define tile_store(tile, to, pitch) TILE_MOVE("tilestored %%tmm" #tile ", (%0,%1,1)", to, pitch)

#define TILE_PRODUCT(name, sums, x, w) \
    __asm__ volatile(name " %%tmm" #w ", %%tmm" #x ", %%tmm" #sums : :)
/* Units of four u8, by four s8. Sums wrap. */
#define tile_dot_bytes(sums, x, w) TILE_PRODUCT("tdpbusd", sums, x, w)
/* Units of two bf16. Operands and sums below the normal floats count as 0. */
#define tile_dot_bf16(sums, x, w) TILE_PRODUCT("tdpbf16ps", sums, x, w)
#endif
