/* softmax, log_softmax, normalize, reduce and cumsum in f32. */
#include "lines.h"

struct sharing {
    const opd_call *call;
    struct line_job job;
};

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct sharing *s = arg;
    const struct line_job *job = &s->job;
    const struct line_task t = line_task(job, task);
    const int64_t from = line_start(job, t.slice, t.lines.begin, job->length);
    const int64_t to =
        job->work >= AVERAGE_LINES ? line_start(job, t.slice, t.lines.begin, 1) : from;
    const opd_desc *output = s->call->setup->outputs[0];
    void *out = (char *)s->call->outputs[0] + opd_bytes_for(output->dtype, to);
    ISA_PICK(line_kernels, s->call->setup->backend->isa)
        ->run[job->work](&(struct lines){(const float *)s->call->inputs[0] + from, out,
                                         range_size(t.lines), job->length, job->inner, job->epsilon,
                                         job->factors, job->offsets, is_bf16(output)});
}

static struct line_job in_blocks(struct line_job job)
{
    enum { TOGETHER = 4 }; /* The kernels take this many at once, of lines that lie end to end. */
    const int64_t block = ceil_div(TASK_ELEMENTS, job.length);
    job.block = round_up(block, job.inner > 1 ? LINE_FLOATS : block > 1 ? TOGETHER : 1);
    return job;
}

void lines_declare(opd_setup *setup, struct line_job job)
{
    job = in_blocks(job);
    setup->tasks = line_tasks(&job);
}

opd_status lines_run(const opd_call *call, struct line_job job)
{
    job = in_blocks(job);
    call->host->parallel_for(call, line_tasks(&job), run_task, &(struct sharing){call, job});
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
    return (struct line_job){
        .outer = p->outer * p->inner / stride, p->length, stride, .epsilon = (float)p->epsilon};
}

opd_status lines_query(opd_setup *setup)
{
    lines_settle_layouts(setup, setup->params);
    return OPD_OK;
}

static opd_status query_reduce(opd_setup *setup)
{
    lines_settle_layouts(setup, ((const opd_reduce_params *)setup->params)->lines);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    lines_declare(setup, lines_in_memory(setup, setup->params));
    return OPD_OK;
}

static opd_status execute(const opd_call *call)
{
    struct line_job job = lines_in_memory(call->setup, call->params);
    job.work = call->setup->features & OPD_FEATURE_RMS
                   ? RMS_LINES
                   : *(const enum line_work *)call->setup->kernel->user;
    return lines_run(call, job);
}

static opd_status execute_reduce(const opd_call *call)
{
    const opd_reduce_params *p = call->params;
    struct line_job job = lines_in_memory(call->setup, p->lines);
    job.work = REDUCE_LINES + p->function;
    return lines_run(call, job);
}

#define DOES(work)                                                \
    .query = lines_query, .prepare = prepare, .execute = execute, \
    .user = OPD_LITERAL(enum line_work, work)
#define ALL_BUT_PRODUCT \
    (OPD_FEATURE_FUNCTIONS_TO(OPD_SMALLEST) & ~OPD_FEATURE_FUNCTION(OPD_PRODUCT))

const opd_kernel lines_list[] = {
    VECTOR_KERNEL("softmax", "lines", DOES(SOFTMAX_LINES)),
    VECTOR_KERNEL("log_softmax", "lines", DOES(LOG_SOFTMAX_LINES)),
    VECTOR_KERNEL("normalize", "lines", DOES(NORMALIZE_LINES), .features = OPD_FEATURE_RMS),
    VECTOR_KERNEL("cumsum", "lines", DOES(CUMSUM_LINES)),
    VECTOR_KERNEL("reduce", "lines", .features = ALL_BUT_PRODUCT, .query = query_reduce,
                  .execute = execute_reduce),
    {0}};
