/* A model in f16 or bf16 is imported in f32. This gives its own type back to the nodes that have a
 * kernel for it, and to the weights of products, which a kernel may then keep at half the size. */
#include "../model/sketch.h"
#include "passes.h"

#include <string.h>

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

/* Rounding inputs for a kernel that has f32 too pays only in a layer. */
static bool is_better_in_own_type(struct graph *g, const struct node *node)
{
    if (!node->half || node->output_count > 1 || !is_f32(node->inputs[0]) ||
        !is_f32(node->outputs[0]) || node_is(node, "reorder", NULL))
        return false;
    uint64_t floats = 0;
    bool rounds = false;
    for (int i = 0; i < operand_count(node); i++) {
        floats |= (uint64_t)is_f32(operand(node, i)) << i;
        rounds |= i < node->input_count && is_f32(node->inputs[i]) && !half_of(g, node->inputs[i]);
    }
    const opd_kernel_info *kernel = sketch_of(g, node, floats, node->half, NULL).kernel;
    return kernel && kernel->dtypes & OPD_DTYPE_BIT(node->half) &&
           (is_layer(node) || !rounds || !(kernel->dtypes & OPD_DTYPE_BIT(OPD_F32)));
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
