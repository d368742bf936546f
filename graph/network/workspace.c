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

/* An arena that has been outgrown once will be again, and fresh pages are slow to touch. So the
 * next has room to spare, which takes no pages until it is used. */
char *workspace_arena(struct workspace *w, size_t bytes)
{
    enum { MOST_SPARE_BYTES = 64 << 20 };
    if (bytes > w->arena_bytes || !w->arena) {
        if (w->arena) {
            scope_free(&w->scope, w->arena);
            bytes += bytes < MOST_SPARE_BYTES ? bytes : MOST_SPARE_BYTES;
        }
        w->arena = NULL; /* In case there is no memory for the next. */
        w->arena = scope_block(&w->scope, bytes);
        w->arena_bytes = bytes;
    }
    return w->arena;
}

static void fill(void *arg)
{
    struct workspace *w = arg;
    const opd_network *network = w->network;
    w->on_device = NEW(&w->scope, void *, network->device_buffers.count);
    for (int i = 0; i < network->device_buffers.count; i++) {
        const struct buffer *buffer = network->device_buffers.items[i];
        struct device_memory *d = NEW(&w->scope, struct device_memory, 1);
        must(opd_memory_allocate(w->scope.context, buffer->desc, &w->on_device[i]));
        *d = (struct device_memory){w->scope.context, buffer->desc, w->on_device[i]};
        scope_own(&w->scope, d, release_device_memory);
    }
    if (network->is_stage)
        return;
    const struct blueprint *b = network->blueprint;
    char *scratch = workspace_arena(w, network->info.memory_bytes) + network->arena_bytes;
    w->extents = NEW(&w->scope, struct extent, b->input_count + b->output_count);
    w->states = NEW(&w->scope, opd_state *, network->step_count);
    for (int i = 0; i < network->step_count; i++) {
        must(opd_state_create(network->info.nodes[i]->plan, scratch, &w->states[i]));
        scope_own(&w->scope, w->states[i], release_state);
    }
}

struct workspace *workspace_new(opd_context *context, const opd_network *network)
{
    struct workspace *w = scope_new(context, sizeof *w);
    if (!w)
        give_up(OPD_OUT_OF_MEMORY);
    w->network = network;
    const opd_status status = network ? attempt(fill, w) : OPD_OK;
    if (status != OPD_OK)
        scope_release(&w->scope);
    must(status);
    return w;
}

struct workspace *pool_take(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct workspace *w = pool->idle;
    pool->idle = w ? w->next : NULL;
    pthread_mutex_unlock(&pool->lock);
    return w;
}

void pool_put(struct pool *pool, struct workspace *w)
{
    if (!w)
        return;
    pthread_mutex_lock(&pool->lock);
    w->next = pool->idle;
    pool->idle = w;
    pthread_mutex_unlock(&pool->lock);
}

void pool_release(struct pool *pool)
{
    for (struct workspace *w = NULL; (w = pool_take(pool));)
        scope_release(&w->scope);
}
