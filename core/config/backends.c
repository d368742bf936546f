#include "backends.h"

#include "../machine/cpu.h"
#include "../value.h"
#include "../words.h"
#include "loader.h"

#include <string.h>
#include <unistd.h>

static opd_status enable(struct registry *registry, const struct ini_entry *line)
{
    struct arena *arena = registry->arena;
    struct list names = {0};
    TRY(split_names(arena, line->value, &names));
    FOR_EACH (const char, name, &names) {
        struct backend *backend = registry_add_backend(registry, name);
        if (!backend)
            return OPD_OUT_OF_MEMORY;
        /* A file that the caller names takes the place of the configured one of its name. */
        const char *slash = strrchr(name, '/');
        if (backend->info.enabled && !(slash && backend->is_configured))
            continue;
        backend->info.enabled = true;
        backend->origin = line->origin;
        if (slash)
            backend->info.path = config_resolve_path(
                arena, line,
                arena_print(arena, "%.*s/%s.so", (int)(slash - name), name, backend->info.name));
    }
    return OPD_OK;
}

/* Gives each backend the first module of its name, and lists those that are not enabled. */
static opd_status discover(struct registry *registry, const char *folder)
{
    struct list names = {0};
    TRY(loader_list(registry->arena, folder, &names));
    FOR_EACH (const char, name, &names) {
        struct backend *backend = registry_add_backend(registry, name);
        if (!backend)
            return OPD_OUT_OF_MEMORY;
        if (!*backend->info.path) {
            backend->info.name = name;
            backend->info.path = arena_print(registry->arena, "%s/%s.so", folder, name);
        }
    }
    return OPD_OK;
}

static opd_status open_module(struct backend *backend, const struct config *config,
                              struct list *options, struct list *values)
{
    struct registry *registry = backend->registry;
    if (!*backend->info.path) {
        struct label folders = {""};
        FOR_EACH (const char, folder, &config->folders)
            label_list_add(&folders, folder);
        return fail(
            OPD_IO_ERROR, "there is no %s.so in %s%s", backend->info.name, folders.text,
            registry_suggest_backend(registry, (struct suggestion){.typed = backend->info.name})
                .text);
    }
    TRY(loader_open(backend->info.path, &backend->plugin));
    if (backend->plugin.version)
        backend->info.version = backend->plugin.version;
    return attrs_import(backend->plugin.options, registry->arena, options, values);
}

static opd_status register_and_start(struct backend *backend)
{
    const opd_plugin *plugin = &backend->plugin;
    for (const opd_schema *const *schema = plugin->ops; schema && *schema; schema++)
        TRY(registry_add_op(backend->registry, *schema, backend));
    for (const opd_kernel *const *kernel = plugin->kernels; kernel && *kernel; kernel++)
        TRY(registry_add_kernel(backend, *kernel));
    return plugin->start ? plugin->start(&backend->public) : OPD_OK;
}

static opd_status call_start(struct backend *backend, const struct config *config,
                             const struct list *values)
{
    struct registry *registry = backend->registry;
    const int ops = registry->ops.count, kernels = registry->kernels.count;
    const int places = registry->places.count;
    backend->public = (opd_backend){.size = sizeof(opd_backend),
                                    .host = registry->host,
                                    .name = backend->info.name,
                                    .options = list_items(values),
                                    .threads = config->threads,
                                    .isa = cpu_isa(&config->cpu),
                                    .flush_denormals = config->flush_denormals};
    backend->cpu = &config->cpu;
    clear_error();
    backend->starting = true;
    const opd_status status = register_and_start(backend);
    backend->starting = false;
    if (status != OPD_OK) {
        list_truncate(&registry->ops, ops);
        list_truncate(&registry->kernels, kernels);
        list_truncate(&registry->places, places);
        return fail(status, "it failed to start: %s", error_or("it gave no reason"));
    }
    backend->public.detail[OPD_DETAIL_SIZE - 1] = '\0';
    backend->info.detail = backend->public.detail;
    backend->info.loaded = true;
    return OPD_OK;
}

static opd_status start(struct backend *backend, const struct config *config)
{
    struct registry *registry = backend->registry;
    struct list options = {0}, values = {0};
    if (open_module(backend, config, &options, &values) == OPD_OK) {
        TRY(config_read_section(config, backend->info.name, &options, &values));
        if (call_start(backend, config, &values) == OPD_OK)
            return OPD_OK;
    }
    backend->info.detail = arena_text(registry->arena, opd_last_error());
    if (registry->arena->failed)
        return OPD_OUT_OF_MEMORY;
    warn_user(registry->options, "%s: backend '%s' is skipped: %s", backend->origin,
              backend->info.name, backend->info.detail);
    return OPD_OK;
}

/* Warns of sections that belong neither to the core nor to a known backend. */
static void check_sections(const struct registry *registry, const struct config *config)
{
    FOR_EACH (const struct ini_entry, entry, &config->entries) {
        if (entry->key && !*entry->section)
            warn_user(registry->options,
                      "%s: '%s' is ignored, because no [section] comes before it", entry->origin,
                      entry->key);
        if (entry->key || registry_find_backend(registry, entry->section))
            continue;
        struct suggestion suggestion = {.typed = entry->section};
        suggestion_offer(&suggestion, "plugins");
        suggestion_offer(&suggestion, "priority");
        suggestion_offer(&suggestion, "runtime");
        if (suggestion.distance > 0)
            warn_user(registry->options, "%s: unknown section [%s]%s", entry->origin,
                      entry->section, registry_suggest_backend(registry, suggestion).text);
    }
}

opd_status backends_start(struct registry *registry, const struct config *config)
{
    TRY(enable(registry, config->enable));
    FOR_EACH (struct backend, backend, &registry->backends)
        backend->is_configured = true;
    if (config->options->load)
        TRY(enable(registry, &(struct ini_entry){.origin = "the caller's list",
                                                 .value = config->options->load}));
    FOR_EACH (const char, folder, &config->folders)
        TRY(discover(registry, folder));
    FOR_EACH (struct backend, backend, &registry->backends)
        if (backend->info.enabled)
            TRY(start(backend, config));
    check_sections(registry, config);
    return OPD_OK;
}
