/* x86/amx.h in plain C. Like the processor, it traps if tiles are used without being set up. It
 * also traps if a thread has not released them since it last set them up. */
#pragma once

#define AMX_NAME "emulated amx"

static _Thread_local struct {
    bool is_set_up;
    char tiles[AMX_TILES][AMX_ROWS][AMX_ROW_BYTES];
} amx;

static inline void tiles_set_up(bool is_set_up)
{
    if (amx.is_set_up == is_set_up)
        __builtin_trap();
    memset(&amx, 0, sizeof amx);
    amx.is_set_up = is_set_up;
}
#define tiles_configure() tiles_set_up(true)
#define tiles_release() tiles_set_up(false)

static inline char *tile_row(int tile, int row)
{
    if (!amx.is_set_up)
        __builtin_trap();
    return amx.tiles[tile][row];
}

static inline void tile_zero(int tile)
{
    for (int r = 0; r < AMX_ROWS; r++)
        memset(tile_row(tile, r), 0, AMX_ROW_BYTES);
}

static inline void tile_load(int tile, const void *from, ptrdiff_t pitch)
{
    for (int r = 0; r < AMX_ROWS; r++)
        memcpy(tile_row(tile, r), (const char *)from + r * pitch, AMX_ROW_BYTES);
}
#define tile_stream tile_load

static inline void tile_store(int tile, void *to, ptrdiff_t pitch)
{
    for (int r = 0; r < AMX_ROWS; r++)
        memcpy((char *)to + r * pitch, tile_row(tile, r), AMX_ROW_BYTES);
}

static inline void tile_dot_bytes(int sums, int x, int w)
{
    int16_t columns[LANES][AMX_ROW_BYTES];
    for (int k = 0; k < AMX_ROW_BYTES; k++)
        for (int c = 0; c < LANES; c++)
            columns[c][k] = (int16_t)(((tile_row(w, k / 4)[4 * c + k % 4] & 0xff) ^ 0x80) - 0x80);
    for (int r = 0; r < AMX_ROWS; r++) {
        const uint8_t *row = (const uint8_t *)tile_row(x, r);
        uint32_t sum[LANES];
        memcpy(sum, tile_row(sums, r), sizeof sum);
        for (int c = 0; c < LANES; c++) {
            int32_t products = 0;
            for (int k = 0; k < AMX_ROW_BYTES; k++)
                products += row[k] * columns[c][k];
            sum[c] += (uint32_t)products;
        }
        memcpy(tile_row(sums, r), sum, sizeof sum);
    }
}

static inline vec without_denormals(vec x)
{
    return (vec)((ivec)x & (((ivec)x & 0x7f800000) != 0));
}

/* The products of the units' first terms and of their second ones are added up apart. */
static inline void tile_dot_bf16(int sums, int x, int w)
{
    for (int r = 0; r < AMX_ROWS; r++) {
        vec halves[2] = {{0}, {0}};
        for (int half = 0, shift = 16; half < 2; half++, shift = 0) {
            const vec row =
                without_denormals((vec)((uvec)ints_load(tile_row(x, r)) << shift & 0xffff0000));
            for (int k = 0; k < AMX_ROWS; k++)
                halves[half] += without_denormals(
                    row[k] * without_denormals(
                                 (vec)((uvec)ints_load(tile_row(w, k)) << shift & 0xffff0000)));
        }
        const vec sum = without_denormals((vec)ints_load(tile_row(sums, r)));
        ints_store(tile_row(sums, r), (ivec)without_denormals(sum + (halves[0] + halves[1])));
    }
}
