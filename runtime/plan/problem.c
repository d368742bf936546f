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

bool problem_mixes_floats(const struct problem *problem)
{
    for (int i = 1; i < tensor_count(problem); i++) {
        const opd_dtype dtype = problem->tensors[i].desc.dtype;
        if (is_present(&problem->tensors[i]) && is_computed_in_f32(dtype) &&
            dtype != problem->tensors[0].desc.dtype)
            return true;
    }
    return false;
}

bool problem_may_widen(const struct problem *problem)
{
    return problem->stored && is_short_float(problem->key.dtype);
}

void problem_widen(struct problem *problem)
{
    problem->key.dtype = OPD_F32;
    problem->params = problem->f32_params;
}
