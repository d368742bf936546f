#include "memory.h"

#include "../../core/desc.h"
#include "../../util/heap.h"
#include "../runtime.h"

#include <string.h>

const opd_place *opd_context_place(const opd_context *context, const char *name)
{
    if (!context || !name)
        return NULL;
    FOR_EACH (const opd_place, place, &runtime_of(context)->registry.places)
        if (strcmp(place->name, name) == 0)
            return place;
    return NULL;
}

opd_status place_allocate(const opd_options *heap, const opd_desc *desc, void **memory)
{
    if (desc->place)
        return desc->place->allocate(desc->place, desc, memory);
    *memory = heap_allocate(heap, (size_t)desc_extent(desc).high);
    return *memory ? OPD_OK : OPD_OUT_OF_MEMORY;
}

void place_release(const opd_options *heap, const opd_place *place, void *memory)
{
    if (!place)
        heap_release(heap, memory);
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
    TRY(registry_check_place(&runtime_of(context)->registry, &checked));
    if (checked.layout == OPD_STRIDED || checked.layout == OPD_ANY)
        return invalid("cannot allocate a view, or the layout OPD_ANY");
    return place_allocate(&runtime_of(context)->options, &checked, memory);
}

void opd_memory_release(opd_context *context, const opd_desc *desc, void *memory)
{
    if (context && desc)
        place_release(&runtime_of(context)->options, desc->place, memory);
}

opd_status opd_context_synchronize(opd_context *context)
{
    if (!context)
        return invalid("opd_context_synchronize: context is NULL");
    opd_status result = OPD_OK;
    FOR_EACH (const opd_place, place, &runtime_of(context)->registry.places) {
        const opd_status status = place->synchronize(place);
        result = status == OPD_OK ? result : status;
    }
    return result;
}
