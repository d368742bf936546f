#include "ranking.h"

/* As key_of, an integer that sorts as the element does. It serves any type of whole bytes. */
SPECIALIZED int64_t key_at(const struct any_line *line, opd_dtype_traits type, int64_t place)
{
    const ptrdiff_t at = place * line->stride;
    const int64_t bits = type.bits == 64   ? ((const int64_t *)line->values)[at]
                         : type.bits == 32 ? ((const int32_t *)line->values)[at]
                         : type.bits == 16 ? ((const int16_t *)line->values)[at]
                                           : ((const int8_t *)line->values)[at];
    /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): a tensor's type has bits. */
    const int64_t below_sign = INT64_MAX >> (64 - type.bits), magnitude = bits & below_sign;
    if (type.kind != OPD_KIND_FLOAT)
        return type.kind == OPD_KIND_SIGNED ? bits : bits ^ ~below_sign;
    const int64_t infinity = below_sign - (below_sign >> type.exponent_bits);
    return magnitude > infinity ? INT64_MAX : bits < 0 ? -magnitude : magnitude;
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

SPECIALIZED void rank_as(struct candidate *best, int64_t k, const struct any_line *line,
                         int32_t flip, opd_dtype_traits type)
{
    for (int64_t i = k - 1; i >= 0; i--)
        sink(best, k, i, (struct candidate){key_at(line, type, i) ^ flip, i});
    for (int64_t i = k; i < line->length; i++) {
        const int64_t key = key_at(line, type, i) ^ flip;
        if (key > best[0].key)
            sink(best, k, 0, (struct candidate){key, i});
    }
    for (int64_t left = k - 1; left > 0; left--) {
        const struct candidate worst = best[0];
        sink(best, left, 0, best[left]);
        best[left] = worst;
    }
}

/* An integer's key is a plain load once its type is a constant, so those get loops of their own. */
void rank_any_type(struct candidate *best, int64_t k, const struct any_line *line, int32_t flip)
{
    UNROLL
    for (opd_dtype known = OPD_S32; known <= OPD_U8; known++)
        if (line->dtype == known)
            rank_as(best, k, line, flip, *opd_traits(known));
    if (line->dtype < OPD_S32 || line->dtype > OPD_U8)
        rank_as(best, k, line, flip, *opd_traits(line->dtype));
}
