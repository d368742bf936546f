/* Gives each buffer the lowest offset that is free during its life, so that a network keeps going
 * back to the same memory, which is in cache. */
#include "network.h"

#include <stdlib.h>
#include <string.h>

void find_lives(opd_network *network)
{
    for (int i = 0; i < network->buffer_count; i++)
        network->buffers[i].first = network->buffers[i].last = -1;
    for (int i = 0, first = 0, last = -1; i < network->step_count; i++) {
        const struct step *step = &network->steps[i];
        if (i > last) {
            first = i;
            last = step->group_size ? i + step->group_size - 1 : i;
        }
        for (int j = 0; j < step->input_count + step->output_count; j++) {
            struct buffer *buffer = (struct buffer *)step->operands[j].buffer;
            if (!buffer)
                continue;
            /* Its bands have memory of their own, and only a watched run needs it whole. */
            const bool is_apart = buffer->is_banded;
            buffer->first = buffer->first >= 0 ? buffer->first : is_apart ? i : first;
            buffer->last = is_apart ? i : last;
        }
    }
}

static int compare_starts(const void *a, const void *b)
{
    const struct buffer *x = *(struct buffer *const *)a, *y = *(struct buffer *const *)b;
    return x->first != y->first ? x->first - y->first : (x > y) - (x < y);
}

/* The buffers to place, in the order of their first steps. The list ends with NULL. */
static struct buffer **in_order(opd_network *network, bool only_static, struct scope *temp)
{
    struct buffer **order = NEW(temp, struct buffer *, network->buffer_count + 1);
    size_t count = 0;
    bool is_sorted = true;
    for (struct buffer *buffer = network->buffers;
         buffer < network->buffers + network->buffer_count; buffer++)
        if (buffer->kind == IN_ARENA && (!only_static || buffer->is_static)) {
            is_sorted &= !count || order[count - 1]->first <= buffer->first;
            order[count++] = buffer;
        }
    if (!is_sorted)
        qsort(order, count, sizeof(void *), compare_starts);
    return order;
}

size_t place_in_arena(opd_network *network, bool only_static, struct scope *temp)
{
    size_t bytes = 0;
    struct buffer **live = NEW(temp, struct buffer *, network->buffer_count); /* By offset. */
    int count = 0;
    for (struct buffer **next = in_order(network, only_static, temp); *next; next++) {
        struct buffer *buffer = *next;
        int kept = 0, gap = 0;
        for (int i = 0; i < count; i++)
            if (live[i]->last >= buffer->first)
                live[kept++] = live[i];
        buffer->bytes = (buffer->bytes / ALIGNMENT + 1) * ALIGNMENT;
        for (; gap < kept && buffer->at + buffer->bytes > live[gap]->at; gap++)
            buffer->at = live[gap]->at + live[gap]->bytes;
        memmove(live + gap + 1, live + gap, (size_t)(kept - gap) * sizeof(void *));
        live[gap] = buffer;
        count = kept + 1;
        if (buffer->at > (size_t)OPD_MAX_ELEMENTS)
            decline("the network's tensors take over 2^48 bytes");
        if (buffer->at + buffer->bytes > bytes)
            bytes = buffer->at + buffer->bytes;
    }
    return bytes;
}
