#include "partial.h"

#include "../../common/finite.h"

#include <stdatomic.h>

int64_t partials_floats(const struct partials *p)
{
    return p->panels.width * p->layer.taps * p->layer.group_in;
}

int64_t partials_for_length(int64_t parts, int64_t chunks, int64_t room)
{
    /* A chunk may be added in two pieces. */
    const int64_t needed = ceil_div(2 * chunks, parts * MOST_ADDITIONS);
    return parts * max64(needed, clamp64(chunks / parts / LONGEST_SUM, 1, room / parts));
}

/* Shares repeat the work on the input, and parts cost a filter each. */
void partials_split(struct partials *p)
{
    enum { CHUNKS_WORTH_A_PART = 2 }; /* Adding a part up costs about as much as storing a chunk. */
    enum { PANELS_WORTH_A_SHARE = 4 }; /* With fewer, the repeated work on the input shows. */
    const int64_t threads = p->layer.threads, bytes = partials_floats(p) * (int64_t)sizeof(float);
    const int64_t room = max64(1, PARTIAL_SUMS_BYTES * threads / bytes);
    int64_t parts = clamp64(p->chunks / CHUNKS_WORTH_A_PART, 1, min64(threads, room));
    if (bytes > p->layer.blocking.l2)
        parts = min64(parts, ceil_div(threads, p->panels.count / PANELS_WORTH_A_SHARE + 1));
    while (threads % parts)
        parts--;
    p->split.shares = min64(p->panels.count, threads / parts);
    p->split.blocks = partials_for_length(parts, p->chunks, room);
}

struct filter_block partials_block(const opd_call *call, const struct partials *p, int64_t part,
                                   const struct panel *panel, struct range channels)
{
    const int64_t depth = p->layer.taps * p->layer.group_in;
    float *sums = (float *)call->scratch + part * partials_floats(p) + panel->before * depth;
    return (struct filter_block){panel, channels, sums + channels.begin * panel->width,
                                 p->layer.group_in * panel->width};
}

void partials_emit(const opd_call *call, const struct partials *p, struct filter_block block)
{
    filter_block_write(&p->layer, call->setup->outputs[OPD_FILTER_GRAD],
                       call->outputs[OPD_FILTER_GRAD], block);
}

struct total {
    const opd_call *call;
    const struct partials *partials;
};

static void add_parts(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct total *total = arg;
    const struct partials *p = total->partials;
    const struct filter_block block = partials_block(total->call, p, 0, &p->panels.at[index],
                                                     (struct range){0, p->layer.group_in});
    const int64_t floats = p->layer.taps * block.tap_stride;
    float *restrict sums = block.memory;
    for (int64_t part = 1; part < p->split.blocks; part++) {
        const float *restrict more = block.memory + part * partials_floats(p);
        for (int64_t i = 0; i < floats; i++)
            sums[i] += more[i];
    }
    partials_emit(total->call, p, block);
}

void partials_run(const opd_call *call, const struct partials *p, opd_task *task)
{
    call->host->parallel_for(call, p->split.blocks * p->split.shares, task, call);
    if (p->split.blocks > 1)
        call->host->parallel_for(call, p->panels.count, add_parts, &(struct total){call, p});
}

struct inspection {
    const float *totals;
    int64_t floats, tasks;
    atomic_bool *is_spoiled;
};

static void inspect(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct inspection *in = arg;
    const struct range some = split_evenly(in->floats, in->tasks, task);
    if (!all_below(in->totals + some.begin, range_size(some), INFINITY))
        *in->is_spoiled = true;
}

bool partials_are_finite(const opd_call *call, const struct partials *p)
{
    enum { FLOATS_WORTH_A_TASK = 1 << 15 };
    const int64_t floats = partials_floats(p);
    const int64_t tasks = clamp64(floats / FLOATS_WORTH_A_TASK, 1, p->layer.threads);
    atomic_bool is_spoiled = false;
    call->host->parallel_for(call, tasks, inspect,
                             &(struct inspection){call->scratch, floats, tasks, &is_spoiled});
    return !is_spoiled;
}
