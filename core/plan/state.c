#include "state.h"

#include "../config/place.h"
#include "../util/lock.h"

#include <string.h>

/* A header, padded to ALIGNMENT, and then the bytes. */
struct scratch {
    struct scratch *next;
    size_t bytes;
};

static void state_free(opd_state *state)
{
    const opd_plan *plan = state->plan;
    for (int i = state->kernels_ready - 1; i >= 0; i--) {
        const opd_setup *setup = &((const struct instance *)plan->instances.items[i])->setup;
        if (setup->kernel->create_state && setup->kernel->destroy_state)
            setup->kernel->destroy_state(setup, state->kernel_states[i]);
    }
    for (int i = 0; i < plan->device_temps.count; i++) {
        const opd_desc *desc = plan->device_temps.items[i];
        place_release(plan->context, desc->place, state->device_temps[i]);
    }
    if (state->owns_scratch)
        heap_release(&plan->context->options, state->scratch);
    heap_release(&plan->context->options, state);
}

static opd_status state_fill(opd_state *state)
{
    const opd_plan *plan = state->plan;
    for (int i = 0; i < plan->device_temps.count; i++) {
        void *memory = NULL;
        TRY(place_allocate(plan->context, plan->device_temps.items[i], &memory));
        state->device_temps[i] = memory;
    }
    FOR_EACH (const struct instance, instance, &plan->instances) {
        const opd_setup *setup = &instance->setup;
        if (setup->kernel->create_state)
            TRY(setup->kernel->create_state(setup, &state->kernel_states[instance->number]));
        state->kernels_ready++;
    }
    return OPD_OK;
}

/* Without scratch, and without a reference to the plan. */
static opd_status state_new(opd_plan *plan, opd_state **state)
{
    const int pointers = plan->instances.count + plan->device_temps.count;
    const size_t bytes = sizeof(opd_state) + (size_t)pointers * sizeof(void *);
    opd_state *made = heap_allocate(&plan->context->options, bytes);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    memset(made, 0, bytes);
    made->plan = plan;
    made->device_temps = made->kernel_states + plan->instances.count;
    const opd_status status = state_fill(made);
    if (status == OPD_OK)
        *state = made;
    else
        state_free(made);
    return status;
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
    TRY(state_new((opd_plan *)plan, &made));
    made->owns_scratch = !scratch;
    made->scratch =
        scratch ? scratch : heap_allocate(&plan->context->options, plan->info.scratch_bytes);
    if (!made->scratch) {
        state_free(made);
        return OPD_OUT_OF_MEMORY;
    }
    plan_retain(plan);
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

static opd_status complete(opd_plan *plan, struct borrowed *borrowed)
{
    const opd_options *heap = &plan->context->options;
    const size_t bytes = plan->info.scratch_bytes;
    if (bytes && (!borrowed->block || borrowed->block->bytes < bytes)) {
        heap_release(heap, borrowed->block);
        borrowed->block = heap_allocate(heap, ALIGNMENT + bytes);
        if (!borrowed->block)
            return OPD_OUT_OF_MEMORY;
        borrowed->block->bytes = bytes;
    }
    borrowed->scratch = borrowed->block ? (char *)borrowed->block + ALIGNMENT : NULL;
    return plan->needs_state && !borrowed->state ? state_new(plan, &borrowed->state) : OPD_OK;
}

opd_status borrow(opd_plan *plan, struct borrowed *borrowed)
{
    opd_context *context = plan->context;
    *borrowed = (struct borrowed){0};
    if (!plan->info.scratch_bytes && !plan->needs_state)
        return OPD_OK;
    lock(LOCK_TABLES);
    borrowed->block = plan->info.scratch_bytes ? context->idle_scratch : NULL;
    if (borrowed->block)
        context->idle_scratch = borrowed->block->next;
    borrowed->state = plan->idle_states;
    if (borrowed->state)
        plan->idle_states = borrowed->state->next;
    unlock(LOCK_TABLES);

    const opd_status status = complete(plan, borrowed);
    if (status != OPD_OK)
        give_back(plan, borrowed);
    return status;
}

void give_back(opd_plan *plan, const struct borrowed *borrowed)
{
    if (!borrowed->block && !borrowed->state)
        return;
    lock(LOCK_TABLES);
    if (borrowed->block) {
        borrowed->block->next = plan->context->idle_scratch;
        plan->context->idle_scratch = borrowed->block;
    }
    if (borrowed->state) {
        borrowed->state->next = plan->idle_states;
        plan->idle_states = borrowed->state;
    }
    unlock(LOCK_TABLES);
}

void states_drop_idle(opd_plan *plan)
{
    while (plan->idle_states) {
        opd_state *state = plan->idle_states;
        plan->idle_states = state->next;
        state_free(state);
    }
}

void scratch_trim(opd_context *context, size_t bytes)
{
    struct scratch *unwanted = NULL;
    lock(LOCK_TABLES);
    for (struct scratch **link = &context->idle_scratch; *link;) {
        struct scratch *block = *link;
        if (bytes && block->bytes != bytes) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        block->next = unwanted;
        unwanted = block;
    }
    unlock(LOCK_TABLES);
    for (struct scratch *next = NULL; unwanted; unwanted = next) {
        next = unwanted->next;
        heap_release(&context->options, unwanted);
    }
}
