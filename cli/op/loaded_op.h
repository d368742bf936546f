/* An operator as the command line describes it, with memory for its tensors. */
#pragma once

#include "../args.h"
#include "../tensors/tensor.h"

#include <stdio.h>

struct loaded_tensor {
    const char *slot; /* NULL if the slot is empty. */
    const char *path; /* The file that it comes from or goes to, or NULL. */
    uint32_t flags;
    struct tensor tensor;
    FILE *file; /* While an output is written. */
};

static inline bool is_constant(const struct loaded_tensor *input)
{
    return input->flags & (OPD_SLOT_WEIGHTS | OPD_SLOT_CONSTANT);
}

struct loaded_op {
    opd_op *op;
    opd_plan *plan;
    struct pairs attrs; /* Those that the op has been given. */
    bool filter_became_hwio, accumulates;
    struct loaded_tensor inputs[OPD_MAX_SLOTS], outputs[OPD_MAX_SLOTS]; /* By slot. */
    const void *input_memory[OPD_MAX_SLOTS];
    void *output_memory[OPD_MAX_SLOTS];
};

enum needs {
    NEEDS_FILES,  /* Every input is real. */
    NEEDS_VALUES, /* A shape gets random values. */
    NEEDS_PLAN    /* Nothing will run. */
};

/* Reads the inputs and makes the plan, or dies. */
struct loaded_op *loaded_op_create(opd_context *context, const struct args *args, enum needs needs);
void loaded_op_destroy(struct loaded_op *loaded);

/* From a .npy file, whose name goes in `*path`, or from SHAPE[:TYPE][:VALUES], where `dtype` is the
 * default. A shape with no values gets no data. */
struct tensor tensor_load(const char *source, opd_dtype dtype, const char **path);
/* Gives such a shape seeded values: floats in [-1, 1], and integers across a byte's range. */
void tensor_randomize(struct tensor *tensor);

/* Exits as for wrong usage if there is none of that name. */
const opd_op_info *find_op(opd_context *context, const char *name);

/* ---- quantization.c: the attributes SLOT_scale and SLOT_zero_point go into descriptors ---- */

/* The length of the SLOT in such a name, or 0 if it is not one. */
size_t quantization_slot_length(const char *attr);
/* Gives `desc` the slot's values, if it has any. A list goes along the axis of its channels. */
void quantization_read(opd_desc *desc, const char *slot, uint32_t flags, const struct pairs *attrs);
void quantization_free(opd_desc *desc);
