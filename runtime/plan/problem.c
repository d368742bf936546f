#include "problem.h"

bool problem_has_work(const struct problem *problem)
{
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i]) && opd_element_count(&problem->tensors[i].desc) > 0)
            return true;
    return false;
}

const struct op_type *problem_selected_as(const struct registry *registry,
                                          const struct problem *problem)
{
    if (problem->key.op == problem->type->schema.name)
        return problem->type;
    return registry_resolve_op(registry, problem->key.op, op_owner(problem->type));
}

struct problem problem_new(const struct op_type *type, struct tensor *tensors, int inputs)
{
    return (struct problem){.type = type,
                            .attrs = list_items(&type->presets),
                            .input_count = inputs,
                            .output_count = type->outputs.count,
                            .tensors = tensors};
}
