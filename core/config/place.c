#include "place.h"

#include "../desc.h"
#include "../registry.h"
#include "../util/heap.h"

#include <string.h>

static opd_status query_copy(opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    const opd_place *place = setup->kernel->place;
    if (!(from->place == place && !to->place) && !(to->place == place && !from->place))
        return fail(OPD_DECLINED, "copies only between %s and the host", place->name);
    if (from->layout == OPD_STRIDED || !desc_same_storage(from, to))
        return fail(OPD_DECLINED, "does not change the layout");
    return OPD_OK;
}

static opd_status execute_copy(const opd_call *call)
{
    const opd_place *place = call->setup->kernel->place;
    const opd_desc *from = call->setup->inputs[0];
    return place->copy(place, from->place != NULL, call->outputs[0], call->inputs[0],
                       (size_t)desc_extent(from).high);
}

opd_status place_add(struct backend *backend, const opd_place *place)
{
    opd_context *context = backend->context;
    if (place->size < offsetof(opd_place, synchronize) + sizeof(void *) || !place->name ||
        !place->allocate || !place->release || !place->copy || !place->synchronize)
        return invalid("a place lacks its size, its name or a function");
    if (opd_context_place(context, place->name))
        return invalid("there is already a place '%s'", place->name);
    const opd_kernel copy = {.size = sizeof copy,
                             .op = "reorder",
                             .name = arena_print(&context->arena, "copy_%s", place->name),
                             .dtypes = ~0U,
                             .place = place,
                             .features = OPD_FEATURE_DEVICE,
                             .keeps_nan = true,
                             .query = query_copy,
                             .execute = execute_copy};
    TRY(registry_add_kernel(backend, &copy));
    return list_add(&context->places, &context->arena, place);
}

const opd_place *opd_context_place(const opd_context *context, const char *name)
{
    if (!context || !name)
        return NULL;
    FOR_EACH (const opd_place, place, &context->places)
        if (strcmp(place->name, name) == 0)
            return place;
    return NULL;
}

opd_status place_check(const opd_context *context, const opd_desc *desc)
{
    FOR_EACH (const opd_place, place, &context->places)
        if (place == desc->place)
            return OPD_OK;
    return desc->place ? invalid("its place belongs to another context") : OPD_OK;
}

opd_status place_allocate(const opd_context *context, const opd_desc *desc, void **memory)
{
    if (desc->place)
        return desc->place->allocate(desc->place, desc, memory);
    *memory = heap_allocate(&context->options, (size_t)desc_extent(desc).high);
    return *memory ? OPD_OK : OPD_OUT_OF_MEMORY;
}

void place_release(const opd_context *context, const opd_place *place, void *memory)
{
    if (!place)
        heap_release(&context->options, memory);
    else if (memory)
        place->release(place, memory);
}

opd_status opd_memory_allocate(opd_context *context, const opd_desc *desc, void **memory)
{
    if (!context || !memory)
        return invalid("opd_memory_allocate: context or memory is NULL");
    *memory = NULL;
    opd_desc checked;
    TRY(desc_import(&checked, desc, false));
    TRY(place_check(context, &checked));
    if (checked.layout == OPD_STRIDED || checked.layout == OPD_ANY)
        return invalid("cannot allocate a view, or the layout OPD_ANY");
    return place_allocate(context, &checked, memory);
}

void opd_memory_release(opd_context *context, const opd_desc *desc, void *memory)
{
    if (context && desc)
        place_release(context, desc->place, memory);
}

opd_status opd_context_synchronize(opd_context *context)
{
    if (!context)
        return invalid("opd_context_synchronize: context is NULL");
    opd_status result = OPD_OK;
    FOR_EACH (const opd_place, place, &context->places) {
        const opd_status status = place->synchronize(place);
        result = status == OPD_OK ? result : status;
    }
    return result;
}
