/* arm/mmla.h in plain C. */
#pragma once

#define MMLA_NAME(extension) "emulated " extension

/* Where sum number `i` has its row and its column, in the bytes of the operands. */
#define MMLA_ROW_AT(i) ((i) / 2 * MMLA_ROW_BYTES)
#define MMLA_COLUMN_AT(i) (((i) / 4 * 2 + (i) % 2) * MMLA_ROW_BYTES)

static inline ivec mmla_bytes(ivec sums, ivec x, ivec w)
{
    uint8_t rows[BYTE_LANES];
    int8_t columns[BYTE_LANES];
    memcpy(rows, &x, sizeof x);
    memcpy(columns, &w, sizeof w);
    ivec products = {0};
    for (int i = 0; i < LANES; i++) {
        int32_t sum = 0;
        for (int k = 0; k < MMLA_ROW_BYTES; k++)
            sum += rows[MMLA_ROW_AT(i) + k] * columns[MMLA_COLUMN_AT(i) + k];
        products[i] = sum;
    }
    return (ivec)((uvec)sums + (uvec)products);
}

static inline ivec mmla_bf16(ivec sums, ivec x, ivec w)
{
    uint16_t rows[WORD_LANES], columns[WORD_LANES];
    memcpy(rows, &x, sizeof x);
    memcpy(columns, &w, sizeof w);
    vec reals = (vec)sums;
    for (int k = 0; k < MMLA_ROW_BYTES / 2; k++) {
        uvec a = {0}, b = {0};
        for (int i = 0; i < LANES; i++) {
            a[i] = rows[MMLA_ROW_AT(i) / 2 + k];
            b[i] = columns[MMLA_COLUMN_AT(i) / 2 + k];
        }
        reals += (vec)(a << 16) * (vec)(b << 16);
    }
    return (ivec)reals;
}

#define mmla_dot_bf16(sum, x, w) dot_bf16(sum, x, w, false)

static inline ivec mmla_load_rows(const char *first, const char *second)
{
    float both[4];
    memcpy(both, first, MMLA_ROW_BYTES);
    memcpy(both + 2, second, MMLA_ROW_BYTES);
    return (ivec)vec_load_quads(both, 0);
}

static inline ivec mmla_row(ivec left, ivec right, int row)
{
    ivec sums = {0};
    for (int c = 0; c < LANES; c++)
        sums[c] = (c < LANES / 2 ? left : right)[c % (LANES / 2) / 2 * 4 + 2 * row + c % 2];
    return sums;
}
