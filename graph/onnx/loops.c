/* What a Loop declares of itself, whether it is unrolled or runs by stages. */
#include "../model/program.h"
#include "importer.h"

#include <string.h>
#include <sys/param.h>

/* A Loop with no condition as an input ignores the one that its body gives. */
bool never_breaks(const struct source_node *node)
{
    const struct source *body = node->bodies[0];
    const struct symbol *condition = body->outputs[0];
    while (condition->producer && strcmp(condition->producer->importer->name, "Identity") == 0)
        condition = condition->producer->inputs[0];
    while (condition->outer && condition != node->inputs[LOOP_CONDITION])
        condition = condition->outer;
    const struct value *known = &condition->constant;
    return !node->inputs[LOOP_CONDITION] || condition == body->formals.items[LOOP_CONDITION] ||
           condition == node->inputs[LOOP_CONDITION] ||
           (is_number(known) && known->desc.dtype == OPD_BOOL && constant_int(known, 0));
}

/* A scalar, unless the body asks for a list of one. */
opd_desc number_shape(const struct source_node *node)
{
    const Onnx__TensorShapeProto *shape =
        tensor_type(node->bodies[0]->graph->input[LOOP_COUNT])->shape;
    return shape_of(OPD_S64, shape && shape->n_dim == 1, (const int64_t[]){1});
}

/* A size that the body leaves open is 0. */
opd_desc empty_scan(const struct source_node *node, size_t index)
{
    const Onnx__TypeProto__Tensor *type = tensor_type(node->bodies[0]->graph->output[1 + index]);
    const Onnx__TensorShapeProto *shape = type->shape;
    const opd_dtype dtype = dtype_of(type->elem_type);
    int64_t dims[OPD_MAX_RANK] = {0}, rank = 1;
    for (; shape && (size_t)rank <= shape->n_dim && rank < OPD_MAX_RANK; rank++)
        dims[rank] = MAX(declared_size(shape->dim[rank - 1]), 0);
    return shape_of(dtype && !is_half(dtype) ? dtype : OPD_F32, rank, dims);
}
