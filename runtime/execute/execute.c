/* The hot path: checks the caller's pointers and runs a plan's steps. */
#include "../../core/machine/lock.h"
#include "../../core/machine/openmp.h"
#include "../plan/plan.h"
#include "fp_mode.h"

struct run {
    const opd_plan *plan;
    const void *const *inputs;
    void *const *outputs;
    opd_state *state; /* NULL if the plan needs none. */
    char *scratch;
};

static const char *port_memory(const struct run *run, int index)
{
    const int inputs = run->plan->problem.input_count;
    if (index < inputs)
        return run->inputs ? run->inputs[index] : NULL;
    return run->outputs ? run->outputs[index - inputs] : NULL;
}

__attribute__((cold, noinline)) static opd_status refuse(const opd_plan *plan, int index,
                                                         const char *fault, int other)
{
    const struct problem *problem = &plan->problem;
    return invalid("%s: the memory of %s %s%s", problem->type->name,
                   tensor_label(problem, index).text, fault,
                   other < 0 ? "" : tensor_label(problem, other).text);
}

static bool collide(const struct port *a, const char *a_memory, const struct port *b,
                    const char *b_memory)
{
    const intptr_t distance = (intptr_t)b_memory - (intptr_t)a_memory;
    if (distance == 0)
        return a->desc.place == b->desc.place;
    return a->extent.high && b->extent.high && distance + b->extent.low < a->extent.high &&
           a->extent.low < distance + b->extent.high;
}

static opd_status check_memory(const struct run *run)
{
    const opd_plan *plan = run->plan;
    for (int i = 0; i < tensor_count(&plan->problem); i++) {
        const struct port *port = &plan->ports[i];
        if (!port->needs_memory)
            continue;
        const char *memory = port_memory(run, i);
        if (!memory)
            return refuse(plan, i, "is NULL", -1);
        if ((uintptr_t)memory & port->misalignment)
            return refuse(plan, i, "is not aligned to its elements", -1);
        for (int j = 0; i >= plan->problem.input_count && j < i; j++) {
            if (!plan->ports[j].needs_memory)
                continue;
            const char *other = port_memory(run, j);
            const bool shares = other == memory && port->may_share >> j & 1;
            if (!shares && collide(port, memory, &plan->ports[j], other))
                return refuse(plan, i, "overlaps that of ", j);
        }
    }
    return OPD_OK;
}

static void *locate(const struct run *run, const struct operand *operand)
{
    switch (operand->source) {
    case CALLER_INPUT:
        return run->inputs ? (void *)run->inputs[operand->index] : NULL;
    case CALLER_OUTPUT:
        return run->outputs ? run->outputs[operand->index] : NULL;
    case SCRATCH:
        return run->scratch + operand->index;
    case DEVICE:
        return run->state ? run->state->device_temps[operand->index] : NULL;
    default:
        return operand->memory;
    }
}

static opd_status run_step(const struct run *run, const struct step *step)
{
    const struct instance *instance = step->instance;
    void *memory[OPD_MAX_SLOTS];
    for (int i = 0; i < step->operand_count; i++)
        memory[i] = locate(run, &step->operands[i]);
    if (step->packed_slot >= 0) {
        const struct packing_request *request = &instance->packings[step->packed_slot];
        struct call call = instance_call(instance, NULL);
        call.public.inputs = (const void *const *)memory;
        return request->packer(&call.public, request->source, memory[step->packed_slot],
                               memory[step->input_count]);
    }
    struct call call =
        instance_call(instance, run->scratch ? run->scratch + run->plan->temp_bytes : NULL);
    call.public.inputs = (const void *const *)memory;
    call.public.outputs = memory + step->input_count;
    call.public.state = run->state ? run->state->kernel_states[instance->number] : NULL;
    return instance->kernel->public.execute(&call.public);
}

static opd_status run_steps(const struct run *run)
{
    clear_error();
    FOR_EACH (const struct step, step, &run->plan->steps) {
        const opd_status status = step->info.once ? OPD_OK : run_step(run, step);
        if (status != OPD_OK)
            return fail(status, "%s: %s:%s failed: %s", step->info.op, step->info.backend,
                        step->info.kernel, error_or("it gave no reason"));
    }
    return OPD_OK;
}

static opd_status borrow_state(opd_plan *plan, opd_state **state)
{
    lock(LOCK_TABLES);
    *state = plan->idle_states;
    if (*state)
        plan->idle_states = (*state)->next;
    unlock(LOCK_TABLES);
    return *state ? OPD_OK : state_create(plan_state_needs(plan), state);
}

static void return_state(opd_plan *plan, opd_state *state)
{
    lock(LOCK_TABLES);
    state->next = plan->idle_states;
    plan->idle_states = state;
    unlock(LOCK_TABLES);
}

static opd_status run_in_fp_mode(const struct run *run)
{
    if (!run->plan->runtime->flush_denormals)
        return run_steps(run);
    const unsigned callers_mode = fp_mode_get();
    fp_mode_set(callers_mode | FP_FLUSH_DENORMALS);
    const opd_status status = run_steps(run);
    fp_mode_set(callers_mode);
    return status;
}

static opd_status run_borrowing(struct run *run)
{
    opd_plan *plan = (opd_plan *)run->plan;
    struct scratch_pool *pool = &plan->runtime->scratch;
    if (plan->info.scratch_bytes && !(run->scratch = scratch_take(pool, plan->info.scratch_bytes)))
        return OPD_OUT_OF_MEMORY;
    opd_status status = plan->needs_state ? borrow_state(plan, &run->state) : OPD_OK;
    if (status == OPD_OK)
        status = run_in_fp_mode(run);
    if (run->state)
        return_state(plan, run->state);
    if (run->scratch)
        scratch_return(pool, run->scratch);
    return status;
}

opd_status opd_plan_execute(const opd_plan *plan, opd_state *state, const void *const *inputs,
                            void *const *outputs)
{
    if (!plan)
        return invalid("opd_plan_execute: plan is NULL");
    if (plan->is_blank)
        return invalid("opd_plan_execute: the plan was made from blank weights");
    if (state && state->plan != plan)
        return invalid("opd_plan_execute: the state was made for another plan");
    struct run run = {plan, inputs, outputs, state, state ? state->scratch : NULL};
    TRY(check_memory(&run));
    openmp_introduce_thread();
    return state ? run_in_fp_mode(&run) : run_borrowing(&run);
}
