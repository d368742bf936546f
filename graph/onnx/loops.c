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
    const struct value *known = condition->value;
    return !node->inputs[LOOP_CONDITION] || condition == body->formals.items[LOOP_CONDITION] ||
           condition == node->inputs[LOOP_CONDITION] ||
           (known && is_number(known) && known->shape.dtype == OPD_BOOL && constant_int(known, 0));
}

/* A scalar, unless the body asks for a list of one. */
opd_desc number_shape(const struct source_node *node)
{
    const opd_onnx_value *declared = node->bodies[0]->declared_inputs.items[LOOP_COUNT];
    return desc_new(OPD_S64, declared->rank == 1, (const int64_t[]){1});
}

/* A size that the body leaves open is 0. */
opd_desc empty_scan(const struct source_node *node, size_t index)
{
    const opd_onnx_value *declared = node->bodies[0]->declared_outputs.items[1 + index];
    const opd_dtype dtype = dtype_of(declared->type);
    int64_t dims[OPD_MAX_RANK] = {0}, rank = 1;
    for (; rank <= declared->rank && rank < OPD_MAX_RANK; rank++)
        dims[rank] = MAX(declared->dims[rank - 1], 0);
    return desc_new(dtype && !is_half(dtype) ? dtype : OPD_F32, rank, dims);
}
