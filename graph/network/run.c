/* Running a network. Each thread that is in it at once has a workspace. */
#include "network.h"

#include <string.h>

struct workspace {
    struct scope scope;
    struct workspace *next;
    char *arena;
    void **on_device;
    opd_state **states;
};

struct device_memory {
    opd_context *context;
    const opd_desc *desc;
    void *memory;
};

static void release_device_memory(void *object)
{
    const struct device_memory *d = object;
    opd_memory_release(d->context, d->desc, d->memory);
}

static void release_state(void *state)
{
    opd_state_destroy(state);
}

struct making {
    const opd_network *network;
    struct scope scope;
    struct workspace *made;
};

static void fill_workspace(void *arg)
{
    struct making *m = arg;
    const opd_network *network = m->network;
    struct workspace *w = m->made = NEW(&m->scope, struct workspace, 1);
    w->arena = scope_block(&m->scope, network->arena_bytes + network->scratch_bytes);
    w->on_device = NEW(&m->scope, void *, network->device_buffers.count);
    for (int i = 0; i < network->device_buffers.count; i++) {
        const struct buffer *buffer = network->device_buffers.items[i];
        struct device_memory *d = NEW(&m->scope, struct device_memory, 1);
        must(opd_memory_allocate(m->scope.context, buffer->desc, &w->on_device[i]));
        *d = (struct device_memory){m->scope.context, buffer->desc, w->on_device[i]};
        scope_own(&m->scope, d, release_device_memory);
    }
    w->states = NEW(&m->scope, opd_state *, network->steps.count);
    for (int i = 0; i < network->steps.count; i++) {
        must(opd_state_create(network->info.nodes[i]->plan, w->arena + network->arena_bytes,
                              &w->states[i]));
        scope_own(&m->scope, w->states[i], release_state);
    }
    w->scope = m->scope;
}

static opd_status take_workspace(opd_network *network, struct workspace **workspace)
{
    pthread_mutex_lock(&network->lock);
    *workspace = network->idle;
    if (*workspace)
        network->idle = (*workspace)->next;
    pthread_mutex_unlock(&network->lock);
    if (*workspace)
        return OPD_OK;
    struct making making = {network, .scope = {.context = network->scope.context}};
    const opd_status status = attempt(fill_workspace, &making);
    if (status != OPD_OK)
        scope_release(&making.scope);
    *workspace = making.made;
    return status;
}

static void return_workspace(opd_network *network, struct workspace *workspace)
{
    pthread_mutex_lock(&network->lock);
    workspace->next = network->idle;
    network->idle = workspace;
    pthread_mutex_unlock(&network->lock);
}

void workspaces_start(opd_network *network)
{
    struct workspace *first = NULL;
    must(take_workspace(network, &first));
    return_workspace(network, first);
}

void workspaces_release(opd_network *network)
{
    for (struct workspace *w = network->idle, *next = NULL; w; w = next) {
        next = w->next;
        scope_release(&w->scope);
    }
}

struct run {
    const opd_network *network;
    const void *const *inputs;
    void *const *outputs;
    opd_watcher *watcher;
    void *user;
    struct workspace *workspace;
};

static void *locate(const struct run *run, const struct operand *operand)
{
    const struct buffer *buffer = operand->buffer;
    if (!buffer)
        return NULL;
    if (buffer->kind == ON_DEVICE)
        return run->workspace->on_device[buffer->at];
    char *base = buffer->kind == IN_ARENA       ? run->workspace->arena + buffer->at
                 : buffer->kind == CALLER_INPUT ? (char *)run->inputs[buffer->at]
                                                : run->outputs[buffer->at];
    return base ? base + operand->offset : NULL;
}

