/* A block on AMX, for every number type: up to 32 rows by 2 vectors of columns. Tiles 0 to 3 hold
 * its sums, 4 and 5 its rows, and 6 and 7 its weights. A step adds 16 units:
 *
 *            6  7
 *         4  0  1
 *         5  2  3
 *
 * A product stores a block's sums, and has the vector units finish a few rows of them after each
 * step of the next block. So both kinds of unit work at once. */
#pragma once

#include "../../common/simd/x86/amx.h"

enum { BLOCK_ROWS = 2 * AMX_ROWS, BLOCK_VECTORS = 2, FINISHED_TOGETHER = 8 };

struct amx_block {
    const char *x, *w;
    ptrdiff_t x_pitch, w_pitch;
    ptrdiff_t lower; /* From the upper tile of rows to the lower, or 0 if there is just one. */
};

enum { LOADS_X = 1, LOADS_W = 2, OF_BYTES = 4 };

/* An operand that is not loaded is the last step's. The weights stay in L1, and the rows pass by.
 */
SPECIALIZED void amx_step(struct amx_block b, int vectors, int how)
{
#define DOT(sums, x, w)                 \
    do {                                \
        if (how & OF_BYTES)             \
            tile_dot_bytes(sums, x, w); \
        else                            \
            tile_dot_bf16(sums, x, w);  \
    } while (0)
    if (how & LOADS_X)
        tile_stream(4, b.x, b.x_pitch);
    if (how & LOADS_W)
        tile_load(6, b.w, b.w_pitch);
    DOT(0, 4, 6);
    if (vectors == 2 && how & LOADS_W)
        tile_load(7, b.w + AMX_ROW_BYTES, b.w_pitch);
    if (vectors == 2)
        DOT(1, 4, 7);
    if (!b.lower)
        return;
    if (how & LOADS_X)
        tile_stream(5, b.x + b.lower, b.x_pitch);
    DOT(2, 5, 6);
    if (vectors == 2)
        DOT(3, 5, 7);
#undef DOT
}

SPECIALIZED void amx_clear(void)
{
    tile_zero(0);
    tile_zero(1);
    tile_zero(2);
    tile_zero(3);
}

/* Moves a block's sums to or from memory, with tile_store or tile_load. There the lower tiles start
 * at row `upper_rows`, which is 0 if there are none. */
#define AMX_MOVE_SUMS(move, at, pitch, upper_rows, vectors) \
    do {                                                    \
        char *const corner = (char *)(at);                  \
        const ptrdiff_t below = (upper_rows) * (pitch);     \
        move(0, corner, pitch);                             \
        if ((vectors) == 2)                                 \
            move(1, corner + AMX_ROW_BYTES, pitch);         \
        if (below)                                          \
            move(2, corner + below, pitch);                 \
        if (below && (vectors) == 2)                        \
            move(3, corner + below + AMX_ROW_BYTES, pitch); \
    } while (0)

/* What is to be read next is fetched a few lines at each step. */
struct fetch {
    const char *at;
    int64_t bytes;
};

SPECIALIZED struct fetch fetch_over(const void *at, int64_t bytes, int64_t steps)
{
    return (struct fetch){
        at, min64(4L * AMX_BYTES, round_up(ceil_div(bytes, max64(1, steps)), AMX_ROW_BYTES))};
}

SPECIALIZED void fetch_more(struct fetch *fetch)
{
    for (const char *end = fetch->at + fetch->bytes; fetch->at < end; fetch->at += AMX_ROW_BYTES)
        __builtin_prefetch(fetch->at, 0, 2);
}

/* How many of the last block's rows to finish after a step. They take the first one to arrive. */
SPECIALIZED int64_t rows_to_finish(int64_t step, int64_t steps)
{
    return step + 1 == steps ? BLOCK_ROWS : !step ? 0 : FINISHED_TOGETHER * (steps > 4 ? 1 : 2);
}

static inline void amx_enter(void)
{
    tiles_configure();
}

static inline void amx_leave(void)
{
    tiles_release();
}

/* What every format on the tiles has. */
#define ON_TILES                                                                 \
    .step = AMX_ROWS, .tile_rows = AMX_ROWS, .tile_vectors = BLOCK_VECTORS,      \
    .widest_tile = BLOCK_VECTORS, .takes_whole_tiles = true, .enter = amx_enter, \
    .leave = amx_leave
