/* The sizes that a model leaves open, though its weights allow only one. Some exporters open every
 * axis of an input, even its channels. */
#include "../model/program.h"
#include "importer.h"

#include <string.h>

static bool is_one_of(const struct source_node *node, const char *types)
{
    const char *found = strstr(types, node->type);
    return found && found > types && found[-1] == ' ' && found[strlen(node->type)] == ' ';
}

static int64_t int_or(const struct source_node *node, const char *name, int64_t otherwise)
{
    return find_attr(node, name) ? int_in(find_attr(node, name)) : otherwise;
}

/* For a node whose first input has that rank. */
static int64_t size_in_weights(const struct source_node *node, int axis, int rank)
{
    const struct value *weights =
        node->input_count > 1 && node->inputs[1] ? node->inputs[1]->value : NULL;
    if (!weights || weights->shape.rank < 2)
        return 0;
    const struct size *dims = weights->shape.dims;
    if (is_one_of(node, " Conv ") && axis == 1)
        return pinned(times(dims[1], int_or(node, "group", 1)));
    if (is_one_of(node, " MatMul Gemm ") && axis == rank - 1 && !int_or(node, "transA", 0))
        return pinned(dims[weights->shape.rank - 2 + (int_or(node, "transB", 0) != 0)]);
    return 0;
}

int64_t implied_size(const opd_model *model, int input, int axis)
{
    const struct symbol *x = model->whole.input_symbols.items[input];
    const opd_port *port = model->whole.inputs.items[input];
    for (size_t n = 0; n < model->source->node_count; n++) {
        const struct source_node *node = model->source->nodes[n];
        if (!node->input_count || node->inputs[0] != x)
            continue;
        const int64_t size = size_in_weights(node, axis, port->desc->rank);
        if (size > 0)
            return size;
        if (is_one_of(node, " Cast Identity Add Sub Mul Div ") && node->outputs[0])
            x = node->outputs[0];
    }
    return 0;
}
