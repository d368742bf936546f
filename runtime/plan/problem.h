/* A validated operator with logical shapes: what selection works on. */
#pragma once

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

/* A schema's hooks know it as an opd_tensor. */
struct tensor {
    opd_desc desc; /* First, for opd_tensor_desc. */
    struct operand at;
    opd_weights *weights; /* NULL unless it is constant. */
    const char *packing;  /* The key of the weights' conversion that `at` is, or NULL. */
    bool is_copy;         /* A schema has asked for it as a conversion, so it is only to be read. */
};

/* What a caller has said of one slot. */
struct binding {
    opd_desc desc; /* Its size is 0 if the slot is empty. */
    opd_weights *weights;
};

struct problem {
    const struct op_type *type;
    const void *params;
    uint64_t features;
    double flops;
    opd_kernel_type key;
    const opd_value *const *attrs;
    const void *const *constants; /* As in opd_problem. */
    /* NULL, unless this is one of several problems that the caller's was lowered to, as a gradient
     * is to its passes. Then it is the caller's operator, whose priority order is used for this
     * one. */
    const struct op_type *part_of;
    int input_count, output_count;
    struct tensor *tensors; /* Inputs, then outputs. */
    /* One for each of those, if the caller posed the problem. A reshaped plan has them only while
     * it is made. */
    const struct binding *given;

    /* A bit for each tensor that an f32 kernel may take for f32, if it is in bf16 or f16. */
    uint64_t stored;
    bool is_mixed;          /* Its floats differ in type, so only f32 kernels can run it. */
    const void *f32_params; /* What the schema infers if those tensors are f32. */
};

static inline bool is_short_float(opd_dtype dtype)
{
    return dtype == OPD_BF16 || dtype == OPD_F16;
}

static inline bool is_computed_in_f32(opd_dtype dtype)
{
    return dtype == OPD_F32 || is_short_float(dtype);
}

static inline bool is_stored(const struct problem *problem, int index)
{
    return problem->stored >> index & 1 && is_short_float(problem->tensors[index].desc.dtype);
}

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

static inline struct label tensor_label(const struct problem *problem, int index)
{
    return slot_label(problem->type, tensor_slot(problem, index));
}

/* Whether it has more than one of f32, bf16 and f16. */
bool problem_mixes_floats(const struct problem *problem);
/* Whether its key is bf16 or f16, and f32 kernels may run it too. */
bool problem_may_widen(const struct problem *problem);
/* Makes such a problem what an f32 kernel is asked about. */
void problem_widen(struct problem *problem);

/* Whether any output has an element. */
bool problem_has_work(const struct problem *problem);

/* The operator that its kernel type names, as its schema means that. NULL comes with a message. */
const struct op_type *problem_selected_as(const struct registry *registry,
                                          const struct problem *problem);

/* With its attributes at their presets. `tensors` has `inputs` of them, and then one for each of
 * the operator's outputs. */
struct problem problem_new(const struct op_type *type, struct tensor *tensors, int inputs);
