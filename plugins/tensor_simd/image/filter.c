/* resize by a cubic or an antialiasing filter: one pass for each axis that changes. Those that
 * shrink go first, so no tensor between two passes is larger than both the input and the output. */
#include "filter.h"

#include "../kernels.h"

enum { MOST_LINES = 32 }; /* That one task reads at once. Each takes a line of the cache. */

struct passes {
    int count;
    struct filter_pass at[OPD_MAX_RANK];
    size_t between; /* The bytes of the largest tensor between two. The scratch has two such. */
};

static opd_status query(opd_setup *setup)
{
    if (!(setup->features & (OPD_FEATURE_FUNCTION(OPD_CUBIC) | OPD_FEATURE_ANTIALIAS)))
        return setup->host->fail(OPD_DECLINED, "the sampling is neither cubic nor antialiased");
    if (!setup->inputs[0]->rank)
        return setup->host->fail(OPD_DECLINED, "a scalar has no axis to filter");
    setup->outputs[0]->layout = setup->inputs[0]->layout =
        is_channels_last(setup->inputs[0]) ? OPD_NHWC : OPD_ROW_MAJOR;
    return OPD_OK;
}

/* The axis that is number `place` in memory, from the outermost. */
static int axis_at(const opd_desc *desc, int place)
{
    if (desc->layout != OPD_NHWC || place == 0)
        return place;
    return place == desc->rank - 1 ? 1 : place + 1;
}

/* `sizes` are in memory's order, and are those after the pass on return. */
static void add_pass(struct passes *passes, const opd_setup *setup, int64_t *sizes, int place)
{
    const opd_desc *output = setup->outputs[0];
    const opd_dtype working = output->dtype == OPD_F64 ? OPD_F64 : OPD_F32;
    const int axis = axis_at(output, place);
    struct filter_pass pass = {setup->params,
                               axis,
                               1,
                               sizes[place],
                               output->dims[axis],
                               1,
                               .from = passes->count ? working : output->dtype,
                               .to = working};
    for (int i = 0; i < output->rank; i++)
        *(i < place ? &pass.outer : &pass.inner) *= i == place ? 1 : sizes[i];
    const size_t bytes = (size_t)round_up(pass.outer * pass.in_size * pass.inner, LINE_FLOATS) *
                         opd_element_bytes(working);
    if (passes->count && bytes > passes->between)
        passes->between = bytes;
    sizes[place] = pass.out_size;
    passes->at[passes->count++] = pass;
}

static bool changes(const opd_setup *setup, int axis)
{
    const opd_resize_params *p = setup->params;
    return setup->inputs[0]->dims[axis] != setup->outputs[0]->dims[axis] ||
           p->numerator[axis] != p->denominator[axis] || p->offset[axis] + p->shift[axis] != 0;
}

/* A pass along the innermost axis has no vectors, so it comes when the tensor is smallest. */
static opd_status prepare(opd_setup *setup)
{
    const opd_desc *input = setup->inputs[0], *output = setup->outputs[0];
    struct passes *passes = setup->data = setup->host->plan_allocate(setup, sizeof *passes);
    if (!passes)
        return OPD_OUT_OF_MEMORY;
    int64_t sizes[OPD_MAX_RANK] = {0};
    for (int place = 0; place < input->rank; place++)
        sizes[place] = input->dims[axis_at(output, place)];
    for (int step = 0; step < 2 * input->rank; step++) {
        const bool shrinking = step < input->rank;
        const int place = shrinking ? step : 2 * input->rank - 1 - step,
                  axis = axis_at(output, place);
        if (changes(setup, axis) && shrinking == (output->dims[axis] < input->dims[axis]))
            add_pass(passes, setup, sizes, place);
    }
    if (!passes->count) /* Along an axis that stays, the filter copies. */
        add_pass(passes, setup, sizes, 0);
    passes->at[passes->count - 1].to = output->dtype;
    setup->scratch_bytes = passes->between * (size_t)min64(passes->count - 1, 2);
    return OPD_OK;
}

struct job {
    const struct filter_kernels *kernels;
    struct filter_pass pass;
    int64_t lines, outputs, width; /* Of a task. */
};

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct job *job = arg;
    struct filter_part part;
    part.outputs = take_block(&task, job->pass.out_size, job->outputs);
    part.inner = take_block(&task, job->pass.inner, job->width);
    part.outer = take_block(&task, job->pass.outer, job->lines);
    job->kernels->run(&job->pass, &part);
}

static opd_status execute(const opd_call *call)
{
    const struct passes *passes = call->data;
    struct job job = {.kernels = ISA_PICK(filter_kernels, call->setup->backend->isa)};
    for (int i = 0; i < passes->count; i++) {
        const void *in = i ? job.pass.out : call->inputs[0];
        job.pass = passes->at[i];
        job.pass.in = in;
        job.pass.out = i == passes->count - 1
                           ? call->outputs[0]
                           : (char *)call->scratch + (size_t)(i % 2) * passes->between;
        job.width = min64(job.pass.inner, FILTER_SUMS);
        job.lines = min64(min64(job.pass.outer, MOST_LINES), FILTER_SUMS / job.width);
        job.outputs = ceil_div(TASK_ELEMENTS, job.lines * job.width *
                                                  ceil_div(job.pass.in_size, job.pass.out_size));
        call->host->parallel_for(call,
                                 ceil_div(job.pass.outer, job.lines) *
                                     ceil_div(job.pass.out_size, job.outputs) *
                                     ceil_div(job.pass.inner, job.width),
                                 run_task, &job);
    }
    return OPD_OK;
}

const opd_kernel filter_list[] = {
    VECTOR_KERNEL("resize", "filter", .dtypes = REALS | BYTE_DTYPES,
                  .features = OPD_FEATURE_FUNCTION(OPD_LINEAR) | OPD_FEATURE_FUNCTION(OPD_CUBIC) |
                              OPD_FEATURE_ANTIALIAS,
                  .query = query, .prepare = prepare, .execute = execute),
    {0}};
