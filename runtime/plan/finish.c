#include "finish.h"

#include "describe/rows.h"
#include "plan.h"

static bool is_operand(const opd_plan *plan, const struct tensor *tensor)
{
    FOR_EACH (const struct step, step, &plan->steps)
        for (int i = 0; i < step->operand_count; i++)
            if (step->operands[i].source == tensor->at.source &&
                step->operands[i].index == tensor->at.index)
                return true;
    return false;
}

static void make_port(const opd_plan *plan, int index)
{
    const struct problem *problem = &plan->problem;
    const struct tensor *tensor = &problem->tensors[index];
    const opd_desc *desc = &tensor->desc;
    struct port *port = &plan->ports[index];
    port->desc = *desc;
    port->needs_memory = !tensor->weights && is_operand(plan, tensor);
    if (!port->needs_memory)
        return;
    if (!desc->place) {
        port->misalignment = opd_element_bytes(desc->dtype) - 1;
        /* Views may interleave without touching, as the channel slices of one tensor do. */
        port->extent = desc_extent(desc);
        if (port->extent.high - port->extent.low >
                opd_element_count(desc) * (ptrdiff_t)opd_element_bytes(desc->dtype) &&
            opd_has_strides(desc))
            port->extent = (struct extent){0, 0};
    }
    for (int i = 0; index >= problem->input_count && i < problem->input_count; i++)
        if (slot_at(problem->type, i)->flags & OPD_SLOT_IN_PLACE &&
            opd_same_storage(&problem->tensors[i].desc, desc))
            port->may_share |= UINT64_C(1) << i;
}

static int64_t count_tasks(const opd_plan *plan)
{
    int64_t most = 0;
    FOR_EACH (const struct step, step, &plan->steps) {
        if (step->info.once)
            continue;
        if (step->info.tasks <= 0)
            return 0;
        most = step->info.tasks > most ? step->info.tasks : most;
    }
    return most;
}

static void summarize(opd_plan *plan)
{
    size_t kernel_bytes = 0;
    FOR_EACH (const struct instance, instance, &plan->instances) {
        const size_t bytes = instance_scratch_bytes(instance);
        kernel_bytes = bytes > kernel_bytes ? bytes : kernel_bytes;
        if (instance->kernel->public.accuracy > plan->info.accuracy)
            plan->info.accuracy = instance->kernel->public.accuracy;
        plan->needs_state |= instance->kernel->public.create_state != NULL;
    }
    plan->needs_state |= plan->device_temps.count > 0;
    if (!plan->has_winner && plan->steps.count) { /* Such as a gradient that is all zeros. */
        const struct step *first = plan->steps.items[0];
        plan->info.backend = first->info.backend;
        plan->info.kernel = first->info.kernel;
    }
    plan->info.verdicts = list_items(&plan->verdicts);
    plan->info.op = plan->problem.key.op;
    plan->info.op_info = &plan->problem.type->info;
    plan->info.precision = plan->problem.key.precision;
    plan->info.flops = plan->problem.flops;
    plan->info.tasks = count_tasks(plan);
    plan->info.rows = rows_of(plan);
    plan->info.scratch_bytes = plan->temp_bytes + kernel_bytes;
    plan->info.memory_bytes = plan->arena.bytes;
    plan->info.steps = list_items(&plan->steps); /* A step starts with its info. */
}

opd_status plan_finish(opd_plan *plan)
{
    struct problem *problem = &plan->problem;
    plan->ports = arena_allocate(&plan->arena, (size_t)tensor_count(problem) * sizeof(struct port));
    if (!plan->ports)
        return OPD_OUT_OF_MEMORY;
    for (int i = 0; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i])) {
            opd_desc *desc = &problem->tensors[i].desc;
            if (desc->layout == OPD_ANY) /* No step has it. */
                *desc = opd_on_host(desc, OPD_ROW_MAJOR);
            make_port(plan, i);
        }
    summarize(plan);
    FOR_EACH (opd_weights, weights, &plan->weights)
        weights_trim(weights);
    return OPD_OK;
}
