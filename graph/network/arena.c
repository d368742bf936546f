/* Gives each buffer the lowest offset that is free during its life, so that a network keeps going
 * back to the same memory, which is in cache. */
#include "network.h"

#include <string.h>

size_t place_in_arena(opd_network *network, bool only_static, struct scope *temp)
{
    size_t bytes = 0;
    struct buffer **live = NEW(temp, struct buffer *, network->buffer_count); /* By offset. */
    int count = 0;
    for (struct buffer *buffer = network->buffers;
         buffer < network->buffers + network->buffer_count; buffer++) {
        if (buffer->kind != IN_ARENA || (only_static && !buffer->is_static))
            continue;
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
