/* Winograd's inner product of 1968, for AVX2 without VNNI. With two units of the input and the same
 * two of the weights:
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * The last two terms belong to one row or one channel, so they are found once and taken off the
 * sums' start. That leaves as many instructions, but one multiplication in four instead of two, and
 * any vector port can add. On a Zen 3 the loop is 13% faster. In integers it is exact. */
#pragma once

#include "../../common/simd/dot.h"
#include "micro.h"

enum { IS_PAIRED = PAIRED_WORDS && DOT_DEPTH == 2 };

/* Ten sums, the first unit's weights and four for the work. The second unit's come from memory. */
enum { PAIRED_DOT_ROWS = 5 };

SPECIALIZED void add_pair(ivec *sums, const char *units, const ivec *first, const char *second,
                          int vectors)
{
    const ivec x0 = unit_splat(units), x1 = unit_splat(units + UNIT_BYTES);
    ivec left[4], right[4];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        left[v] = add_words_from(x0, second + v * sizeof(ivec));
        right[v] = (ivec)((wvec)x1 + (wvec)first[v]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        ivec product = word_products(left[v], right[v]);
        KEEP_ORDER(product);
        left[v] = product;
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = add_product(sums[v], left[v]);
}

/* x0 x1 for each row, which is followed by zeros to the end of a vector. Four rows share the work
 * of adding up their lanes, so `terms` needs room for three more. */
SPECIALIZED void find_row_terms(const struct dots *d, int32_t *terms)
{
    typedef uint64_t pairs __attribute__((vector_size(sizeof(ivec))));
    for (int64_t first = 0; first < d->rows; first += 4) {
        const char *rows[4];
        ivec sums[4] = {{0}, {0}, {0}, {0}};
        UNROLL
        for (int r = 0; r < 4; r++)
            rows[r] = d->in + min64(first + r, d->rows - 1) * d->pitch;
        for (ptrdiff_t at = 0; at < d->units * UNIT_BYTES; at += sizeof(ivec)) {
            UNROLL
            for (int r = 0; r < 4; r++) {
                const ivec x = ints_load(rows[r] + at);
                sums[r] = dot_words(sums[r], x, (ivec)((pairs)x >> 32));
            }
        }
        vec lanes[4] = {(vec)sums[0], (vec)sums[1], (vec)sums[2], (vec)sums[3]};
        vec_transpose_quads(lanes);
        uvec total = (uvec)lanes[0] + (uvec)lanes[2]; /* The odd lanes are 0. */
        total += (uvec)vec_swap_lanes((vec)total, LANES / 2);
        memcpy(terms + first, &total, 4 * sizeof *terms);
    }
}
