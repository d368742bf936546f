#include "problem.h"

#include "../kernel_type.h"

struct problem problem_for_step(const opd_context *context, const char *op, void *params,
                                struct tensor *tensors, int inputs)
{
    struct problem problem = {.type = registry_find(context, op),
                              .params = params,
                              .input_count = inputs,
                              .tensors = tensors};
    problem.output_count = problem.type->outputs.count;
    problem.key = default_key(&problem);
    return problem;
}

void problem_make_part(const opd_context *context, struct problem *problem,
                       const struct problem *whole)
{
    problem->part_of = registry_find(context, whole->key.op);
    problem->key.library = whole->key.library;
}
