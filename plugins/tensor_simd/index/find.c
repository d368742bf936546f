/* nonzero and suppress. Each task fills a part of the output as if all before it were full, and
 * the parts are then closed up. */
#include "../kernels.h"
#include "../reduce/ranking.h"

#include <math.h>

/* The scratch has each task's count. A part has room for `room` entries of `width`. */
static opd_status run_and_close_up(const opd_call *call, int64_t tasks, opd_task *task,
                                   int64_t room, int64_t width)
{
    const int64_t *counts = call->scratch,
                  size = opd_element_count(call->setup->outputs[OPD_FOUND]);
    int64_t *found = call->outputs[OPD_FOUND], total = 0;
    if (size) {
        call->host->parallel_for(call, tasks, task, call);
        for (int64_t i = 0; i < tasks; total += counts[i++])
            memmove(found + total * width, found + i * room * width,
                    (size_t)(counts[i] * width) * sizeof *found);
        memset(found + total * width, 0, (size_t)(size - total * width) * sizeof *found);
    }
    *(int64_t *)call->outputs[OPD_FOUND_COUNT] = total;
    return OPD_OK;
}

static int64_t nonzero_tasks(const opd_setup *setup)
{
    return ceil_div(opd_element_count(setup->inputs[0]), TASK_ELEMENTS);
}

static opd_status prepare_nonzero(opd_setup *setup)
{
    setup->scratch_bytes = (size_t)nonzero_tasks(setup) * sizeof(int64_t);
    return OPD_OK;
}

/* Every number is written, and only a true element's stays, so there is no branch to mispredict. */
static void find_nonzero(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const uint8_t *in = call->inputs[0];
    const int64_t first = task * TASK_ELEMENTS,
                  end = min64(first + TASK_ELEMENTS, opd_element_count(call->setup->inputs[0]));
    int64_t *found = (int64_t *)call->outputs[OPD_FOUND] + first, count = 0;
    for (int64_t i = first; i < end; i++) {
        found[count] = i;
        count += in[i] != 0;
    }
    ((int64_t *)call->scratch)[task] = count;
}

static opd_status execute_nonzero(const opd_call *call)
{
    return run_and_close_up(call, nonzero_tasks(call->setup), find_nonzero, TASK_ELEMENTS, 1);
}

static opd_status prepare_suppress(opd_setup *setup)
{
    const opd_suppress_params *p = setup->params;
    if (p->boxes > INT32_MAX)
        return setup->host->fail(OPD_DECLINED, "there are over 2^31 boxes");
    setup->scratch_bytes = (size_t)(p->images * p->classes) * sizeof(int64_t);
    setup->worker_scratch_bytes =
        (size_t)p->boxes * sizeof(int64_t) + 5 * (size_t)p->limit * sizeof(float);
    return OPD_OK;
}

static void measure(const struct boxes *kept, int64_t at, const float *corners)
{
    kept->area[at] = 1;
    for (int axis = 0; axis < 2; axis++) {
        kept->low[axis][at] = fminf(corners[axis], corners[axis + 2]);
        kept->high[axis][at] = fmaxf(corners[axis], corners[axis + 2]);
        kept->area[at] *= fabsf(corners[axis] - corners[axis + 2]);
    }
}

/* One image's class. The heap sorts only as many candidates as it takes to reach the limit. */
static void suppress_class(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const opd_suppress_params *p = call->params;
    const struct ranking_kernels *kernels = ISA_PICK(ranking_kernels, call->setup->backend->isa);
    const float *scores = (const float *)call->inputs[OPD_SUPPRESS_SCORES] + task * p->boxes;
    const float *boxes =
        (const float *)call->inputs[OPD_SUPPRESS_BOXES] + task / p->classes * p->boxes * 4;
    int64_t *heap = scratch, *found = (int64_t *)call->outputs[OPD_FOUND] + task * p->limit * 3,
            left = 0, count = 0;
    float *measures = (float *)(heap + p->boxes);
    const struct boxes kept = {{measures, measures + p->limit},
                               {measures + 2 * p->limit, measures + 3 * p->limit},
                               measures + 4 * p->limit};
    for (int64_t box = 0; box < p->boxes; box++)
        if (scores[box] > p->score_threshold)
            heap[left++] = ~rank_of(scores[box], 0, box);
    heap_make(heap, left);
    while (left > 0 && count < p->limit) {
        const int64_t box = place_in(~heap_pop(heap, left--));
        measure(&kept, count, boxes + 4 * box);
        if (!kernels->overlaps(&kept, count, (float)p->iou_threshold))
            memcpy(found + 3 * count++, (int64_t[]){task / p->classes, task % p->classes, box},
                   3 * sizeof *found);
    }
    ((int64_t *)call->scratch)[task] = count;
}

static opd_status execute_suppress(const opd_call *call)
{
    const opd_suppress_params *p = call->params;
    return run_and_close_up(call, p->images * p->classes, suppress_class, p->limit, 3);
}

const opd_kernel find_list[] = {
    KERNEL("nonzero", "blocks", .dtypes = OPD_DTYPE_BIT(OPD_BOOL), .prepare = prepare_nonzero,
           .execute = execute_nonzero),
    KERNEL("suppress", "heap", .prepare = prepare_suppress, .execute = execute_suppress),
    {0}};
