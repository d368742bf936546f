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
    opd_desc desc = pinned_desc(&value->shape);
    if (is_constant(value)) {
        opd_desc source = desc;
        const struct remap whole = remap_identity();
        memcpy(source.strides, value->strides, sizeof source.strides);
        view_remap(&desc, &source, &whole, (const int64_t[OPD_MAX_RANK]){0});
    }
    return quantized(&desc, &value->quantization);
}

static bool are_alike(const struct quantization *a, const struct quantization *b)
{
    const opd_desc first = quantized(&(opd_desc){0}, a), second = quantized(&(opd_desc){0}, b);
    return opd_same_quantization(&first, &second);
}

bool stored_alike(const struct value *a, const struct value *b)
{
    return a->shape.dtype == b->shape.dtype && are_alike(&a->quantization, &b->quantization);
}

bool is_bytes(const struct value *value, int axis)
{
    return value && opd_is_int8(value->shape.dtype) &&
           (value->quantization.count == 1 ||
            (value->quantization.count > 1 && value->quantization.axis == axis));
}

bool is_alias(const struct node *node)
{
    return node && node->kind == RESHAPE &&
           is_surely_shape(&node->inputs[0]->shape, &node->outputs[0]->shape);
}

struct value *with_quantization(struct graph *g, struct value *x, const struct quantization *q)
{
    if (is_alias(x->producer))
        x = x->producer->inputs[0];
    if (are_alike(&x->quantization, q))
        return x;
    struct node *node = node_new(g, RESHAPE, 1);
    node->inputs[0] = x;
    return node_emit_like(g, node, &x->shape, &(struct value){x->shape, .quantization = *q});
}

struct value *dequantized(struct graph *g, struct value *x)
{
    struct shape result = x->shape;
    result.dtype = OPD_F32;
    struct value *reals = node_emit(g, node_of(g, "reorder", x), &result);
    reals->stored = x->shape.dtype == OPD_F32 ? NULL : x;
    return reals;
}

struct value *quantized_like(struct graph *g, struct value *x, const struct value *model)
{
    if (x->stored && stored_alike(x->stored, model))
        return x->stored;
    return node_emit_like(g, node_of(g, "reorder", x), &x->shape, model);
}

/* A window that lies wholly in the padding gives -infinity, which no integer stands for. */
static bool may_have_empty_window(const struct node *pool)
{
    const struct attr *paddings = node_attr(pool, "paddings");
    bool may = false;
    for (int i = 0; paddings && i < paddings->count; i++)
        may = may || !is_less(attr_size(paddings, i), node_attr(pool, "dilations")->ints[i / 2] > 1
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
    const struct shape *from = &node->inputs[0]->shape, *to = &node->outputs[0]->shape;
    for (int i = 0; i < to->rank; i++) {
        const bool is_same =
            node->kind == RESHAPE
                ? is_surely(span(to, 0, i), span(from, 0, axis))
                : node->kind == REMAP && node->remap->axis[i] == axis && node->remap->step[i] == 1;
        if (is_same && is_surely(to->dims[i], from->dims[axis]))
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
    struct value model = {first->shape, .quantization = first->quantization};
    struct quantization *q = &model.quantization;
    if (q->count > 1 && (q->axis = axis_in_view(node, q->axis)) < 0)
        return;
    struct node *copy = node_copy(g, node);
    for (struct value **input = copy->inputs; input < copy->inputs + copy->input_count; input++)
        if (*input && (!(*input = (*input)->stored) || !stored_alike(*input, first)))
            return;
    node->outputs[0]->stored = node_emit_like(g, copy, &node->outputs[0]->shape, &model);
}
