/* What follows from sizes alone, such as a mask, is computed once for each network. */
#include "network.h"

#include <string.h>

enum { MOST_KEPT_BYTES = 32 << 20 };

static bool is_worthwhile(const opd_network *network)
{
    size_t bytes = 0;
    bool any = false;
    for (int i = 0; i < network->buffer_count; i++) {
        const struct buffer *buffer = &network->buffers[i];
        if (buffer->is_static && buffer->kind == ON_DEVICE)
            return false;
        any |= buffer->is_static;
        bytes += buffer->is_kept && bytes <= MOST_KEPT_BYTES ? buffer->bytes : 0;
    }
    return any && bytes <= MOST_KEPT_BYTES;
}

void hoist(opd_network *network, const opd_run_options *options, struct scope *temp)
{
    if (!is_worthwhile(network))
        return;
    struct buffer *const end = network->buffers + network->buffer_count;
    const size_t bytes = (size_t)network->buffer_count * sizeof *end;
    const struct buffer *before = scope_copy(temp, network->buffers, bytes);
    for (struct buffer *buffer = network->buffers; buffer < end; buffer++)
        if (buffer->is_kept) {
            buffer->memory = scope_block(&network->scope, buffer->bytes);
            buffer->kind = READ_ONLY;
        }
    bool *is_static = NEW(temp, bool, network->step_count);
    for (int i = 0; i < network->step_count; i++)
        is_static[i] = network->steps[i].is_static;
    const opd_status status =
        run_steps(&(struct run){network, .options = options, .needed = is_static,
                                .arena = scope_block(temp, place_in_arena(network, true, temp))});
    /* A step that refuses its data stays, so that it fails only the runs that want its result. */
    if (status == OPD_INVALID_ARGUMENT) {
        memcpy(network->buffers, before, bytes);

        return;
    }
    must(status);

    /* The other static buffers were temporaries. As READ_ONLY they take no room in the arena. */
    for (struct buffer *buffer = network->buffers; buffer < end; buffer++)
        buffer->kind = buffer->is_static ? READ_ONLY : buffer->kind;
    int kept = 0;
    for (int i = 0; i < network->step_count; i++)
        if (!is_static[i])
            network->steps[kept++] = network->steps[i];
    network->step_count = kept;
}
