#include "order.h"

#include "words.h"

#include <string.h>

bool order_is_named(const struct list *order)
{
    return order->count && ((const struct preference *)order->items[0])->named;
}

opd_status order_add(struct list *order, struct arena *arena, struct preference preference)
{
    FOR_EACH (const struct preference, earlier, order)
        if (earlier->backend == preference.backend && !earlier->kernel)
            return OPD_OK;
    const struct preference *kept = arena_copy(arena, &preference, sizeof preference);
    return kept ? list_add(order, arena, kept) : OPD_OUT_OF_MEMORY;
}

opd_status order_add_named(const struct registry *registry, struct arena *arena, const char *name,
                           struct list *order)
{
    const struct backend *backend = registry_find_backend(registry, name);
    if (!backend)
        return invalid("unknown backend '%s'%s", name,
                       registry_suggest_backend(registry, (struct suggestion){.typed = name}).text);
    const char *colon = strchr(name, ':');
    return order_add(order, arena, (struct preference){backend, colon ? colon + 1 : NULL, true});
}

opd_status order_parse(const struct registry *registry, struct arena *arena, const char *backends,
                       struct list *order)
{
    struct list names = {0};
    TRY(split_names(arena, backends, &names));
    if (!names.count)
        return invalid("the list of backends is empty");
    FOR_EACH (const char, name, &names)
        TRY(order_add_named(registry, arena, name, order));
    return OPD_OK;
}
