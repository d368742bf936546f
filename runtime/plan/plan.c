#include "plan.h"

#include "../weights.h"

struct mark plan_mark(const opd_plan *plan)
{
    return (struct mark){plan->instances.count, plan->steps.count,   plan->device_temps.count,
                         plan->verdicts.count,  plan->choices.count, plan->temp_bytes};
}

void plan_rewind(opd_plan *plan, struct mark mark)
{
    for (int i = plan->instances.count - 1; i >= mark.instances; i--)
        instance_destroy(plan->instances.items[i]);
    list_truncate(&plan->instances, mark.instances);
    list_truncate(&plan->steps, mark.steps);
    list_truncate(&plan->device_temps, mark.device_temps);
    list_truncate(&plan->verdicts, mark.verdicts);
    list_truncate(&plan->choices, mark.choices);
    plan->temp_bytes = mark.temp_bytes;
}

opd_plan *plan_new(struct runtime *runtime, const opd_plan *origin)
{
    /* A reshaped plan then takes one allocation, as a rule. */
    const size_t tensor_bytes = sizeof(struct tensor) + sizeof(struct port) + 2 * sizeof(opd_desc);
    struct arena arena = {&runtime->options,
                          .block_bytes =
                              origin ? 2048 + tensor_count(&origin->problem) * tensor_bytes : 0};
    opd_plan *plan = arena_allocate(&arena, sizeof *plan);
    if (!plan)
        return NULL;
    plan->runtime = origin ? runtime : runtime_retain(runtime);
    plan->origin = origin ? plan_retain(origin) : NULL;
    plan->arena = arena;
    plan->arena.block_bytes = 1536; /* After a first page, few need much more. */
    plan->references = 1;
    plan->packings.arena = &plan->arena;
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
    struct runtime *runtime = plan->runtime;
    for (opd_state *state = plan->idle_states, *next = NULL; state; state = next) {
        next = state->next;
        state_free(state);
    }
    if (plan->info.scratch_bytes)
        scratch_trim(&runtime->scratch, plan->info.scratch_bytes);
    plan_rewind(plan, (struct mark){0});
    opd_plan *origin = plan->origin;
    const bool has_other_packings = origin && plan->packings.first;
    packings_release(&plan->packings);
    for (int i = 0; has_other_packings && i < origin->weights.count; i++)
        weights_trim(origin->weights.items[i]);
    FOR_EACH (opd_weights, weights, &plan->weights) {
        weights_trim(weights);
        weights_release(weights);
    }
    arena_release(&plan->arena);
    if (origin)
        opd_plan_destroy(origin);
    else
        runtime_release(runtime);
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

opd_status opd_state_create(const opd_plan *plan, void *scratch, opd_state **state)
{
    if (state)
        *state = NULL;
    if (!plan || !state)
        return invalid("opd_state_create: plan or state is NULL");
    if ((uintptr_t)scratch % ALIGNMENT)
        return invalid("opd_state_create: scratch at %p is not aligned to 64 bytes", scratch);
    opd_state *made = NULL;
    TRY(state_create(plan_state_needs(plan), &made));
    made->owns_scratch = !scratch;
    made->scratch =
        scratch ? scratch : heap_allocate(&plan->runtime->options, plan->info.scratch_bytes);
    if (!made->scratch) {
        state_free(made);
        return OPD_OUT_OF_MEMORY;
    }
    made->plan = plan_retain(plan);
    *state = made;
    return OPD_OK;
}

void opd_state_destroy(opd_state *state)
{
    if (!state)
        return;
    opd_plan *plan = state->plan;
    state_free(state);
    opd_plan_destroy(plan);
}
