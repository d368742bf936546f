#include "priority.h"

#include "../order.h"
#include "../words.h"

#include <ctype.h>
#include <string.h>

static const struct ini_entry *find_line(const struct config *config, const char *op)
{
    struct label key = label("%s", op);
    for (char *at = key.text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const struct ini_entry *line = config_find(config, "priority", key.text);
    return line && *line->value ? line : NULL;
}

/* Warns of a name in a priority line that stands for no kernel. It is silent about an enabled
 * backend that did not load, since that has had a warning of its own. */
static void warn_if_useless(const struct registry *registry, const struct op_type *type,
                            const struct preference *preference, const char *origin)
{
    const opd_backend_info *backend = &preference->backend->info;
    struct suggestion suggestion = {.typed = preference->kernel};
    FOR_EACH (const struct kernel, kernel, &type->kernels) {
        if (preference_covers(preference, kernel))
            return;
        if (kernel->backend == preference->backend)
            suggestion_offer(&suggestion, kernel->public.name);
    }
    if (!backend->enabled)
        warn_user(registry->options, "%s: backend '%s' is not in [plugins] enable", origin,
                  backend->name);
    else if (suggestion.nearest)
        warn_user(registry->options, "%s: %s has no kernel '%s'%s", origin, backend->name,
                  preference->kernel, suggestion_hint(&suggestion).text);
    else if (backend->loaded)
        warn_user(registry->options, "%s: %s has no kernel for %s", origin, backend->name,
                  type->name);
}

static opd_status assign(const struct registry *registry, const struct config *config,
                         struct op_type *type)
{
    struct arena *arena = registry->arena;
    const struct ini_entry *own = find_line(config, type->name), *line = own;
    if (!own && type->schema.gradient_of)
        line = find_line(config, type->schema.gradient_of);
    type->order_origin = line ? arena_print(arena, "[priority] %s, %s", line->key, line->origin)
                              : arena_print(arena, "[plugins] enable, %s", config->enable->origin);

    struct list names = {0};
    if (line)
        TRY(split_names(arena, line->value, &names));
    FOR_EACH (const char, name, &names)
        if (order_add_named(registry, arena, name, &type->order) == OPD_INVALID_ARGUMENT && own)
            warn_user(registry->options, "%s: %s", own->origin, opd_last_error());
    FOR_EACH (struct preference, preference, &type->order) {
        preference->named = own != NULL;
        if (own)
            warn_if_useless(registry, type, preference, own->origin);
    }

    FOR_EACH (const struct backend, backend, &registry->backends)
        if (backend->info.enabled && (!line || config->fallback))
            TRY(order_add(&type->order, arena, (struct preference){.backend = backend}));
    return OPD_OK;
}

static void check_operators(const struct registry *registry, const struct config *config)
{
    FOR_EACH (const struct ini_entry, entry, &config->entries) {
        if (!entry->key || strcmp(entry->section, "priority") != 0)
            continue;
        bool known = false;
        FOR_EACH (const struct op_type, type, &registry->ops)
            known |= strcasecmp(type->name, entry->key) == 0;
        if (!known && !registry_find_op(registry, entry->key))
            warn_user(registry->options, "%s: %s", entry->origin, opd_last_error());
    }
}

opd_status priority_assign(struct registry *registry, const struct config *config)
{
    FOR_EACH (struct op_type, type, &registry->ops)
        TRY(assign(registry, config, type));
    check_operators(registry, config);
    return OPD_OK;
}
