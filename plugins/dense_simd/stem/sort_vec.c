#include "lines.h"

#include "../../common/simd/vec.h"

/* A vector of the row that may be padding in part, or in whole. */
SPECIALIZED vec load_padded(const struct sorting *s, int64_t at)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    const int64_t first = max64(at, s->inside.begin),
                  count = min64(at + LANES, s->inside.end) - first;
    if (count <= 0)
        return (vec){0};
    const vec x = vec_load_some(s->from + (first - s->inside.begin), (int)count);
    return first == at
               ? x
               : vec_select(lane >= (int)(first - at),
                            vec_permute(x, (lane - (int)(first - at)) & (LANES - 1)), (vec){0});
}

/* Every second float of two vectors, from the first or the second on. */
SPECIALIZED vec every_second(vec a, vec b, int first)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    const vec mixed = first ? SHUFFLE_QUADS(a, b, 1, 3, LANES + 1, LANES + 3)
                            : SHUFFLE_QUADS(a, b, 0, 2, LANES, LANES + 2);
    return vec_permute(mixed, lane % (LANES / 2) / 2 * 4 + lane / (LANES / 2) * 2 + lane % 2);
}

/* Each lane holds a float of that line in just one of the three vectors. */
SPECIALIZED vec every_third(const vec *x, int first)
{
    const ivec lane = {QUADS(0, 1, 2, 3)};
    const vec mixed =
        vec_select(lane % 3 == first, x[0], vec_select((lane + LANES) % 3 == first, x[1], x[2]));
    return vec_permute(mixed, (3 * lane + first) % LANES);
}

/* From `count` vectors of the row to one of that line, by halving them. */
SPECIALIZED vec line_in(const vec *row, int count, int line)
{
    vec x[MOST_LINES];
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = row[i];
    UNROLL
    for (int level = 0; level < 3; level++) {
        if (count % 2)
            break;
        count /= 2;
        UNROLL
        for (ptrdiff_t i = 0; i < count; i++)
            x[i] = every_second(x[2 * i], x[2 * i + 1], line % 2);
        line /= 2;
    }
    return count == 3 ? every_third(x, line) : x[0];
}

SPECIALIZED void sort_as(struct sorting s, float *to, int count)
{
    for (int64_t column = 0, at = 0; column < s.pitch; column += LANES, at += count * VEC_STEP) {
        vec x[MOST_LINES];
        if (at >= s.inside.begin && at + count * VEC_STEP <= s.inside.end) {
            UNROLL
            for (int i = 0; i < count; i++)
                x[i] = vec_load(s.from + (at - s.inside.begin) + i * VEC_STEP);
        } else {
            UNROLL
            for (int i = 0; i < count; i++)
                x[i] = load_padded(&s, at + i * VEC_STEP);
        }
        UNROLL
        for (int line = 0; line < count; line++)
            vec_store(to + column + line * s.pitch, line_in(x, count, line));
    }
}

/* The count is a stride times some channels, and so neither 5 nor 7. */
static void sort(const struct sorting *s, float *to)
{
    UNROLL
    for (int count = 1; count <= MOST_LINES; count++)
        if (s->count == count && count != 5 && count != 7)
            sort_as(*s, to, count);
}

const struct line_sorter ISA_SYMBOL(line_sorter) = {sort};
