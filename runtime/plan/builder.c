#include "builder.h"

#include "../../core/order.h"
#include "../weights.h"
#include "finish.h"

static opd_status add_steps(struct builder *builder, const char *purpose)
{
    struct problem *problem = &builder->plan->problem;
    if (problem_has_work(problem))
        return builder->planner.solve(builder, problem, purpose);
    if (!problem->key.library)
        return OPD_OK;
    /* A wrong name is an error for an empty batch too. */
    return order_parse(builder->registry, builder->temp, problem->key.library, &(struct list){0});
}

opd_status build_plan(opd_plan *plan, struct solvers planner, const char *purpose)
{
    const struct problem *problem = &plan->problem;
    for (int i = 0; i < problem->input_count; i++)
        plan->is_blank |= problem->tensors[i].weights && problem->tensors[i].weights->is_blank;
    for (int i = 0; !plan->origin && i < problem->input_count; i++)
        if (problem->tensors[i].weights) {
            TRY(list_add(&plan->weights, &plan->arena, problem->tensors[i].weights));
            weights_retain(problem->tensors[i].weights);
        }
    _Alignas(ALIGNMENT) char first_block[12 << 10];
    struct arena temp = {&plan->runtime->options, .block_bytes = 32 << 10,
                         .end = first_block + sizeof first_block, .room = sizeof first_block};
    const opd_status status =
        add_steps(&(struct builder){plan, &plan->runtime->registry, &temp, planner, 0}, purpose);
    const bool starved = temp.failed || plan->arena.failed;
    arena_release(&temp);
    if (starved)
        return fail(OPD_OUT_OF_MEMORY, "out of memory while making a plan");
    return status == OPD_OK ? plan_finish(plan) : status;
}

struct operand reserve_scratch(opd_plan *plan, size_t bytes)
{
    const struct operand operand = {SCRATCH, .index = plan->temp_bytes};
    plan->temp_bytes += align_up(bytes);
    return operand;
}

opd_status place_temporary(opd_plan *plan, struct tensor *tensor)
{
    if (!tensor->desc.place) {
        tensor->at = reserve_scratch(plan, (size_t)desc_extent(&tensor->desc).high);
        return OPD_OK;
    }
    tensor->at = (struct operand){DEVICE, .index = (size_t)plan->device_temps.count};
    const opd_desc *kept = arena_copy(&plan->arena, &tensor->desc, sizeof *kept);
    return kept ? list_add(&plan->device_temps, &plan->arena, kept) : OPD_OUT_OF_MEMORY;
}

opd_status locate_input(opd_plan *plan, const struct tensor *input, struct operand *operand)
{
    *operand = input->at;
    return input->weights ? weights_keep(&plan->packings, input->weights, &operand->memory)
                          : OPD_OK;
}

struct step instance_step(const struct instance *instance, const char *op)
{
    return (struct step){.info = {.op = op,
                                  .backend = instance->setup.backend->name,
                                  .kernel = instance->kernel->public.name,
                                  .detail = "",
                                  .tasks = instance->setup.tasks},
                         .instance = instance,
                         .packed_slot = -1};
}

opd_status append_step(opd_plan *plan, struct step step, const char *purpose)
{
    struct arena *arena = &plan->arena;
    step.info.size = sizeof step.info;
    step.info.purpose = plan->origin ? "" : arena_text(arena, purpose);
    step.operands =
        arena_copy(arena, step.operands, (size_t)step.operand_count * sizeof(struct operand));
    const struct step *kept = arena_copy(arena, &step, sizeof step);
    return arena->failed ? OPD_OUT_OF_MEMORY : list_add(&plan->steps, arena, kept);
}
