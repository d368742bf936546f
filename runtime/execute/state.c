#include "state.h"

#include "../plan/instance.h"
#include "memory.h"

#include <string.h>

void state_free(opd_state *state)
{
    const struct state_needs needs = state->needs;
    for (int i = state->kernels_ready - 1; i >= 0; i--) {
        const opd_setup *setup = &((const struct instance *)needs.instances->items[i])->setup;
        if (setup->kernel->create_state && setup->kernel->destroy_state)
            setup->kernel->destroy_state(setup, state->kernel_states[i]);
    }
    for (int i = 0; i < needs.device_temps->count; i++) {
        const opd_desc *desc = needs.device_temps->items[i];
        place_release(needs.heap, desc->place, state->device_temps[i]);
    }
    if (state->owns_scratch)
        heap_release(needs.heap, state->scratch);
    heap_release(needs.heap, state);
}

static opd_status state_fill(opd_state *state)
{
    const struct state_needs needs = state->needs;
    for (int i = 0; i < needs.device_temps->count; i++) {
        void *memory = NULL;
        TRY(place_allocate(needs.heap, needs.device_temps->items[i], &memory));
        state->device_temps[i] = memory;
    }
    FOR_EACH (const struct instance, instance, needs.instances) {
        const opd_setup *setup = &instance->setup;
        if (setup->kernel->create_state)
            TRY(setup->kernel->create_state(setup, &state->kernel_states[instance->number]));
        state->kernels_ready++;
    }
    return OPD_OK;
}

opd_status state_create(struct state_needs needs, opd_state **state)
{
    const int pointers = needs.instances->count + needs.device_temps->count;
    const size_t bytes = sizeof(opd_state) + (size_t)pointers * sizeof(void *);
    opd_state *made = heap_allocate(needs.heap, bytes);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    memset(made, 0, bytes);
    made->needs = needs;
    made->device_temps = made->kernel_states + needs.instances->count;
    const opd_status status = state_fill(made);
    if (status == OPD_OK)
        *state = made;
    else
        state_free(made);
    return status;
}
