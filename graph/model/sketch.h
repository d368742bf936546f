/* Which kernel a node would get, for choices that affect only speed and rounding. Unlike trial.h it
 * adds no guard: open sizes are taken at typical values, whatever the present inputs have. */
#pragma once

#include "ir.h"

struct sketch {
    const opd_kernel_info *kernel; /* NULL if none takes the node, or only a reluctant one. */
    bool converts; /* At each run, some tensor would go to or from another type or layout. */
    double cost;   /* In nanoseconds, with conversions. 0 if the kernel does not say. */
    uint64_t channels_last; /* A bit for each operand that is laid out so. */
    bool is_private;        /* Some operand is on a device, or in a backend's own layout. */
};

/* With a bit in `retyped` for each input, and then each output, that is to be taken as `dtype`.
 * Unless `kernel` is NULL, only that one is asked. */
struct sketch sketch_of(struct graph *g, const struct node *node, uint64_t retyped, opd_dtype dtype,
                        const opd_kernel_info *kernel);
/* With its images in `layout`, or for OPD_ANY in those that the kernel likes best. */
struct sketch sketch_in(struct graph *g, const struct node *node, opd_layout layout);

/* An open size counts as 64, or as 1 if it is a batch of images. */
double typical_elements(const struct shape *shape);
/* Whether it is no constant, and lies differently with its channels last. False for NULL. */
bool is_image(const struct value *value);

static inline int operand_count(const struct node *node)
{
    return node->input_count + node->output_count;
}

static inline struct value *operand(const struct node *node, int index)
{
    const int inputs = node->input_count;
    return index < inputs ? node->inputs[index] : node->outputs[index - inputs];
}
