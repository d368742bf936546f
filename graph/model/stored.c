/* Quantized values, and the floats that they stand for.
 *
 * The importers build a quantized model as it is written, in floats. But each float that comes from
 * dequantizing remembers its integers, and so does any view of it. The passes then read those
 * instead, and the floats that nothing needs are pruned. */
#include "ir.h"

#include <string.h>

opd_desc quantized(const opd_desc *desc, const struct quantization *quantization)
{
    opd_desc result = *desc;
    result.quant_count = quantization->count;
    result.quant_axis = quantization->axis;
    result.scales = quantization->scales;
    result.zero_points = quantization->zero_points;
    return result;
}

opd_desc desc_of(const struct value *value)
{
    return quantized(&value->desc, &value->quantization);
}

opd_desc stored_like(const opd_desc *shape, const struct value *model)
{
    opd_desc desc = quantized(shape, &model->quantization);
    desc.dtype = model->desc.dtype;
    return desc;
}

bool stored_alike(const struct value *a, const struct value *b)
{
    const opd_desc first = desc_of(a), second = desc_of(b);
    return first.dtype == second.dtype && opd_same_quantization(&first, &second);
}

bool is_bytes(const struct value *value, int axis)
{
    return value && opd_is_int8(value->desc.dtype) &&
           (value->quantization.count == 1 ||
            (value->quantization.count > 1 && value->quantization.axis == axis));
}

bool is_alias(const struct node *node)
{
    return node && node->kind == RESHAPE &&
           opd_same_shape(&node->inputs[0]->desc, &node->outputs[0]->desc);
}

struct value *with_quantization(struct graph *g, struct value *x, const struct quantization *q)
{
    if (is_alias(x->producer))
        x = x->producer->inputs[0];
    const opd_desc own = desc_of(x), result = quantized(&x->desc, q);
    if (opd_same_quantization(&own, &result))
        return x;
    struct node *node = node_new(g, RESHAPE, 1);
    node->inputs[0] = x;
    return node_emit(g, node, &result);
}

struct value *dequantized(struct graph *g, struct value *x)
{
    opd_desc result = x->desc;
    result.dtype = OPD_F32;
    struct value *reals = node_emit(g, node_of(g, "reorder", x), &result);
    reals->stored = x->desc.dtype == OPD_F32 ? NULL : x;
    return reals;
}

struct value *quantized_like(struct graph *g, struct value *x, const struct value *model)
{
    if (x->stored && stored_alike(x->stored, model))
        return x->stored;
    const opd_desc result = stored_like(&x->desc, model);
    return node_emit(g, node_of(g, "reorder", x), &result);
}

/* A window that lies wholly in the padding gives -infinity, which no integer stands for. */
static bool may_have_empty_window(const struct node *pool)
{
    const struct attr *paddings = node_attr(pool, "paddings");
    bool may = false;
    for (int i = 0; paddings && i < paddings->count; i++)
        may |= paddings->ints[i] >= (node_attr(pool, "dilations")->ints[i / 2] > 1
                                         ? 1
                                         : node_attr(pool, "kernel")->ints[i / 2]);
    return may;
}

bool only_picks(const struct node *node)
{
    if (node->kind != COMPUTE || node->foreign)
        return node->kind == REMAP || node->kind == RESHAPE || node->kind == CONCAT;
    if (strcmp(node->op, "resize") == 0)
        return !has_text(node, "sampling", "linear") && !has_text(node, "sampling", "cubic");
    return strncmp(node->op, "pool", 4) == 0 && has_text(node, "mode", "max") &&
           !may_have_empty_window(node);
}

/* Where the result of a view has the input's `axis`, whole and in order. -1 if nowhere. */
static int axis_in_view(const struct node *node, int axis)
{
    const opd_desc *from = &node->inputs[0]->desc, *to = &node->outputs[0]->desc;
    for (int i = 0; i < to->rank; i++) {
        const bool is_same =
            node->kind == RESHAPE
                ? opd_span(to, 0, i) == opd_span(from, 0, axis)
                : node->kind == REMAP && node->remap->axis[i] == axis && node->remap->step[i] == 1;
        if (is_same && to->dims[i] == from->dims[axis])
            return i;
    }
    return -1;
}

void carry_stored(struct graph *g, const struct node *node)
{
    const struct value *first =
        node->input_count && node->inputs[0] ? node->inputs[0]->stored : NULL;
    if (!first || !only_picks(node) || (node->kind == COMPUTE && !is_bytes(first, PER_TENSOR)))
        return;
    opd_desc result = stored_like(&node->outputs[0]->desc, first);
    if (result.quant_count > 1 && (result.quant_axis = axis_in_view(node, result.quant_axis)) < 0)
        return;
    struct node *copy = node_copy(g, node);
    for (struct value **input = copy->inputs; input < copy->inputs + copy->input_count; input++)
        if (*input && (!(*input = (*input)->stored) || !stored_alike(*input, first)))
            return;
    node->outputs[0]->stored = node_emit(g, copy, &result);
}
