#include "nest.h"

#include <stdlib.h>

/* The axis with the smallest stride among those not yet `taken`, or -1. */
static int next_axis(const opd_desc *output, unsigned taken)
{
    int best = -1;
    for (int axis = 0; axis < output->rank; axis++)
        if (!(taken >> axis & 1) && output->dims[axis] > 1 &&
            (best < 0 || llabs(output->strides[axis]) < llabs(output->strides[best])))
            best = axis;
    return best;
}

static bool continues(const struct nest *nest, const struct loop *inner, const struct loop *outer)
{
    for (int t = 0; t < nest->tensors; t++)
        if (outer->strides[t] != inner->strides[t] * inner->count)
            return false;
    return true;
}

/* Along an axis of the output. */
static int64_t stride_of(const opd_desc *desc, const opd_desc *output, int axis)
{
    if (!desc)
        return 0;
    axis -= output->rank - desc->rank;
    return axis >= 0 && desc->dims[axis] > 1 ? desc->strides[axis] : 0;
}

/* Finding a patch takes divisions, which a few elements do not pay for. */
static void widen_patches(struct nest *nest)
{
    enum { LEAST_ELEMENTS = 32 };
    struct loop *loops = nest->loops;
    for (int i = 2; i < nest->depth && loops[0].count * loops[1].count < LEAST_ELEMENTS; i++)
        if (loops[i].count > loops[1].count) {
            const struct loop shorter = loops[1];
            loops[1] = loops[i];
            loops[i] = shorter;
        }
}

static int64_t even_block(int64_t count, int64_t longest)
{
    const int64_t block = ceil_div(count, ceil_div(count, longest));
    return min64(count, block < LINE_FLOATS ? block : round_up(block, LINE_FLOATS));
}

/* Cuts loops 0 and 1 into blocks of about `area` iterations, at most `longest` along loop 0. */
static void nest_block(struct nest *nest, int64_t longest, int64_t area)
{
    struct loop *loops = nest->loops;
    loops[0].block = even_block(loops[0].count, longest);
    loops[1].block = even_block(loops[1].count, ceil_div(area, loops[0].block));
}

void nest_over(struct nest *nest, const opd_desc *const *inputs, int input_count,
               const opd_desc *output)
{
    *nest = (struct nest){.tensors = input_count + 1};
    unsigned taken = 0;
    for (int axis = 0; (axis = next_axis(output, taken)) >= 0; taken |= 1U << axis) {
        struct loop loop = {.count = output->dims[axis], .block = 1};
        for (int t = 0; t < nest->tensors; t++)
            loop.strides[t] = stride_of(t < input_count ? inputs[t] : output, output, axis);
        if (nest->depth && continues(nest, &nest->loops[nest->depth - 1], &loop))
            nest->loops[nest->depth - 1].count *= loop.count;
        else
            nest->loops[nest->depth++] = loop;
    }
    while (nest->depth < 2)
        nest->loops[nest->depth++] = (struct loop){.count = 1, .block = 1};
    widen_patches(nest);
    nest_block(nest, TASK_ELEMENTS, TASK_ELEMENTS);
}

void nest_build(struct nest *nest, const opd_setup *setup)
{
    nest_over(nest, (const opd_desc *const *)setup->inputs, setup->input_count, setup->outputs[0]);
}

/* A block is narrow enough that the lines it has begun to read stay in the first-level cache. */
bool nest_block_across(struct nest *nest, int tensor)
{
    enum { COLUMNS = 64, LEAST_ELEMENTS = 4096 };
    for (int i = 1; i < nest->depth; i++)
        if (nest->loops[i].strides[tensor] == 1) {
            const struct loop displaced = nest->loops[1];
            nest->loops[1] = nest->loops[i];
            nest->loops[i] = displaced;
            nest->loops[i].block = 1;
            nest_block(nest, max64(COLUMNS, LEAST_ELEMENTS / nest->loops[1].count), TASK_ELEMENTS);
            return true;
        }
    return false;
}

int64_t nest_tasks(const struct nest *nest)
{
    int64_t tasks = 1;
    for (int i = 0; i < nest->depth; i++)
        tasks *= ceil_div(nest->loops[i].count, nest->loops[i].block);
    return tasks;
}

