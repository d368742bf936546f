#include "plan.h"

#include "../config/priority.h"
#include "../select.h"
#include "infer.h"
#include "op.h"
#include "state.h"
#include "weights.h"

struct mark plan_mark(const opd_plan *plan)
{
    return (struct mark){plan->instances.count, plan->steps.count, plan->device_temps.count,
                         plan->temp_bytes};
}

void plan_rewind(opd_plan *plan, struct mark mark)
{
    for (int i = plan->instances.count - 1; i >= mark.instances; i--)
        instance_destroy(plan->instances.items[i]);
    list_truncate(&plan->instances, mark.instances);
    list_truncate(&plan->steps, mark.steps);
    list_truncate(&plan->device_temps, mark.device_temps);
    plan->temp_bytes = mark.temp_bytes;
}

static opd_plan *plan_new(opd_context *context)
{
    struct arena arena = {.heap = &context->options};
    opd_plan *plan = arena_allocate(&arena, sizeof *plan);
    if (!plan)
        return NULL;
    plan->context = context_retain(context);
    plan->arena = arena;
    plan->references = 1;
    plan->info = (opd_plan_info){.size = sizeof(opd_plan_info),
                                 .backend = "none",
                                 .kernel = "none",
                                 .key = "",
                                 .order = "",
                                 .problem = ""};
    return plan;
}

opd_plan *plan_retain(const opd_plan *plan)
{
    opd_plan *held = (opd_plan *)plan;
    atomic_fetch_add_explicit(&held->references, 1, memory_order_relaxed);
    return held;
}

void opd_plan_destroy(opd_plan *plan)
{
    if (!plan || --plan->references > 0)
        return;
    opd_context *context = plan->context;
    states_drop_idle(plan);
    if (plan->info.scratch_bytes)
        scratch_trim(context, plan->info.scratch_bytes);
    plan_rewind(plan, (struct mark){0});
    FOR_EACH (opd_weights, weights, &plan->weights)
        weights_release(weights);
    arena_release(&plan->arena);
    context_release(context);
}

static bool has_work(const struct problem *problem)
{
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i]) && opd_element_count(&problem->tensors[i].desc) > 0)
            return true;
    return false;
}

static opd_status add_steps(opd_plan *plan, const char *purpose)
{
    struct problem *problem = &plan->problem;
    struct arena temp = {.heap = &plan->context->options};
    opd_status status = OPD_OK;
    if (has_work(problem))
        status = select_steps(&(struct builder){plan, &temp}, problem, purpose);
    else if (problem->key.library) /* A wrong name is an error for an empty batch too. */
        status = priority_parse(plan->context, &temp, problem->key.library, &(struct list){0});
    const bool starved = temp.failed || plan->arena.failed;
    arena_release(&temp);
    return starved ? fail(OPD_OUT_OF_MEMORY, "out of memory while making a plan") : status;
}

/* The first step that has the tensor as an operand, and which one that is; NULL if none does. */
static const struct step *first_use(const opd_plan *plan, const struct tensor *tensor, int *operand)
{
    FOR_EACH (const struct step, step, &plan->steps)
        for (*operand = 0; *operand < step->operand_count; ++*operand)
            if (step->operands[*operand].source == tensor->at.source &&
                step->operands[*operand].index == tensor->at.index)
                return step;
    return NULL;
}

/* Gives an OPD_ANY tensor the layout that the first step to touch it chose. */
static void settle_layout(const opd_plan *plan, struct tensor *tensor)
{
    int operand = 0;
    const struct step *step = first_use(plan, tensor, &operand);
    if (tensor->desc.layout != OPD_ANY)
        return;
    if (!step)
        tensor->desc = desc_on_host(&tensor->desc, OPD_ROW_MAJOR);
    else if (step->packed_slot >= 0)
        tensor->desc = step->instance->packings[step->packed_slot].source;
    else
        tensor->desc = *step->instance->descs[operand];
}

