/* softmax in int8. A task's lines become floats in its scratch, where the f32 kernel runs. */
#include "../reduce/lines.h"
#include "bytes.h"

static opd_status prepare(opd_setup *setup)
{
    enum { TASK_FLOATS = 4096 }; /* Half of L1. */
    struct line_job *job = setup->data = setup->host->plan_allocate(setup, sizeof *job);
    if (!job)
        return OPD_OUT_OF_MEMORY;
    *job = lines_in_memory(setup, setup->params);
    const int64_t block = ceil_div(TASK_FLOATS, job->length);
    job->block =
        job->inner > 1 ? min64(job->inner, round_up(block, LINE_FLOATS)) : min64(job->outer, block);
    setup->worker_scratch_bytes = (size_t)(job->block * job->length) * sizeof(float);
    return OPD_OK;
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct line_job *job = call->data;
    const opd_setup *setup = call->setup;
    const struct byte_kernels *kernels = ISA_PICK(byte_kernels, setup->backend->isa);
    const struct line_task t = line_task(job, task);
    const int64_t length = job->length, inner = job->inner, count = range_size(t.lines);
    /* Lines end to end are one run of bytes. Side by side, each place along them has a run. */
    const int64_t runs = inner > 1 ? length : 1, run = count * length / runs;
    const int64_t at = line_start(job, t.slice, t.lines.begin, length);
    float *reals = scratch;
    for (int64_t i = 0; i < runs; i++)
        kernels->dequantize(reals + i * run, (const uint8_t *)call->inputs[0] + at + i * inner, run,
                            byte_form_of(setup->inputs[0]));
    ISA_PICK(line_kernels, setup->backend->isa)
        ->run[SOFTMAX_LINES](
            &(struct lines){reals, reals, count, length, .stride = inner > 1 ? count : 1});
    for (int64_t i = 0; i < runs; i++)
        kernels->quantize((uint8_t *)call->outputs[0] + at + i * inner, reals + i * run, run,
                          byte_form_of(setup->outputs[0]));
}

static opd_status execute(const opd_call *call)
{
    call->host->parallel_for(call, line_tasks(call->data), run_task, call);
    return OPD_OK;
}

const opd_kernel byte_lines_list[] = {BYTE_KERNEL("softmax", "int8_lines",
                                                  .variant = OPD_VARIANT_INT8, .query = lines_query,
                                                  .prepare = prepare, .execute = execute),
                                      {0}};
