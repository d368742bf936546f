/* The transforms of winograd.c. The input's are in s16, where they cannot overflow, and the
 * output's in u32, where they wrap on purpose. */
#include "../../common/simd/bytes.h"
#include "micro.h"

enum { MOST_SIDE = 6 };

/* B^T, on elements `step` apart. */
SPECIALIZED void input_line(wvec *x, ptrdiff_t step, int size)
{
    const wvec a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
    if (size == 2) {
        x[0] = a - c;
        x[step] = b + c;
        x[2 * step] = c - b;
        x[3 * step] = d - b;
        return;
    }
    const wvec e = x[4 * step], f = x[5 * step];
    const wvec even = e - c, odd = d - b, far_even = e - 4 * c, far_odd = d - 4 * b;
    x[0] = 4 * (a - c) + even;
    x[step] = far_even + far_odd;
    x[2 * step] = far_even - far_odd;
    x[3 * step] = even + 2 * odd;
    x[4 * step] = even - 2 * odd;
    x[5 * step] = f - d - 4 * odd;
}

SPECIALIZED void input_vector(const uint8_t *const *pixels, int64_t at, int count, half_bvec flip,
                              char *to, ptrdiff_t plane_bytes, int size)
{
    const int side = size + 2;
    wvec x[MOST_SIDE * MOST_SIDE];
    UNROLL
    for (int column = 0; column < side; column++) {
        UNROLL
        for (int i = column; i < side * side; i += side)
            x[i] = bytes_to_words(half_load(pixels[i] + at, count) ^ flip, true);
        input_line(x + column, side, size);
    }
    UNROLL
    for (int row = 0; row < side * side; row += side) {
        input_line(x + row, 1, size);
        UNROLL
        for (int i = row; i < row + side; i++, to += plane_bytes) {
            ints_store(to, (ivec)x[i]);
            FORGET_ORIGIN(to);
        }
    }
}

/* It takes the input as s8, which halves the range that the sums need. */
SPECIALIZED void input_tile(const uint8_t *const *pixels, int64_t channels, int flip, char *to,
                            ptrdiff_t plane_bytes, int size)
{
    const half_bvec to_signed = (half_bvec){0} + (uint8_t)(flip ^ 0x80);
    int64_t at = 0;
    for (; at + WORD_LANES <= channels; at += WORD_LANES)
        input_vector(pixels, at, WORD_LANES, to_signed, to + 2 * at, plane_bytes, size);
    if (at == channels)
        return;
    if (at) { /* The last vector overlaps the one before. */
        at = channels - WORD_LANES;
        input_vector(pixels, at, WORD_LANES, to_signed, to + 2 * at, plane_bytes, size);
    } else {
        input_vector(pixels, 0, (int)channels % WORD_LANES, to_signed, to, plane_bytes, size);
    }
}

/* A^T, with the factor of 4 that would not fit in the filter's last plane. */
SPECIALIZED void output_line(uvec *x, ptrdiff_t step, int size)
{
    const uvec sum = x[step] + x[2 * step], difference = x[step] - x[2 * step];
    if (size == 2) {
        x[0] += sum;
        x[step] = difference + x[3 * step];
        return;
    }
    const uvec far_sum = x[3 * step] + x[4 * step], far_difference = x[3 * step] - x[4 * step];
    const uvec twice = 2 * far_difference;
    x[0] += sum + far_sum;
    x[step] = difference + twice;
    x[2 * step] = sum + 4 * far_sum;
    x[3 * step] = difference + 4 * (twice + x[5 * step]);
}

/* The results are 4 times the sums, or 576 = 9 * 64 times. */
SPECIALIZED ivec divide_exactly(uvec x, int size)
{
    const uint32_t INVERSE_OF_9 = 0x38e38e39; /* Modulo 2^32. */
    uvec inverse = (uvec){0} + INVERSE_OF_9;
    KEEP_ORDER(inverse); /* Or the multiplication becomes ten shifts and additions. */
    return size == 2 ? (ivec)x >> 2 : (ivec)(x * inverse) >> 6;
}

SPECIALIZED void output_tile(const int32_t *from, ptrdiff_t plane_ints, int vectors,
                             int32_t *const *pixels, bool adds, int size)
{
    const int side = size + 2;
    for (ptrdiff_t at = 0; at < vectors * VEC_STEP; at += LANES) {
        uvec x[MOST_SIDE * MOST_SIDE];
        const int32_t *plane = from + at;
        UNROLL
        for (int row = 0; row < side * side; row += side) {
            UNROLL
            for (int i = row; i < row + side; i++, plane += plane_ints) {
                x[i] = (uvec)ints_load(plane);
                FORGET_ORIGIN(plane);
            }
            output_line(x + row, 1, size);
        }
        UNROLL
        for (int column = 0; column < size; column++) {
            output_line(x + column, side, size);
            UNROLL
            for (int row = 0; row < size; row++) {
                int32_t *to = pixels[row * size + column] + at;
                const uvec sum = (uvec)divide_exactly(x[row * side + column], size);
                ints_store(to, (ivec)(adds ? sum + (uvec)ints_load(to) : sum));
            }
        }
    }
}

#define TRANSFORMS(size)                                                                         \
    static void input_##size(const uint8_t *const *pixels, int64_t channels, int flip, char *to, \
                             ptrdiff_t plane_bytes)                                              \
    {                                                                                            \
        input_tile(pixels, channels, flip, to, plane_bytes, size);                               \
    }                                                                                            \
    static void output_##size(const int32_t *from, ptrdiff_t plane_ints, int vectors,            \
                              int32_t *const *pixels, bool adds)                                 \
    {                                                                                            \
        if (adds)                                                                                \
            output_tile(from, plane_ints, vectors, pixels, true, size);                          \
        else                                                                                     \
            output_tile(from, plane_ints, vectors, pixels, false, size);                         \
    }
TRANSFORMS(2)
TRANSFORMS(4)

const struct int8_winograd ISA_SYMBOL(int8_winograd) = {{{input_2, output_2}, {input_4, output_4}}};
