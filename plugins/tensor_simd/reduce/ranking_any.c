#include "ranking.h"

/* As key_of, for a float's bits with their sign extended. `mask` has all the bits but the sign. */
SPECIALIZED int64_t float_key(int64_t bits, int64_t mask, int64_t infinity)
{
    const int64_t magnitude = bits & mask;
    return magnitude > infinity ? INT64_MAX : bits < 0 ? -magnitude : magnitude;
}

SPECIALIZED int64_t key_at(const struct any_line *line, int64_t place)
{
    const ptrdiff_t at = place * line->stride;
    switch (line->dtype) {
    case OPD_F64:
        return float_key(((const int64_t *)line->values)[at], INT64_MAX, INT64_C(0x7ff) << 52);
    case OPD_F16:
        return float_key(((const int16_t *)line->values)[at], INT16_MAX, 0x7c00);
    case OPD_BF16:
        return float_key(((const int16_t *)line->values)[at], INT16_MAX, 0x7f80);
    case OPD_S64:
        return ((const int64_t *)line->values)[at];
    case OPD_S32:
        return ((const int32_t *)line->values)[at];
    case OPD_S8:
        return ((const int8_t *)line->values)[at];
    default:
        return ((const uint8_t *)line->values)[at];
    }
}

SPECIALIZED bool is_worse(struct candidate a, struct candidate b)
{
    return (a.key < b.key) | ((a.key == b.key) & (a.place > b.place));
}

/* As heap_sink, with the worst at the top. */
static void sink(struct candidate *heap, int64_t count, int64_t at, struct candidate entry)
{
    for (int64_t child = 0; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry))
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

void rank_any_type(struct candidate *best, int64_t k, const struct any_line *line, int32_t flip)
{
    for (int64_t i = k - 1; i >= 0; i--)
        sink(best, k, i, (struct candidate){key_at(line, i) ^ flip, i});
    for (int64_t i = k; i < line->length; i++) {
        const int64_t key = key_at(line, i) ^ flip;
        if (key > best[0].key)
            sink(best, k, 0, (struct candidate){key, i});
    }
    for (int64_t left = k - 1; left > 0; left--) {
        const struct candidate worst = best[0];
        sink(best, left, 0, best[left]);
        best[left] = worst;
    }
}
