/* Loops without branches, for the compiler to vectorize. */
#include "ranking.h"

static int32_t find_along(const float *in, int32_t length, int32_t flip)
{
    int32_t best = INT32_MIN, place = INT32_MAX;
    for (int32_t i = 0; i < length; i++) {
        const int32_t key = key_of(in[i], flip);
        best = key > best ? key : best;
    }
    for (int32_t i = 0; i < length; i++) {
        const int32_t candidate = i | (key_of(in[i], flip) != best) * INT32_MAX;
        place = candidate < place ? candidate : place;
    }
    return place;
}

static void find_best(int32_t *restrict places, const float *restrict in, int count, int32_t length,
                      ptrdiff_t stride, int32_t flip)
{
    int32_t best[MOST_ABREAST];
    for (int line = 0; line < count; line++) {
        best[line] = INT32_MIN;
        places[line] = stride == 1 ? find_along(in + (ptrdiff_t)line * length, length, flip) : 0;
    }
    for (int32_t i = 0; stride != 1 && i < length; i++)
        for (int line = 0; line < count; line++) {
            const int32_t key = key_of(in[i * stride + line], flip);
            places[line] = key > best[line] ? i : places[line];
            best[line] = key > best[line] ? key : best[line];
        }
}

SPECIALIZED float shared_length(const struct boxes *b, int axis, int64_t i, int64_t j)
{
    const float low = b->low[axis][i] > b->low[axis][j] ? b->low[axis][i] : b->low[axis][j];
    return (b->high[axis][i] < b->high[axis][j] ? b->high[axis][i] : b->high[axis][j]) - low;
}

/* Most boxes that go are stopped by one of the first few, so it looks after each block. */
static bool overlaps(const struct boxes *boxes, int64_t last, float threshold)
{
    enum { BLOCK = 64 };
    const struct boxes b = *boxes;
    int found = 0;
    for (int64_t first = 0; first < last && !found; first += BLOCK)
        for (int64_t i = first, end = min64(last, first + BLOCK); i < end; i++) {
            const float height = shared_length(&b, 0, i, last),
                        width = shared_length(&b, 1, i, last);
            const float shared = height * width;
            found |= (height > 0) & (width > 0) &
                     (shared / (b.area[i] + b.area[last] - shared) > threshold);
        }
    return found;
}

const struct ranking_kernels ISA_SYMBOL(ranking_kernels) = {find_best, overlaps};
