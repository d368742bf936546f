/* top_k. The best of f32 alone is found on vectors. Otherwise a heap holds the best so far, and
 * most of a long line fails one comparison with its top. */
#include "lines.h"
#include "ranking.h"

struct ranking {
    const opd_call *call;
    struct line_job lines;
    int64_t k;
    int32_t flip;
};

static opd_status query(opd_setup *setup)
{
    const opd_top_params *p = setup->params;
    if (p->lines->length > INT32_MAX)
        return setup->host->fail(OPD_DECLINED, "a line has over 2^31 elements");
    lines_settle_layouts(setup, p->lines);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_top_params *p = setup->params;
    if (setup->key->dtype != OPD_F32)
        setup->worker_scratch_bytes = (size_t)p->k * sizeof(struct candidate);
    else if (p->k > 1)
        setup->worker_scratch_bytes = (size_t)p->k * sizeof(int64_t);
    return OPD_OK;
}

static void give(const struct ranking *r, const float *line, int64_t to, int64_t place)
{
    ((float *)r->call->outputs[OPD_TOP_VALUES])[to] = line[place * r->lines.inner];
    ((int64_t *)r->call->outputs[OPD_TOP_INDICES])[to] = place;
}

static void rank_line(const struct ranking *r, const float *line, int64_t to, int64_t *heap)
{
    const int64_t k = r->k, stride = r->lines.inner;
    for (int64_t i = 0; i < k; i++)
        heap[i] = rank_of(line[i * stride], r->flip, i);
    heap_make(heap, k);
    for (int64_t i = k; i < r->lines.length; i++) {
        const int64_t rank = rank_of(line[i * stride], r->flip, i);
        if (rank > heap[0])
            heap_sink(heap, k, 0, rank);
    }
    for (int64_t left = k; left > 0; left--)
        give(r, line, to + (left - 1) * stride, place_in(heap_pop(heap, left)));
}

static void rank_other_line(const struct ranking *r, int64_t from, int64_t to,
                            struct candidate *best)
{
    const opd_dtype dtype = r->call->setup->key->dtype;
    const int64_t width = opd_element_bytes(dtype), stride = r->lines.inner;
    const char *line = (const char *)r->call->inputs[0] + from * width;
    rank_any_type(best, r->k, &(struct any_line){line, dtype, r->lines.length, stride}, r->flip);
    for (int64_t i = 0; i < r->k; i++, to += stride) {
        memcpy((char *)r->call->outputs[OPD_TOP_VALUES] + to * width,
               line + best[i].place * stride * width, (size_t)width);
        ((int64_t *)r->call->outputs[OPD_TOP_INDICES])[to] = best[i].place;
    }
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const struct ranking *r = arg;
    const struct line_task t = line_task(&r->lines, task);
    const int64_t length = r->lines.length, first = t.lines.begin;
    const int count = (int)range_size(t.lines);
    if (r->call->setup->key->dtype != OPD_F32) {
        for (int64_t line = first; line < first + count; line++)
            rank_other_line(r, line_start(&r->lines, t.slice, line, length),
                            line_start(&r->lines, t.slice, line, r->k), scratch);
        return;
    }
    const float *in = r->call->inputs[0];
    int32_t places[MOST_ABREAST];
    if (r->k == 1)
        ISA_PICK(ranking_kernels, r->call->setup->backend->isa)
            ->find_best(places, in + line_start(&r->lines, t.slice, first, length), count,
                        (int32_t)length, r->lines.inner, r->flip);
    for (int i = 0; i < count; i++) {
        const float *line = in + line_start(&r->lines, t.slice, first + i, length);
        if (r->k == 1)
            give(r, line, line_start(&r->lines, t.slice, first + i, 1), places[i]);
        else
            rank_line(r, line, line_start(&r->lines, t.slice, first + i, r->k), scratch);
    }
}

static opd_status execute(const opd_call *call)
{
    const opd_top_params *p = call->params;
    struct ranking r = {call, lines_in_memory(call->setup, p->lines), p->k,
                        .flip = p->smallest ? -1 : 0};
    r.lines.block =
        clamp64(TASK_ELEMENTS / r.lines.length, r.lines.inner > 1 ? LINE_FLOATS : 1, MOST_ABREAST);
    call->host->parallel_for(call, line_tasks(&r.lines), run_task, &r);
    return OPD_OK;
}

const opd_kernel top_k_list[] = {
    VECTOR_KERNEL("top_k", "lines", .dtypes = ALL_DTYPES & ~OPD_DTYPE_BIT(OPD_BOOL), .query = query,
                  .prepare = prepare, .execute = execute),
    {0}};
