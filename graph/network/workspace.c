#include "network.h"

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

static void add_own_memory(struct making *m, struct workspace *w)
{
    const opd_network *network = m->network;
    const struct part *whole = &network->model->whole;
    w->arena = scope_block(&m->scope, network->arena_bytes + network->scratch_bytes);
    w->extents = NEW(&m->scope, struct extent, whole->inputs.count + whole->outputs.count);
    w->states = NEW(&m->scope, opd_state *, network->steps.count);
    for (int i = 0; i < network->steps.count; i++) {
        must(opd_state_create(network->info.nodes[i]->plan, w->arena + network->arena_bytes,
                              &w->states[i]));
        scope_own(&m->scope, w->states[i], release_state);
    }
}

static void fill_workspace(void *arg)
{
    struct making *m = arg;
    const opd_network *network = m->network;
    struct workspace *w = m->made = NEW(&m->scope, struct workspace, 1);
    w->on_device = NEW(&m->scope, void *, network->device_buffers.count);
    for (int i = 0; i < network->device_buffers.count; i++) {
        const struct buffer *buffer = network->device_buffers.items[i];
        struct device_memory *d = NEW(&m->scope, struct device_memory, 1);
        must(opd_memory_allocate(m->scope.context, buffer->desc, &w->on_device[i]));
        *d = (struct device_memory){m->scope.context, buffer->desc, w->on_device[i]};
        scope_own(&m->scope, d, release_device_memory);
    }
    if (!network->is_stage)
        add_own_memory(m, w);
    w->scope = m->scope;
}

opd_status take_workspace(opd_network *network, struct workspace **workspace)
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

void return_workspace(opd_network *network, struct workspace *workspace)
{
    pthread_mutex_lock(&network->lock);
    workspace->next = network->idle;
    network->idle = workspace;
    pthread_mutex_unlock(&network->lock);
}

void workspaces_release(opd_network *network)
{
    for (struct workspace *w = network->idle, *next = NULL; w; w = next) {
        next = w->next;
        scope_release(&w->scope);
    }
}
