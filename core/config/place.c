#include "place.h"

#include "../desc.h"

#include <string.h>

static opd_status query_copy(opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    const opd_place *place = setup->kernel->place;
    if (!(from->place == place && !to->place) && !(to->place == place && !from->place))
        return fail(OPD_DECLINED, "copies only between %s and the host", place->name);
    if (from->layout == OPD_STRIDED || !opd_same_storage(from, to))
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
    struct registry *registry = backend->registry;
    if (place->size < offsetof(opd_place, synchronize) + sizeof(void *) || !place->name ||
        !place->allocate || !place->release || !place->copy || !place->synchronize)
        return invalid("a place lacks its size, its name or a function");
    FOR_EACH (const opd_place, other, &registry->places)
        if (strcmp(other->name, place->name) == 0)
            return invalid("there is already a place '%s'", place->name);
    const opd_kernel copy = {.size = sizeof copy,
                             .op = "reorder",
                             .name = arena_print(registry->arena, "copy_%s", place->name),
                             .dtypes = ~0U,
                             .place = place,
                             .features = OPD_FEATURE_DEVICE,
                             .keeps_nan = true,
                             .query = query_copy,
                             .execute = execute_copy};
    TRY(registry_add_kernel(backend, &copy));
    return list_add(&registry->places, registry->arena, place);
}