void nest_patch(const struct nest *nest, int64_t task, struct patch *patch)
{
    for (int t = 0; t < nest->tensors; t++)
        patch->offsets[t] = 0;
    for (int i = 0; i < nest->depth; i++) {
        const struct loop *loop = &nest->loops[i];
        const int64_t begin = take_digit(&task, ceil_div(loop->count, loop->block)) * loop->block;
        for (int t = 0; t < nest->tensors; t++)
            patch->offsets[t] += begin * loop->strides[t];
        if (i < 2)
            *(i == 0 ? &patch->columns : &patch->rows) = min64(loop->block, loop->count - begin);
    }
}

/* The axis along which the output's elements will be neighbours, or -1. */
static int inner_axis(const opd_desc *output)
{
    if (output->layout == OPD_NHWC && output->rank > 2 && output->dims[1] > 1)
        return 1;
    int axis = output->rank - 1;
    while (axis >= 0 && (output->dims[axis] == 1 ||
                         (output->layout == OPD_STRIDED && output->strides[axis] != 1)))
        axis--;
    return axis;
}

static bool suits_rows(const opd_desc *input, const opd_desc *output, bool broadcasts)
{
    const int inner = inner_axis(output);
    if (!input || inner < 0)
        return true;
    return stride_of(input, output, inner) == 1 ||
           (broadcasts && stride_of(input, output, inner) == 0);
}

/* That of most of the inputs of the output's size, so that the fewest are converted. The first
 * breaks a tie. */
static opd_layout commonest_layout(const opd_setup *setup)
{
    int votes = 0, weight = 3;
    for (int i = 0; i < setup->input_count; i++) {
        const opd_desc *input = setup->inputs[i];
        if (input && opd_element_count(input) == opd_element_count(setup->outputs[0])) {
            votes += is_channels_last(input) ? weight : -weight;
            weight = 2;
        }
    }
    return votes > 0 ? OPD_NHWC : votes < 0 ? OPD_ROW_MAJOR : setup->outputs[0]->layout;
}

/* An output that is a view with rows stays. Any other follows the inputs. */
void nest_settle_layouts(opd_setup *setup, bool broadcasts)
{
    opd_desc *output = setup->outputs[0], *const *inputs = setup->inputs;
    const bool stays = output->layout == OPD_STRIDED && inner_axis(output) >= 0;
    if (output->layout == OPD_STRIDED && !stays)
        output->layout = OPD_ROW_MAJOR;
    if (!stays)
        output->layout = commonest_layout(setup);

    /* Converting an input helps only if one of the compact layouts has the output's rows. */
    for (int i = 0; i < setup->input_count; i++)
        if (!suits_rows(inputs[i], output, broadcasts) &&
            (inputs[i]->rank != output->rank || inner_axis(output) != 1 || output->rank < 3))
            output->layout = OPD_ROW_MAJOR;
    for (int i = 0; i < setup->input_count; i++)
        if (!suits_rows(inputs[i], output, broadcasts))
            inputs[i]->layout = output->layout == OPD_ROW_MAJOR ? OPD_ROW_MAJOR : OPD_NHWC;
}

opd_status nest_query(opd_setup *setup)
{
    nest_settle_layouts(setup, true);
    return OPD_OK;
}

opd_status nest_prepare(opd_setup *setup)
{
    struct nest *nest = setup->data = setup->host->plan_allocate(setup, sizeof *nest);
    if (!nest)
        return OPD_OUT_OF_MEMORY;
    nest_build(nest, setup);
    setup->tasks = nest_tasks(nest);
    setup->rows->step = 1;
    return OPD_OK;
}

static void run_patch(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    struct patch patch;
    nest_patch(call->data, task, &patch);
    ((const struct patch_work *)call->setup->kernel->user)->run(call, &patch);
}

opd_status nest_execute(const opd_call *call)
{
    call->host->parallel_for(call, nest_tasks(call->data), run_patch, call);
    return OPD_OK;
}

char *nest_row(const opd_call *call, const struct patch *patch, int index, int64_t row)
{
    const struct nest *nest = call->data;
    const bool is_input = index < call->setup->input_count;
    const opd_desc *desc = is_input ? call->setup->inputs[index] : call->setup->outputs[0];
    char *memory = is_input ? (char *)call->inputs[index] : call->outputs[0];
    const int64_t offset = patch->offsets[index] + row * nest->loops[1].strides[index];
    return memory ? memory + offset * opd_element_bytes(desc->dtype) : NULL;
}
