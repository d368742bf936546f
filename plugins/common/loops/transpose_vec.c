#include "transpose.h"

#include "../simd/vec.h"

/* Four rows of LANES columns. The loads put each 4x4 block in a quarter of the vectors, which
 * leaves only shuffles within quarters: the cheap kind, on every instruction set. */
SPECIALIZED void transpose_tile(const struct transposition *b, int64_t row, int64_t column)
{
    vec rows[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        rows[i] = vec_load_quads(b->from + (column + i) * b->from_stride + row, 4 * b->from_stride);
    vec_transpose_quads(rows);
    UNROLL
    for (int i = 0; i < 4; i++)
        vec_store(b->to + (row + i) * b->to_stride + column, rows[i]);
}

/* With a constant side and stride, as for a colour image, the compiler vectorizes these. */
SPECIALIZED void interleave(const struct transposition *b, int64_t columns, ptrdiff_t to_stride)
{
    float *restrict to = b->to;
    const float *restrict from = b->from;
    for (int64_t r = 0; r < b->rows; r++)
        for (int64_t c = 0; c < columns; c++)
            to[r * to_stride + c] = from[c * b->from_stride + r];
}

SPECIALIZED void deinterleave(const struct transposition *b, int64_t rows, ptrdiff_t from_stride)
{
    for (int64_t r = 0; r < rows; r++) {
        float *restrict to = b->to + r * b->to_stride;
        const float *restrict from = b->from + r;
        for (int64_t c = 0; c < b->columns; c++)
            to[c] = from[c * from_stride];
    }
}

static void transpose_thin(const struct transposition *b)
{
    UNROLL
    for (int side = 2; side <= 4; side++) {
        if (b->columns == side && b->to_stride == side) {
            interleave(b, side, side);
            return;
        }
        if (b->rows == side && b->from_stride == side) {
            deinterleave(b, side, side);
            return;
        }
    }
    deinterleave(b, b->rows, b->from_stride);
}

/* A ragged edge is done by a whole tile that overlaps its neighbour. */
static void transpose(const struct transposition *block)
{
    const struct transposition b = *block;
    if (b.rows < 4 || b.columns < LANES) {
        transpose_thin(&b);
        return;
    }
    for (int64_t row = 0; row < b.rows; row += 4)
        for (int64_t column = 0; column < b.columns; column += LANES)
            transpose_tile(&b, min64(row, b.rows - 4), min64(column, b.columns - LANES));
}

const struct transposer ISA_SYMBOL(transposer) = {transpose};
