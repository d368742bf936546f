/* Says where a quantized network goes back to floats, and why. */
#include "passes.h"

/* The node that turned integers into `value`, or into what it is a view of. Otherwise NULL. */
static struct node *exit_before(const struct value *value)
{
    struct node *node = value->producer;
    while (node && (node->kind == REMAP || node->kind == RESHAPE))
        node = node->inputs[0]->producer;
    const bool leaves = node && (node_is(node, "reorder", NULL) || is_layer(node)) &&
                        value->shape.dtype == OPD_F32 && node->inputs[0]->quantization.count;
    return leaves ? node : NULL;
}

static bool has_float_operand(const struct node *node)
{
    bool any = false;
    for (int i = 0; i < node->input_count && (i < 2 || node->kind == CONCAT); i++)
        any |= node->inputs[i] && !node->inputs[i]->stored && !exit_before(node->inputs[i]);
    return any;
}

static const char *why_floats(const struct node *reader, const struct value *value)
{
    static const char *const forms[] = {"conv2d", "conv3d",  "matmul",    "binary",
                                        "sum",    "pool2d",  "pool3d",    "resize",
                                        "unary",  "softmax", "activation"};
    bool has_form = reader->kind == CONCAT;
    for (size_t i = 0; i < COUNT(forms); i++)
        has_form |= node_is(reader, forms[i], NULL);
    if (node_is(reader, "dynamic_quantize", NULL))
        return "takes its scale from the floats";
    if (node_is(reader, "reorder", NULL))
        return "converts them";
    if (!has_form)
        return "has no int8 form";
    if (!value->stored)
        return "reads floats that the model does not quantize";
    if (has_float_operand(reader))
        return "has an operand that is not quantized";
    if (is_layer(reader))
        return "has scales along another axis than the filter's outputs, or over 33,025 terms in a "
               "sum";
    return "is not quantized straight after, or not in a form that has an int8 kernel";
}

void remark_on_floats(struct graph *g)
{
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *reader = node_at(g, i);
        for (int j = 0; j < reader->input_count && reader->kind != REMAP && reader->kind != RESHAPE;
             j++) {
            struct node *exit = reader->inputs[j] ? exit_before(reader->inputs[j]) : NULL;
            if (!exit || exit->remark)
                continue;
            exit->remark = reader->kind == OUTPUT
                               ? "leaves int8: an output is f32"
                               : scope_print(g->scope, "leaves int8: %.200s %s", reader->sources,
                                             why_floats(reader, reader->inputs[j]));
        }
    }
}
