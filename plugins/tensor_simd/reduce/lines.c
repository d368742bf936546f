/* softmax, log_softmax, normalize, reduce and cumsum, and the division of any lines among threads.
 */
#include "lines.h"

#include "../kernels.h"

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
    job->kernel(&(struct lines){(const float *)s->call->inputs[0] + at,
                                (float *)s->call->outputs[0] +
                                    (job->reduces ? task * job->inner + first : at),
                                min64(s->block, lines - first), job->length, job->inner,
                                job->epsilon, job->factors, job->offsets});
}

opd_status lines_run(const opd_call *call, struct line_job job)
{
    enum { TOGETHER = 4 }; /* As the kernels take lines that lie end to end. */
    int64_t block = ceil_div(TASK_ELEMENTS, job.length);
    block = block > 1 ? round_up(block, TOGETHER) : 1;
    int64_t tasks = ceil_div(job.outer, block);
    if (job.inner > 1) {
        block = round_up(block, LINE_FLOATS);
        tasks = job.outer * ceil_div(job.inner, block);
    }
    call->host->parallel_for(call, tasks, run_task, &(struct sharing){call, job, block});
    return OPD_OK;
}

/* Channels-last suits lines that are the channels, or lie among the spatial axes. */
void lines_settle_layouts(opd_setup *setup, const opd_line_params *p)
{
    const bool suits = p->first_axis > 1 || p->first_axis == p->last_axis;
    setup->inputs[0]->layout =
        suits && is_channels_last(setup->inputs[0]) ? OPD_NHWC : OPD_ROW_MAJOR;
    for (int i = 0; i < setup->output_count; i++)
        setup->outputs[i]->layout = setup->inputs[0]->layout;
}

struct line_job lines_in_memory(const opd_setup *setup, const opd_line_params *p)
{
    int last = p->last_axis;
    while (p->length > 1 && setup->inputs[0]->dims[last] == 1)
        last--;
    const int64_t stride = p->length > 1 ? setup->inputs[0]->strides[last] : 1;
    return (struct line_job){NULL, p->outer * p->inner / stride, p->length, stride,
                             .epsilon = (float)p->epsilon};
}

static opd_status query(opd_setup *setup)
{
    lines_settle_layouts(setup, setup->params);
    return OPD_OK;
}

static opd_status query_reduce(opd_setup *setup)
{
    lines_settle_layouts(setup, ((const opd_reduce_params *)setup->params)->lines);
    return OPD_OK;
}

static opd_status execute(const opd_call *call, void (*kernel)(const struct lines *lines))
{
    struct line_job job = lines_in_memory(call->setup, call->params);
    job.kernel = kernel;
    return lines_run(call, job);
}

static opd_status execute_reduce(const opd_call *call)
{
    const opd_reduce_params *p = call->params;
    struct line_job job = lines_in_memory(call->setup, p->lines);
    job.kernel = ISA_PICK(line_kernels, call->setup->backend->isa)->reduce[p->function];
    job.reduces = true;
    return lines_run(call, job);
}

static opd_status execute_cumsum(const opd_call *call)
{
    return execute(call, ISA_PICK(line_kernels, call->setup->backend->isa)->running_sums);
}

static opd_status execute_softmax(const opd_call *call)
{
    return execute(call, ISA_PICK(line_kernels, call->setup->backend->isa)->softmax);
}

static opd_status execute_log_softmax(const opd_call *call)
{
    return execute(call, ISA_PICK(line_kernels, call->setup->backend->isa)->log_softmax);
}

static opd_status execute_normalize(const opd_call *call)
{
    return execute(call, ISA_PICK(line_kernels, call->setup->backend->isa)->normalize);
}

const opd_kernel softmax_kernel = {VECTOR_KERNEL, .op = "softmax", .name = "lines", .query = query,
                                   .execute = execute_softmax};
const opd_kernel log_softmax_kernel = {VECTOR_KERNEL, .op = "log_softmax", .name = "lines",
                                       .query = query, .execute = execute_log_softmax};
const opd_kernel normalize_kernel = {VECTOR_KERNEL, .op = "normalize", .name = "lines",
                                     .query = query, .execute = execute_normalize};
const opd_kernel cumsum_kernel = {VECTOR_KERNEL, .op = "cumsum", .name = "lines", .query = query,
                                  .execute = execute_cumsum};
const opd_kernel reduce_kernel = {VECTOR_KERNEL,
                                  .op = "reduce",
                                  .name = "lines",
                                  .features = OPD_FEATURE_FUNCTIONS_TO(OPD_SMALLEST) &
                                              ~OPD_FEATURE_FUNCTION(OPD_PRODUCT),
                                  .query = query_reduce,
                                  .execute = execute_reduce};
