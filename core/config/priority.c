#include "priority.h"

#include "../util/words.h"

#include <ctype.h>
#include <string.h>

bool preference_covers(const struct preference *preference, const struct kernel *kernel)
{
    return preference->backend == kernel->backend &&
           (!preference->kernel || strcasecmp(preference->kernel, kernel->public.name) == 0);
}

static opd_status add(struct list *order, struct arena *arena, struct preference preference)
{
    FOR_EACH (const struct preference, earlier, order)
        if (earlier->backend == preference.backend && !earlier->kernel)
            return OPD_OK;
    const struct preference *kept = arena_copy(arena, &preference, sizeof preference);
    return kept ? list_add(order, arena, kept) : OPD_OUT_OF_MEMORY;
}

static opd_status add_named(const opd_context *context, struct arena *arena, const char *name,
                            struct list *order)
{
    const struct backend *backend = backend_find(context, name);
    if (!backend)
        return invalid("unknown backend '%s'%s", name,
                       backend_hint(context, (struct suggestion){.typed = name}).text);
    const char *colon = strchr(name, ':');
    return add(order, arena, (struct preference){backend, colon ? colon + 1 : NULL, true});
}

opd_status priority_parse(const opd_context *context, struct arena *arena, const char *backends,
                          struct list *order)
{
    struct list names = {0};
    TRY(split_names(arena, backends, &names));
    if (!names.count)
        return invalid("the list of backends is empty");
    FOR_EACH (const char, name, &names)
        TRY(add_named(context, arena, name, order));
    return OPD_OK;
}

static const struct ini_entry *find_line(const opd_context *context, const char *op)
{
    struct label key = label("%s", op);
    for (char *at = key.text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const struct ini_entry *line = config_find(&context->config, "priority", key.text);
    return line && *line->value ? line : NULL;
}

/* An enabled backend that did not load has had its warning. */
static void warn_if_useless(const opd_context *context, const struct op_type *type,
                            const struct preference *preference)
{
    const opd_backend_info *backend = &preference->backend->info;
    const char *origin = type->priority_line->origin;
    struct suggestion suggestion = {.typed = preference->kernel};
    FOR_EACH (const struct kernel, kernel, &type->kernels) {
        if (preference_covers(preference, kernel))
            return;
        if (kernel->backend == preference->backend)
            suggestion_offer(&suggestion, kernel->public.name);
    }
    if (!backend->enabled)
        opd_context_warn(context, "%s: backend '%s' is not in [plugins] enable", origin,
                         backend->name);
    else if (suggestion.nearest)
        opd_context_warn(context, "%s: %s has no kernel '%s'%s", origin, backend->name,
                         preference->kernel, suggestion_hint(&suggestion).text);
    else if (backend->loaded)
        opd_context_warn(context, "%s: %s has no kernel for %s", origin, backend->name,
                         type->schema.name);
}

opd_status priority_assign(opd_context *context, struct op_type *type)
{
    struct arena *arena = &context->arena;
    const struct ini_entry *own = find_line(context, type->schema.name), *line = own;
    if (!own && type->schema.gradient_of)
        line = find_line(context, type->schema.gradient_of);
    type->priority_line = line;

    struct list names = {0};
    if (line)
        TRY(split_names(arena, line->value, &names));
    FOR_EACH (const char, name, &names)
        if (add_named(context, arena, name, &type->order) == OPD_INVALID_ARGUMENT && own)
            opd_context_warn(context, "%s: %s", own->origin, opd_last_error());
    FOR_EACH (struct preference, preference, &type->order) {
        preference->named = own != NULL;
        if (own)
            warn_if_useless(context, type, preference);
    }

    FOR_EACH (const struct backend, backend, &context->backends)
        if (backend->info.enabled && (!line || context->config.fallback))
            TRY(add(&type->order, arena, (struct preference){.backend = backend}));
    return OPD_OK;
}

void priority_check_operators(const opd_context *context)
{
    FOR_EACH (const struct ini_entry, entry, &context->config.entries) {
        if (!entry->key || strcmp(entry->section, "priority") != 0)
            continue;
        bool known = false;
        FOR_EACH (const struct op_type, type, &context->ops)
            known |= strcasecmp(type->schema.name, entry->key) == 0;
        if (!known && !registry_find(context, entry->key))
            opd_context_warn(context, "%s: %s", entry->origin, opd_last_error());
    }
}
