/* A binary heap that hands out the places of a line in top_k's order. */
#include "reference.h"

#include <math.h>

static bool is_larger(const struct ranked *a, const struct ranked *b)
{
    return a->real > b->real || (isnan(a->real) && !isnan(b->real)) || a->integer > b->integer;
}

static bool goes_before(const struct queue *q, int64_t i, int64_t j)
{
    const struct ranked *a = &q->entries[i], *b = &q->entries[j];
    if (is_larger(a, b) || is_larger(b, a))
        return is_larger(a, b) != q->smallest_first;
    return a->place < b->place;
}

static void swap(struct queue *q, int64_t i, int64_t j)
{
    const struct ranked first = q->entries[i];
    q->entries[i] = q->entries[j];
    q->entries[j] = first;
}

void queue_add(struct queue *q, struct ranked entry)
{
    int64_t i = q->count++;
    q->entries[i] = entry;
    for (; i > 0 && goes_before(q, i, (i - 1) / 2); i = (i - 1) / 2)
        swap(q, i, (i - 1) / 2);
}

int64_t queue_take(struct queue *q)
{
    swap(q, 0, --q->count);
    for (int64_t i = 0, first = 0;; i = first) {
        for (int64_t child = 2 * i + 1; child <= 2 * i + 2 && child < q->count; child++)
            first = goes_before(q, child, first) ? child : first;
        if (first == i)
            return q->entries[q->count].place;
        swap(q, i, first);
    }
}
