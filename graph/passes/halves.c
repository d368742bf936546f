/* A model in f16 or bf16 is imported in f32. This gives its own type back to the nodes that have a
 * kernel for it, and to the weights of products, which a kernel may then keep at half the size. */
#include "../model/trial.h"
#include "passes.h"

#include <string.h>

static struct value **copy_values(struct graph *g, struct value *const *values, int count)
{
    struct value **copies = NEW(g->scope, struct value *, count);
    for (int i = 0; i < count; i++)
        copies[i] = values[i] ? KEEP(g->scope, *values[i]) : NULL;
    return copies;
}

struct node *stand_in_for(struct graph *g, const struct node *node)
{
    struct node *copy = KEEP(g->scope, *node);
    copy->inputs = copy_values(g, node->inputs, node->input_count);
    copy->outputs = copy_values(g, node->outputs, node->output_count);
    return copy;
}

static bool is_f32(const struct value *value)
{
    return value && value->shape.dtype == OPD_F32;
}

/* The very same numbers in 16 bits, or NULL. Any view of widened weights has them. */
static struct value *half_of(struct graph *g, const struct value *value)
{
    if (!is_constant(value) || !value->blob->half)
        return value->half;
    struct value half = {value->shape, .blob = value->blob->half,
                         value->blob->half_offset + value->offset / 2,
                         .per_shape = value->per_shape};
    half.shape.dtype = value->blob->half_dtype;
    memcpy(half.strides, value->strides, sizeof half.strides);
    return KEEP(g->scope, half);
}

/* It spares most nodes the asking. `reference` takes every type, but is always reluctant. */
static bool may_have_kernel(const struct graph *g, const struct node *node)
{
    for (const opd_op_info *const *op = opd_context_describe(g->scope->context)->ops; *op; op++) {
        if (!strstr((*op)->name, node->op)) /* A conv2d may run as depthwise_conv2d. */
            continue;
        for (const opd_kernel_info *const *kernel = (*op)->kernels; *kernel; kernel++)
            if ((*kernel)->dtypes & OPD_DTYPE_BIT(node->half) &&
                strcmp((*kernel)->backend, "reference") != 0)
                return true;
    }
    return false;
}

/* Rounding inputs for a kernel that has f32 too pays only in a layer. */
static bool is_better_in_own_type(struct graph *g, const struct node *node)
{
    if (!node->half || node->output_count > 1 || !is_f32(node->inputs[0]) ||
        !is_f32(node->outputs[0]) || node_is(node, "reorder", NULL) || !may_have_kernel(g, node))
        return false;
    const struct node *own = stand_in_for(g, node);
    bool rounds = false;
    for (int i = 0; i < node->input_count; i++)
        if (is_f32(node->inputs[i])) {
            rounds |= !half_of(g, node->inputs[i]);
            own->inputs[i]->shape.dtype = node->half;
        }
    own->outputs[0]->shape.dtype = node->half;
    const enum support support = support_for(g, own);
    return support == IN_OWN_TYPE || (support == IN_EITHER_TYPE && (is_layer(node) || !rounds));
}

/* The node itself becomes the cast back to f32, which goes if no reader is left for it. */
static void run_in_own_type(struct graph *g, struct node *node)
{
    struct node *own = node_copy(g, node);
    for (int i = 0; i < node->input_count; i++) {
        struct value *half = is_f32(node->inputs[i]) ? half_of(g, node->inputs[i]) : NULL;
        if (is_f32(node->inputs[i]))
            own->inputs[i] = converted(g, half ? half : node->inputs[i], node->half);
        node->inputs[i] = NULL;
    }
    struct shape result = node->outputs[0]->shape;
    result.dtype = node->half;
    node->inputs[0] = node->outputs[0]->half = node_emit(g, own, &result);
    node->op = "reorder";
    node->attrs = NULL;
}

void use_own_types(struct graph *g, struct node *node)
{
    struct value **weights = &node->inputs[OPD_MATMUL_B], *first = node->inputs[0];
    if (is_better_in_own_type(g, node))
        run_in_own_type(g, node);
    else if (node_is(node, "matmul", NULL) && is_constant(*weights) && (*weights)->blob->half)
        *weights = half_of(g, *weights);
    else if (node_is(node, "reorder", NULL) && first->half &&
             first->half->shape.dtype == node->outputs[0]->shape.dtype)
        node->inputs[0] = first->half;
}
