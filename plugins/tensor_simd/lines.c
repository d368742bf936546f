/* softmax and normalize, and the division of any lines among threads. */
#include "lines.h"

#include "kernels.h"

struct sharing {
    const opd_call *call;
    struct line_job job;
    int64_t block; /* The most lines in one task. */
};

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct sharing *s = arg;
    const struct line_job *job = &s->job;
    const int64_t lines = job->inner > 1 ? job->inner : job->outer;
    const int64_t first = take_digit(&task, ceil_div(lines, s->block)) * s->block;
    const int64_t at =
        job->inner > 1 ? task * job->length * job->inner + first : first * job->length;
    job->kernel(&(struct lines){
        (const float *)s->call->inputs[0] + at,
        (float *)s->call->outputs[0] + (job->reduces ? task * job->inner + first : at),
        min64(s->block, lines - first), job->length, job->inner, job->epsilon});
}

opd_status lines_run(const opd_call *call, struct line_job job)
{
    int64_t block = ceil_div(TASK_ELEMENTS, job.length), tasks = ceil_div(job.outer, block);
    if (job.inner > 1) {
        block = round_up(block, LINE_FLOATS);
        tasks = job.outer * ceil_div(job.inner, block);
    }
    call->host->parallel_for(call, tasks, run_task, &(struct sharing){call, job, block});
    return OPD_OK;
}

/* Channels-last suits lines that are the channels, or lie among the spatial axes. */
static opd_status query(opd_setup *setup)
{
    const opd_line_params *p = setup->params;
    const bool suits = p->first_axis > 1 || p->first_axis == p->last_axis;
    setup->inputs[0]->layout = setup->outputs[0]->layout =
        suits && is_channels_last(setup->inputs[0]) ? OPD_NHWC : OPD_ROW_MAJOR;
    return OPD_OK;
}

static opd_status execute(const opd_call *call, void (*kernel)(const struct lines *lines))
{
    const opd_line_params *p = call->params;
    const int64_t stride = p->length > 1 ? call->setup->inputs[0]->strides[p->last_axis] : 1;
    return lines_run(call, (struct line_job){kernel, p->outer * p->inner / stride, p->length,
                                             stride, .epsilon = (float)p->epsilon});
}

static opd_status execute_softmax(const opd_call *call)
{
    return execute(call, ISA_PICK(line_kernels, call->setup->backend->isa)->softmax);
}

static opd_status execute_normalize(const opd_call *call)
{
    return execute(call, ISA_PICK(line_kernels, call->setup->backend->isa)->normalize);
}

const opd_kernel softmax_kernel = {VECTOR_KERNEL, .op = "softmax", .name = "lines", .query = query,
                                   .execute = execute_softmax};
const opd_kernel normalize_kernel = {VECTOR_KERNEL, .op = "normalize", .name = "lines",
                                     .query = query, .execute = execute_normalize};
