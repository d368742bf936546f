/* Ranking floats. A value and its place make one integer, so that a plain comparison has top_k's
 * order: NaN above all, -0 equal to 0, and the earlier of equals first.
 *
 *     63            32 31            0
 *     |  value's key  |    ~place    |
 */
#pragma once

#include "../../common/simd/isa.h"
#include "../../common/util.h"

#include <string.h>

/* `flip` is -1 to put the smallest first, and otherwise 0. */
SPECIALIZED int32_t key_of(float value, int32_t flip)
{
    enum { INFINITY_BITS = 0x7f800000 };
    int32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const int32_t magnitude = bits & INT32_MAX;
    return (magnitude > INFINITY_BITS ? INT32_MAX : bits < 0 ? -magnitude : magnitude) ^ flip;
}

SPECIALIZED int64_t rank_of(float value, int32_t flip, int64_t place)
{
    return key_of(value, flip) * (INT64_C(1) << 32) + (UINT32_MAX - place);
}

SPECIALIZED int64_t place_in(int64_t rank)
{
    return UINT32_MAX - (rank & UINT32_MAX);
}

/* For a heap with its least at the top: puts `rank` at `at`, and lets it sink. */
static inline void heap_sink(int64_t *heap, int64_t count, int64_t at, int64_t rank)
{
    for (int64_t child = 0; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= rank)
            break;
        heap[at] = heap[child];
    }
    heap[at] = rank;
}

static inline void heap_make(int64_t *heap, int64_t count)
{
    for (int64_t at = count / 2 - 1; at >= 0; at--)
        heap_sink(heap, count, at, heap[at]);
}

/* Removes and returns the least of the `count` entries. */
static inline int64_t heap_pop(int64_t *heap, int64_t count)
{
    const int64_t least = heap[0];
    heap_sink(heap, count - 1, 0, heap[count - 1]);
    return least;
}

/* ---- ranking_any.c: for other types, whose keys may need all 64 bits ---- */

struct candidate {
    int64_t key, place;
};

struct any_line {
    const void *values;
    opd_dtype dtype;
    int64_t length;
    ptrdiff_t stride;
};

/* Fills in the `k` best, in order. */
void rank_any_type(struct candidate *best, int64_t k, const struct any_line *line, int32_t flip);

/* ---- ranking_vec.c ---- */

enum { MOST_ABREAST = 256 };

/* Kept boxes, as an array for each of their measures. */
struct boxes {
    float *low[2], *high[2], *area;
};

struct ranking_kernels {
    /* The place of the best in each of `count` lines. They are as for `struct lines`, and at most
     * MOST_ABREAST. */
    void (*find_best)(int32_t *places, const float *in, int count, int32_t length, ptrdiff_t stride,
                      int32_t flip);
    /* Whether box number `last` overlaps one before it by more than the threshold. */
    bool (*overlaps)(const struct boxes *boxes, int64_t last, float threshold);
};

ISA_DECLARE(struct ranking_kernels, ranking_kernels);
