/* softmax in int8. A task's lines become floats in its scratch, where the f32 kernel runs. */
#include "../kernels.h"
#include "../reduce/lines.h"
#include "bytes.h"

/* A task's lines are `runs` of neighbouring bytes: one, or one for each place along the lines. */
struct byte_lines {
    struct line_job job;
    int64_t lines, block, runs;
};

static opd_status query(opd_setup *setup)
{
    lines_settle_layouts(setup, setup->params);
    return OPD_OK;
}

static opd_status prepare(opd_setup *setup)
{
    enum { TASK_FLOATS = 4096 }; /* Half of L1. */
    struct byte_lines *b = setup->data = setup->host->plan_allocate(setup, sizeof *b);
    if (!b)
        return OPD_OUT_OF_MEMORY;
    b->job = lines_in_memory(setup, setup->params);
    const bool across = b->job.inner > 1;
    b->lines = across ? b->job.inner : b->job.outer;
    b->block =
        min64(b->lines, round_up(ceil_div(TASK_FLOATS, b->job.length), across ? LINE_FLOATS : 1));
    b->runs = across ? b->job.length : 1;
    setup->worker_scratch_bytes = (size_t)(b->block * b->job.length) * sizeof(float);
    return OPD_OK;
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct byte_lines *b = call->data;
    const opd_setup *setup = call->setup;
    const struct byte_kernels *kernels = ISA_PICK(byte_kernels, setup->backend->isa);
    const int64_t length = b->job.length, inner = b->job.inner;
    const int64_t first = take_digit(&task, ceil_div(b->lines, b->block)) * b->block;
    const int64_t count = min64(b->block, b->lines - first), run = count * length / b->runs;
    const int64_t at = inner > 1 ? task * length * inner + first : first * length;
    float *reals = scratch;
    for (int64_t i = 0; i < b->runs; i++)
        kernels->dequantize(reals + i * run, (const uint8_t *)call->inputs[0] + at + i * inner, run,
                            byte_form_of(setup->inputs[0]));
    ISA_PICK(line_kernels, setup->backend->isa)
        ->softmax(&(struct lines){reals, reals, count, length, .stride = inner > 1 ? count : 1});
    for (int64_t i = 0; i < b->runs; i++)
        kernels->quantize((uint8_t *)call->outputs[0] + at + i * inner, reals + i * run, run,
                          byte_form_of(setup->outputs[0]));
}

static opd_status execute(const opd_call *call)
{
    const struct byte_lines *b = call->data;
    call->host->parallel_for(
        call, (b->job.inner > 1 ? b->job.outer : 1) * ceil_div(b->lines, b->block), run_task, call);
    return OPD_OK;
}

const opd_kernel int8_softmax_kernel = {
    BYTE_KERNEL,    .op = "softmax",    .name = "int8_lines", .variant = OPD_VARIANT_INT8,
    .query = query, .prepare = prepare, .execute = execute};
