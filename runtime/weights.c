#include "weights.h"

#include "../core/desc.h"
#include "../core/machine/lock.h"
#include "../util/heap.h"
#include "../util/lru.h"
#include "execute/memory.h"

#include <inttypes.h>
#include <string.h>

struct packing {
    struct packing *next;
    long plans; /* Those that use it. */
    const opd_place *place;
    void *memory;
    char key[];
};

struct source {
    const void *data;
    opd_ownership ownership;
    opd_reader *read;
    void *user;
    bool is_blank;
};

static opd_status take_data(opd_weights *weights, const char *data, opd_ownership ownership)
{
    const struct extent extent = desc_extent(&weights->desc);
    const size_t bytes = (size_t)(extent.high - extent.low);
    if (bytes && !data)
        return invalid("opd_weights_create: data is NULL");
    if (ownership == OPD_BORROW && (uintptr_t)data & (opd_element_bytes(weights->desc.dtype) - 1))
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
    weights->is_blank = source->is_blank;
    if (!source->read && !source->is_blank)
        TRY(take_data(weights, source->data, source->ownership));
    else if (source->read && desc_extent(&weights->desc).low < 0)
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
    if (checked.place || !opd_has_strides(&checked))
        return invalid("constant weights start in plain host memory, not as %s",
                       layout_label(&checked).text);

    struct arena arena = {&runtime_of(context)->options, .block_bytes = 512};
    opd_weights *made = arena_allocate(&arena, sizeof *made);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    made->runtime = runtime_retain(runtime_of(context));
    made->arena = arena;
    static atomic_long made_so_far;
    made->serial = ++made_so_far;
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

opd_status opd_weights_create_blank(opd_context *context, const opd_desc *desc,
                                    opd_weights **weights)
{
    return create(context, desc, &(struct source){.is_blank = true}, weights);
}

/* Any failure but a lack of memory becomes OPD_IO_ERROR, which no other kernel could get round. */
opd_status weights_read(const opd_weights *weights, const void **data, void **held)
{
    *held = NULL;
    if (weights->is_blank)
        return invalid("it needs the values of weights that are blank");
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

opd_status weights_keep(struct packings *held, opd_weights *weights, void **data)
{
    if (*data || !weights->read)
        return OPD_OK;
    TRY(weights_find_packing(held, weights, "", data));
    if (*data)
        return OPD_OK;
    TRY(weights_read(weights, &(const void *){NULL}, data));
    return weights_add_packing(held, weights, &(struct packing_form){.key = ""}, data);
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

static void free_packings(const struct runtime *runtime, struct packing *packing)
{
    for (struct packing *next = NULL; packing; packing = next) {
        next = packing->next;
        place_release(&runtime->options, packing->place, packing->memory);
        heap_release(&runtime->options, packing);
    }
}

void weights_release(opd_weights *weights)
{
    if (--weights->references > 0)
        return;
    struct runtime *runtime = weights->runtime;
    free_packings(runtime, weights->packings);
    arena_release(&weights->arena);
    runtime_release(runtime);
}

/* A plan's use of one packing. */
struct hold {
    struct hold *next;
    struct packing *packing;
};

static bool hold_locked(struct packings *held, struct hold *hold, const opd_weights *weights,
                        const char *key)
{
    for (struct packing *packing = weights->packings; packing; packing = packing->next)
        if (strcmp(packing->key, key) == 0) {
            packing->plans++;
            *hold = (struct hold){held->first, packing};
            held->first = hold;
            return true;
        }
    return false;
}

opd_status weights_find_packing(struct packings *held, opd_weights *weights, const char *key,
                                void **memory)
{
    struct hold *hold = arena_copy(held->arena, NULL, sizeof *hold);
    if (!hold)
        return OPD_OUT_OF_MEMORY;
    lock(LOCK_TABLES);
    *memory = hold_locked(held, hold, weights, key) ? hold->packing->memory : NULL;
    unlock(LOCK_TABLES);
    return OPD_OK;
}

opd_status weights_add_packing(struct packings *held, opd_weights *weights,
                               const struct packing_form *form, void **memory)
{
    const struct runtime *runtime = weights->runtime;
    const size_t key_bytes = strlen(form->key) + 1;
    struct hold *hold = arena_copy(held->arena, NULL, sizeof *hold);
    struct packing *packing =
        hold ? heap_allocate(&runtime->options, sizeof *packing + key_bytes) : NULL;
    if (!packing) {
        place_release(&runtime->options, form->place, *memory);
        return OPD_OUT_OF_MEMORY;
    }
    *packing = (struct packing){NULL, 0, form->place, *memory};
    memcpy(packing->key, form->key, key_bytes);
    lock(LOCK_TABLES);
    const bool is_late = hold_locked(held, hold, weights, form->key);
    if (!is_late) {
        packing->next = weights->packings;
        weights->packings = packing;
        hold_locked(held, hold, weights, form->key);
    }
    unlock(LOCK_TABLES);
    *memory = hold->packing->memory;
    free_packings(runtime, is_late ? packing : NULL);
    return OPD_OK;
}

void packings_release(struct packings *held)
{
    if (!held->first)
        return;
    lock(LOCK_TABLES);
    for (; held->first; held->first = held->first->next)
        held->first->packing->plans--;
    unlock(LOCK_TABLES);
}

void weights_trim(opd_weights *weights)
{
    struct packing *unused = NULL;
    bool any_used = false;
    lock(LOCK_TABLES);
    for (const struct packing *packing = weights->packings; packing; packing = packing->next)
        any_used |= packing->plans > 0;
    for (struct packing **link = &weights->packings; any_used && *link;) {
        struct packing *packing = *link;
        if (packing->plans) {
            link = &packing->next;
            continue;
        }
        *link = packing->next;
        packing->next = unused;
        unused = packing;
    }
    unlock(LOCK_TABLES);
    free_packings(weights->runtime, unused);
}

const char *packing_key(struct arena *arena, const char *earlier, const opd_desc *view,
                        const char *target)
{
    const size_t bytes = (size_t)view->quant_count * sizeof(float);
    const struct piece quantization[] = {{&view->quant_axis, sizeof view->quant_axis},
                                         {view->scales, view->scales ? bytes : 0},
                                         {view->zero_points, view->zero_points ? bytes : 0}};
    const opd_desc strided = opd_on_host(view, OPD_STRIDED);
    return arena_print(arena, "(%s) as %s, %s, %s, scales %" PRIx64 ", to %s",
                       earlier ? earlier : "", opd_dtype_name(view->dtype),
                       opd_shape_text(view).text, layout_label(&strided).text,
                       lru_key(quantization, 3).hash, target);
}
