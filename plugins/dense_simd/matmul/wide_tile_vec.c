#include "wide_tile.h"

#include "../../common/simd/vec.h"

/* A tile's sums take three quarters of the registers. */
enum {
    VECTORS = VEC_REGISTERS / 8,
    VECTOR_BYTES = 4 * LANES,
    PANEL_BYTES = VECTORS * VECTOR_BYTES
};

/* A vector of any of the three types is held as `doubles`, and cast for integer arithmetic. */
typedef double doubles __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t longs __attribute__((vector_size(VECTOR_BYTES)));

SPECIALIZED doubles load(const char *from)
{
    doubles x;
    memcpy(&x, from, sizeof x);
    return x;
}

SPECIALIZED doubles splat(const char *from, opd_dtype dtype)
{
    return dtype == OPD_F64   ? *(const double *)from - (doubles){0}
           : dtype == OPD_S64 ? (doubles)(*(const uint64_t *)from + (longs){0})
                              : (doubles)(*(const uint32_t *)from + (uvec){0});
}

SPECIALIZED doubles add(doubles a, doubles b, opd_dtype dtype)
{
    return dtype == OPD_F64   ? a + b
           : dtype == OPD_S64 ? (doubles)((longs)a + (longs)b)
                              : (doubles)((uvec)a + (uvec)b);
}

/* sum + a * b. On x86 it is spelled out for the same reason as vec_accumulate. */
SPECIALIZED doubles accumulate(doubles sum, doubles a, doubles b, opd_dtype dtype)
{
    if (dtype != OPD_F64)
        return add(sum,
                   dtype == OPD_S64 ? (doubles)((longs)a * (longs)b) : (doubles)((uvec)a * (uvec)b),
                   dtype);
#if defined(VEC_AVX2) || defined(VEC_AVX512)
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(VEC_NEON)
    return vfmaq_f64(sum, a, b);
#else
    return sum + a * b;
#endif
}

/* The last panel of a strip may have fewer `bytes` than its width. */
SPECIALIZED void store_row(char *out, const doubles *sums, size_t bytes, bool adds, opd_dtype dtype)
{
    char staged[PANEL_BYTES];
    char *row = bytes == PANEL_BYTES ? out : staged;
    if (row == staged && adds)
        memcpy(memset(staged, 0, sizeof staged), out, bytes);
    UNROLL
    for (ptrdiff_t v = 0; v < VECTORS; v++) {
        const doubles x = adds ? add(load(row + v * VECTOR_BYTES), sums[v], dtype) : sums[v];
        memcpy(row + v * VECTOR_BYTES, &x, sizeof x);
    }
    if (row == staged)
        memcpy(out, staged, bytes);
}

/* `start` is the panel's place in a row of the output, in bytes. */
SPECIALIZED void multiply_panel(const struct wide_strip *s, int64_t start, int rows,
                                opd_dtype dtype)
{
    const int64_t width = (int64_t)opd_element_bytes(dtype);
    const char *panel = s->panels + start * s->depth, *end = panel + PANEL_BYTES * s->depth;
    doubles sums[WIDE_TILE_ROWS][VECTORS] = {0};
    for (ptrdiff_t at = 0; panel < end; panel += PANEL_BYTES, at += s->a_stride * width) {
        doubles b[VECTORS];
        UNROLL
        for (ptrdiff_t v = 0; v < VECTORS; v++)
            b[v] = load(panel + v * VECTOR_BYTES);
        UNROLL
        for (int r = 0; r < rows; r++) {
            const doubles a = splat(s->a[r] + at, dtype);
            UNROLL
            for (int v = 0; v < VECTORS; v++)
                sums[r][v] = accumulate(sums[r][v], a, b[v], dtype);
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++)
        if (r < s->rows)
            store_row(s->out + r * s->out_pitch + start, sums[r],
                      (size_t)min64(PANEL_BYTES, s->columns * width - start), s->adds, dtype);
}

/* The tile has 2 rows or all of them. The strip's last row stands in for any that it lacks. */
SPECIALIZED void multiply_as(const struct wide_strip *strip, opd_dtype dtype)
{
    struct wide_strip s = *strip;
    UNROLL
    for (int r = 1; r < WIDE_TILE_ROWS; r++)
        s.a[r] = r < s.rows ? s.a[r] : s.a[r - 1];
    for (int64_t start = 0; start < s.columns * (int64_t)opd_element_bytes(dtype);
         start += PANEL_BYTES)
        if (s.rows <= 2)
            multiply_panel(&s, start, 2, dtype);
        else
            multiply_panel(&s, start, WIDE_TILE_ROWS, dtype);
}

static void multiply(const struct wide_strip *strip, opd_dtype dtype)
{
    if (dtype == OPD_F64)
        multiply_as(strip, OPD_F64);
    else if (dtype == OPD_S64)
        multiply_as(strip, OPD_S64);
    else
        multiply_as(strip, OPD_S32);
}

/* Whole panels of a block whose columns are neighbours are copied along its rows, and any others
 * down their columns. */
SPECIALIZED void pack_as(char *panels, const struct wide_block *block, int64_t width)
{
    const struct wide_block b = *block;
    const int64_t lanes = PANEL_BYTES / width,
                  copied = b.column_stride == 1 ? b.columns - b.columns % lanes : 0;
    for (int64_t k = 0; k < b.depth; k++)
        for (int64_t c = 0; c < copied; c += lanes)
            memcpy(panels + c * width * b.depth + k * PANEL_BYTES,
                   b.memory + (k * b.depth_stride + c) * width, PANEL_BYTES);
    for (int64_t first = copied; first < b.columns; first += lanes) {
        const int64_t count = min64(lanes, b.columns - first);
        char *to = panels + first * width * b.depth;
        if (count < lanes)
            memset(to, 0, (size_t)(b.depth * PANEL_BYTES));
        for (int64_t k = 0; k < b.depth; k++)
            for (int64_t c = 0; c < count; c++)
                memcpy(to + k * PANEL_BYTES + c * width,
                       b.memory + (k * b.depth_stride + (first + c) * b.column_stride) * width,
                       (size_t)width);
    }
}

static void pack(char *panels, const struct wide_block *block, opd_dtype dtype)
{
    if (dtype == OPD_S32)
        pack_as(panels, block, 4);
    else
        pack_as(panels, block, 8);
}

const struct wide_kernels ISA_SYMBOL(wide_kernels) = {PANEL_BYTES, pack, multiply};