static opd_status run_steps(const struct run *run)
{
    const opd_network *network = run->network;
    for (int i = 0; i < network->steps.count; i++) {
        const struct step *step = network->steps.items[i];
        void *memory[2 * OPD_MAX_SLOTS];
        for (int j = 0; j < step->input_count + step->output_count; j++)
            memory[j] = locate(run, &step->operands[j]);
        if (run->watcher)
            run->watcher(run->user, i, (const void *const *)memory);
        const opd_status status =
            opd_plan_execute(step->info.plan, run->workspace->states[i],
                             (const void *const *)memory, memory + step->input_count);
        if (status != OPD_OK)
            return opd_fail(status, "node '%s' (%s): %s", step->info.name, step->info.sources,
                            opd_last_error());
    }
    const opd_status status = opd_context_synchronize(network->scope.context);
    if (run->watcher && status == OPD_OK)
        run->watcher(run->user, network->steps.count, NULL);
    return status;
}

static bool still_holds(const opd_desc *desc, const char *memory, const char *fixed)
{
    const int64_t width = element_bytes(desc->dtype);
    for (int64_t i = 0, count = opd_element_count(desc); i < count; i++)
        if (memcmp(memory + element_offset(desc, i) * width, fixed + i * width, (size_t)width) != 0)
            return false;
    return true;
}

struct extent {
    uintptr_t low, high;
};

static struct extent extent_of(const opd_desc *desc, const void *memory)
{
    uintptr_t low = (uintptr_t)memory;
    for (int i = 0; i < desc->rank && opd_element_count(desc); i++)
        if (desc->strides[i] < 0)
            low += (uintptr_t)(desc->strides[i] * (desc->dims[i] - 1) * element_bytes(desc->dtype));
    return (struct extent){low, memory ? low + shape_bytes(desc) : low};
}

static void check_apart(const opd_port *output, struct extent own, const opd_port *other,
                        const void *memory)
{
    const struct extent extent = extent_of(other->desc, memory);
    if (own.low < own.high && extent.low < extent.high && own.low < extent.high &&
        extent.low < own.high)
        refuse("the memory of output '%s' overlaps that of '%s'", output->name, other->name);
}

static void check_memory(void *arg)
{
    const struct run *run = arg;
    const opd_port *const *inputs = run->network->info.inputs;
    const opd_port *const *outputs = run->network->info.outputs;
    if ((*inputs && !run->inputs) || !run->outputs)
        refuse("opd_network_run: inputs or outputs is NULL");
    for (int i = 0; inputs[i]; i++) {
        const char *fixed = run->network->fixed_values[i];
        if (!fixed && !run->inputs[i] && opd_element_count(inputs[i]->desc))
            refuse("the memory of input '%s' is NULL", inputs[i]->name);
        if (fixed && run->inputs[i] && !still_holds(inputs[i]->desc, run->inputs[i], fixed))
            refuse("input '%s' fixes shapes, and its values have changed: create another network",
                   inputs[i]->name);
    }
    for (int i = 0; outputs[i]; i++) {
        if (!run->outputs[i] && opd_element_count(outputs[i]->desc))
            refuse("the memory of output '%s' is NULL", outputs[i]->name);
        const struct extent own = extent_of(outputs[i]->desc, run->outputs[i]);
        for (int j = 0; inputs[j]; j++)
            check_apart(outputs[i], own, inputs[j], run->inputs[j]);
        for (int j = 0; j < i; j++)
            check_apart(outputs[i], own, outputs[j], run->outputs[j]);
    }
}

opd_status opd_network_watch(opd_network *network, const void *const *inputs, void *const *outputs,
                             opd_watcher *watcher, void *user)
{
    if (!network)
        return opd_fail(OPD_INVALID_ARGUMENT, "opd_network_run: network is NULL");
    struct run run = {network, inputs, outputs, watcher, user, NULL};
    opd_status status = attempt(check_memory, &run);
    status = status ? status : take_workspace(network, &run.workspace);
    if (status != OPD_OK)
        return status;
    status = run_steps(&run);
    return_workspace(network, run.workspace);
    return status;
}

opd_status opd_network_run(opd_network *network, const void *const *inputs, void *const *outputs)
{
    return opd_network_watch(network, inputs, outputs, NULL, NULL);
}
