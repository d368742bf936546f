#include "weights.h"

#include "../desc.h"
#include "../util/heap.h"
#include "../util/lock.h"
#include "memory.h"

#include <string.h>

struct packing {
    struct packing *next;
    const opd_place *place;
    void *memory;
    char key[];
};

struct source {
    const void *data;
    opd_ownership ownership;
    opd_reader *read;
    void *user;
};

static opd_status take_data(opd_weights *weights, const char *data, opd_ownership ownership)
{
    const struct extent extent = desc_extent(&weights->desc);
    const size_t bytes = (size_t)(extent.high - extent.low);
    if (bytes && !data)
        return invalid("opd_weights_create: data is NULL");
    if (ownership == OPD_BORROW && (uintptr_t)data % dtype_bytes(weights->desc.dtype))
        return invalid("opd_weights_create: data is not aligned to its elements");
    weights->data = data;
    if (ownership != OPD_BORROW && bytes) {
        const char *copy = arena_copy(&weights->arena, data + extent.low, bytes);
        if (!copy)
            return OPD_OUT_OF_MEMORY;
        weights->data = copy - extent.low;
    }
    return OPD_OK;
}

static opd_status take_source(opd_weights *weights, const struct source *source)
{
    weights->read = source->read;
    weights->user = source->user;
    if (!source->read)
        TRY(take_data(weights, source->data, source->ownership));
    else if (desc_extent(&weights->desc).low < 0)
        return invalid("opd_weights_create_lazy: a stride is negative");
    return desc_keep_quantization(&weights->desc, &weights->arena);
}

static opd_status create(opd_context *context, const opd_desc *desc, const struct source *source,
                         opd_weights **weights)
{
    if (weights)
        *weights = NULL;
    if (!context || !weights)
        return invalid("opd_weights_create: context or weights is NULL");
    opd_desc checked;
    TRY(desc_import(&checked, desc, false));
    if (checked.place || !desc_has_strides(&checked))
        return invalid("constant weights start in plain host memory, not as %s",
                       layout_label(&checked).text);

    struct arena arena = {.heap = &runtime_of(context)->options};
    opd_weights *made = arena_allocate(&arena, sizeof *made);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    made->runtime = runtime_retain(runtime_of(context));
    made->arena = arena;
    made->users = 1;
    made->references = 1;
    made->desc = checked;
    const opd_status status = take_source(made, source);
    if (status == OPD_OK)
        *weights = made;
    else
        weights_release(made);
    return status;
}

opd_status opd_weights_create(opd_context *context, const opd_desc *desc, const void *data,
                              opd_ownership ownership, opd_weights **weights)
{
    return create(context, desc, &(struct source){.data = data, .ownership = ownership}, weights);
}

opd_status opd_weights_create_lazy(opd_context *context, const opd_desc *desc, opd_reader *read,
                                   void *user, opd_weights **weights)
{
    if (weights)
        *weights = NULL;
    if (!read)
        return invalid("opd_weights_create_lazy: read is NULL");
    return create(context, desc, &(struct source){.read = read, .user = user}, weights);
}

/* Any failure but a lack of memory becomes OPD_IO_ERROR, which no other kernel could get round. */
opd_status weights_read(const opd_weights *weights, const void **data, void **held)
{
    *held = NULL;
    if (*data || !weights->read)
        return OPD_OK;
    *data = *held =
        heap_allocate(&weights->runtime->options, (size_t)desc_extent(&weights->desc).high);
    const opd_status status = *held ? weights->read(weights->user, *held) : OPD_OUT_OF_MEMORY;
    if (status == OPD_OK)
        return OPD_OK;
    heap_release(&weights->runtime->options, *held);
    *held = NULL;
    return fail(status == OPD_OUT_OF_MEMORY ? status : OPD_IO_ERROR, "%s",
                error_or("the weights could not be read"));
}

opd_status weights_keep(opd_weights *weights, void **data)
{
    if (*data || !weights->read || (*data = weights_find_packing(weights, "")))
        return OPD_OK;
    TRY(weights_read(weights, &(const void *){NULL}, data));
    return weights_add_packing(weights, "", NULL, data);
}

opd_weights *weights_add_user(opd_weights *weights)
{
    weights->users++;
    return weights;
}

opd_weights *weights_retain(opd_weights *weights)
{
    weights->references++;
    return weights;
}

void weights_release(opd_weights *weights)
{
    if (--weights->references > 0)
        return;
    struct runtime *runtime = weights->runtime;
    for (struct packing *packing = weights->packings, *next = NULL; packing; packing = next) {
        next = packing->next;
        place_release(&runtime->options, packing->place, packing->memory);
        heap_release(&runtime->options, packing);
    }
    arena_release(&weights->arena);
    runtime_release(runtime);
}

static void *find_locked(const opd_weights *weights, const char *key)
{
    for (const struct packing *packing = weights->packings; packing; packing = packing->next)
        if (strcmp(packing->key, key) == 0)
            return packing->memory;
    return NULL;
}

void *weights_find_packing(opd_weights *weights, const char *key)
{
    lock(LOCK_TABLES);
    void *memory = find_locked(weights, key);
    unlock(LOCK_TABLES);
    return memory;
}

opd_status weights_add_packing(opd_weights *weights, const char *key, const opd_place *place,
                               void **memory)
{
    const struct runtime *runtime = weights->runtime;
    const size_t key_bytes = strlen(key) + 1;
    struct packing *packing = heap_allocate(&runtime->options, sizeof *packing + key_bytes);
    if (!packing) {
        place_release(&runtime->options, place, *memory);
        return OPD_OUT_OF_MEMORY;
    }
    lock(LOCK_TABLES);
    void *earlier = find_locked(weights, key);
    if (!earlier) {
        *packing = (struct packing){weights->packings, place, *memory};
        memcpy(packing->key, key, key_bytes);
        weights->packings = packing;
    }
    unlock(LOCK_TABLES);
    if (earlier) {
        heap_release(&runtime->options, packing);
        place_release(&runtime->options, place, *memory);
        *memory = earlier;
    }
    return OPD_OK;
}

const char *packing_key(struct arena *arena, const opd_desc *source, const char *target)
{
    opd_desc view = *source;
    view.layout = OPD_STRIDED;
    return arena_print(arena, "%s, %s, %s, to %s", opd_dtype_name(view.dtype),
                       shape_label(&view).text, layout_label(&view).text, target);
}
