/* Steps that have too few tasks for the threads run side by side, where none needs another. */
#include "network.h"

#include <string.h>

enum { LOOKAHEAD = 24 };

/* What the steps from a group's first on have done with a buffer. The numbers name the group. */
struct use {
    int read_in, written_in;
};

struct search {
    const opd_network *network;
    struct use *uses; /* By buffer. */
    int group;
};

/* Notes the step's uses, and returns whether it could run before or beside all that were noted.
 * Steps that write one buffer without reading it have different pieces of a concatenation. */
static bool note_uses(const struct search *s, const struct step *step)
{
    bool is_free = true;
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < step->input_count + step->output_count; i++) {
            const struct buffer *buffer = step->operands[i].buffer;
            if (!buffer)
                continue;
            struct use *use = &s->uses[buffer - s->network->buffers];
            const bool reads = i < step->input_count;
            if (pass)
                *(reads ? &use->read_in : &use->written_in) = s->group;
            else
                is_free &= (reads ? use->written_in : use->read_in) != s->group;
        }
    return is_free;
}

static bool is_narrow(const struct step *step, int64_t threads)
{
    return step->tasks && step->tasks <= threads && !step->appends;
}

/* Moves the steps that can join `first` up behind it. Returns how many the group has. */
static int gather(struct search *s, struct step *first, const struct step *end, int64_t threads)
{
    int count = 1;
    s->group++;
    note_uses(s, first);
    threads -= first->tasks;
    for (struct step *step = first + 1; threads && step < end && step <= first + LOOKAHEAD;
         step++) {
        if (!note_uses(s, step) || !is_narrow(step, threads))
            continue;
        const struct step joining = *step;
        memmove(first + count + 1, first + count, (size_t)(step - first - count) * sizeof *step);
        first[count++] = joining;
        threads -= joining.tasks;
    }
    return count;
}

bool group_branches(opd_network *network, struct scope *temp)
{
    const int threads = opd_context_describe(network->scope.context)->threads;
    if (threads == 1 || network->device_buffers.count)
        return false;
    struct search search = {network, NEW(temp, struct use, network->buffer_count), 0};
    struct step *const end = network->steps + network->step_count;
    bool any = false;
    for (struct step *first = network->steps; first < end;) {
        const int count = is_narrow(first, threads / 2) ? gather(&search, first, end, threads) : 1;
        first->group_size = count > 1 ? count : 0;
        for (int i = 0; count > 1 && i < count; i++)
            first[i].info.group_size = count;
        any |= count > 1;
        first += count;
    }
    return any;
}