static struct port make_port(const opd_plan *plan, int index)
{
    const struct problem *problem = &plan->problem;
    const struct tensor *tensor = &problem->tensors[index];
    const opd_desc *desc = &tensor->desc;
    struct port port = {.desc = *desc,
                        .needs_memory = !tensor->weights && first_use(plan, tensor, &(int){0})};
    if (!desc->place) {
        port.misalignment = dtype_bytes(desc->dtype) - 1;
        /* Views may interleave without touching, as the channel slices of one tensor do. */
        port.extent = desc_extent(desc);
        if (port.extent.high - port.extent.low >
                opd_element_count(desc) * (ptrdiff_t)dtype_bytes(desc->dtype) &&
            desc_has_strides(desc))
            port.extent = (struct extent){0, 0};
    }
    for (int i = 0; index >= problem->input_count && i < problem->input_count; i++)
        if (slot_at(problem->type, i)->flags & OPD_SLOT_IN_PLACE &&
            desc_same_storage(&problem->tensors[i].desc, desc))
            port.may_share |= UINT64_C(1) << i;
    return port;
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
    if (!plan->verdicts.count && plan->steps.count) { /* Such as a gradient that is all zeros. */
        const struct step *first = plan->steps.items[0];
        plan->info.backend = first->info.backend;
        plan->info.kernel = first->info.kernel;
    }
    plan->info.verdicts = list_items(&plan->verdicts);
    plan->info.op = plan->problem.key.op;
    plan->info.flops = plan->problem.flops;
    plan->info.scratch_bytes = plan->temp_bytes + kernel_bytes;
    plan->info.steps = list_items(&plan->steps); /* A step starts with its info. */
}

static opd_status build(opd_plan *plan, const char *purpose)
{
    struct problem *problem = &plan->problem;
    for (int i = 0; i < problem->input_count; i++)
        if (problem->tensors[i].weights) {
            TRY(list_add(&plan->weights, &plan->arena, problem->tensors[i].weights));
            weights_retain(problem->tensors[i].weights);
        }
    TRY(add_steps(plan, purpose));

    plan->ports = arena_allocate(&plan->arena, (size_t)tensor_count(problem) * sizeof(struct port));
    if (!plan->ports)
        return OPD_OUT_OF_MEMORY;
    for (int i = 0; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i])) {
            settle_layout(plan, &problem->tensors[i]);
            plan->ports[i] = make_port(plan, i);
        }
    summarize(plan);
    return OPD_OK;
}

static opd_status hand_over(opd_plan *made, opd_status status, opd_plan **plan)
{
    if (status == OPD_OK)
        *plan = made;
    else
        opd_plan_destroy(made);
    return status;
}

opd_status plan_for_problem(opd_context *context, const struct problem *problem,
                            const char *purpose, opd_plan **plan)
{
    opd_plan *made = plan_new(context);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    made->problem = *problem;
    made->problem.tensors = arena_copy(&made->arena, problem->tensors,
                                       (size_t)tensor_count(problem) * sizeof(struct tensor));
    return hand_over(made, made->problem.tensors ? build(made, purpose) : OPD_OUT_OF_MEMORY, plan);
}

static opd_status build_for_op(opd_plan *plan, const opd_op *op)
{
    TRY(problem_from_op(&plan->problem, op, &plan->arena));
    TRY(build(plan, ""));
    for (int i = 0; i < tensor_count(&plan->problem); i++)
        if (is_present(&plan->problem.tensors[i]))
            plan->ports[i].desc = problem_caller_view(&plan->problem, op, i);
    return OPD_OK;
}

opd_status opd_plan_create(const opd_op *op, opd_plan **plan)
{
    if (plan)
        *plan = NULL;
    if (!op || !plan)
        return invalid("opd_plan_create: op or plan is NULL");
    opd_plan *made = plan_new(op->context);
    return made ? hand_over(made, build_for_op(made, op), plan) : OPD_OUT_OF_MEMORY;
}

const opd_desc *opd_plan_tensor(const opd_plan *plan, const char *slot)
{
    const int number = plan && slot ? slot_find(plan->problem.type, slot) : -1;
    for (int i = 0; number >= 0 && i < tensor_count(&plan->problem); i++)
        if (tensor_slot(&plan->problem, i) == number && plan->ports[i].desc.size)
            return &plan->ports[i].desc;
    return NULL;
}

const opd_plan_info *opd_plan_describe(const opd_plan *plan)
{
    return plan ? &plan->info : NULL;
}
