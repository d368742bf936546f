/* A validated operator with logical shapes: what selection works on. */
#ifndef CORE_PLAN_PROBLEM_H
#define CORE_PLAN_PROBLEM_H

#include "../../core/registry.h"

/* Where an execution finds a tensor's memory. */
struct operand {
    enum source {
        ABSENT,
        UNPLACED,     /* An intermediate result, until the step that writes it is added. */
        CALLER_INPUT, /* `index` is the slot. */
        CALLER_OUTPUT,
        CONSTANT, /* At `memory`. */
        SCRATCH,  /* `index` is the offset. */
        DEVICE    /* `index` is into the plan's device temporaries. */
    } source;
    size_t index;
    void *memory;
};

struct tensor {
    opd_desc desc;
    struct operand at;
    opd_weights *weights; /* If it is constant. */
};

struct problem {
    const struct op_type *type;
    void *params;
    uint64_t features;
    double flops;
    opd_kernel_type key;
    const opd_value *const *attrs; /* NULL if the core posed it. */
    /* NULL, unless this is one of several problems that the caller's was lowered to, as a gradient
     * is to its passes. Then it is the caller's operator, whose priority order is used for this
     * one. */
    const struct op_type *part_of;
    int input_count, output_count;
    struct tensor *tensors; /* Inputs, then outputs. */
};

static inline bool is_present(const struct tensor *tensor)
{
    return tensor->at.source != ABSENT;
}

static inline int tensor_count(const struct problem *problem)
{
    return problem->input_count + problem->output_count;
}

/* A tensor's position as slot_find numbers it. */
static inline int tensor_slot(const struct problem *problem, int index)
{
    const int inputs = problem->input_count;
    return index < inputs ? index : problem->type->input_capacity + index - inputs;
}

/* A problem that the core poses itself, for a step. `tensors` has `inputs` of them, and then one
 * for each of the operator's outputs. */
struct problem problem_for_step(const struct registry *registry, const char *op, void *params,
                                struct tensor *tensors, int inputs);

/* Makes that a part of `whole`: it is selected by the same order, and is in the plan's explanation.
 */
void problem_make_part(const struct registry *registry, struct problem *problem,
                       const struct problem *whole);

#endif
