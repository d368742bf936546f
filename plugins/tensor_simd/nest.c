#include "nest.h"

#include <stdlib.h>

/* Long enough to be worth waking a thread for, and short enough to share out evenly. */
enum { TASK_ELEMENTS = 16384 };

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

void nest_build(struct nest *nest, const opd_setup *setup)
{
    const opd_desc *output = setup->outputs[0];
    *nest = (struct nest){.tensors = setup->input_count + 1};
    unsigned taken = 0;
    for (int axis = 0; (axis = next_axis(output, taken)) >= 0; taken |= 1U << axis) {
        struct loop loop = {.count = output->dims[axis], .block = 1};
        for (int t = 0; t < nest->tensors; t++)
            loop.strides[t] = (t < setup->input_count ? setup->inputs[t] : output)->strides[axis];
        if (nest->depth && continues(nest, &nest->loops[nest->depth - 1], &loop))
            nest->loops[nest->depth - 1].count *= loop.count;
        else
            nest->loops[nest->depth++] = loop;
    }
    while (nest->depth < 2)
        nest->loops[nest->depth++] = (struct loop){.count = 1, .block = 1};
    nest_block(nest, TASK_ELEMENTS, TASK_ELEMENTS);
}

static int64_t even_block(int64_t count, int64_t longest)
{
    const int64_t block = ceil_div(count, ceil_div(count, longest));
    return min64(count, block < LINE_FLOATS ? block : round_up(block, LINE_FLOATS));
}

void nest_block(struct nest *nest, int64_t longest, int64_t area)
{
    struct loop *loops = nest->loops;
    loops[0].block = even_block(loops[0].count, longest);
    loops[1].block = even_block(loops[1].count, ceil_div(area, loops[0].block));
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
