#include "problem.h"

#include "../../core/kernel_type.h"

struct problem problem_for_step(const struct registry *registry, const char *op, void *params,
                                struct tensor *tensors, int inputs)
{
    struct problem problem = {.type = registry_find_op(registry, op),
                              .params = params,
                              .input_count = inputs,
                              .tensors = tensors};
    problem.output_count = problem.type->outputs.count;
    problem.key = default_kernel_type(problem.type->schema.name, &tensors[0].desc);
    return problem;
}

void problem_make_part(const struct registry *registry, struct problem *problem,
                       const struct problem *whole)
{
    problem->part_of = registry_find_op(registry, whole->key.op);
    problem->key.library = whole->key.library;
    problem->key.precision = whole->key.precision;
}
