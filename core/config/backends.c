#include "backends.h"

#include "../registry.h"
#include "../util/value.h"
#include "../util/words.h"
#include "loader.h"

#include <string.h>
#include <unistd.h>

/* The NAME in [FOLDER/]NAME[.so][:KERNEL]. */
static struct label bare_name(const char *spelling)
{
    const char *slash = strrchr(spelling, '/');
    const char *name = slash ? slash + 1 : spelling;
    int length = (int)strcspn(name, ":");
    if (length > 3 && strncasecmp(name + length - 3, ".so", 3) == 0)
        length -= 3;
    return label("%.*s", length, name);
}

struct backend *backend_find(const opd_context *context, const char *name)
{
    const struct label bare = bare_name(name);
    FOR_EACH (struct backend, backend, &context->backends)
        if (strcasecmp(backend->info.name, bare.text) == 0)
            return backend;
    return NULL;
}

struct label backend_hint(const opd_context *context, struct suggestion suggestion)
{
    FOR_EACH (const struct backend, backend, &context->backends)
        if (*backend->info.path)
            suggestion_offer(&suggestion, backend->info.name);
    return suggestion_hint(&suggestion);
}

/* The backend of that name, added to the list if it is new; NULL if memory runs out. */
static struct backend *enlist(opd_context *context, const char *name)
{
    struct backend *backend = backend_find(context, name);
    if (backend)
        return backend;
    backend = arena_allocate(&context->arena, sizeof *backend);
    if (!backend)
        return NULL;
    backend->context = context;
    backend->info =
        (opd_backend_info){.size = sizeof(opd_backend_info),
                           .name = arena_print(&context->arena, "%s", bare_name(name).text),
                           .path = "",
                           .version = "",
                           .detail = "not in [plugins] enable"};
    return list_add(&context->backends, &context->arena, backend) == OPD_OK ? backend : NULL;
}

static opd_status enable(opd_context *context, const struct ini_entry *line)
{
    struct arena *arena = &context->arena;
    struct list names = {0};
    TRY(split_names(arena, line->value, &names));
    FOR_EACH (const char, name, &names) {
        struct backend *backend = enlist(context, name);
        if (!backend)
            return OPD_OUT_OF_MEMORY;
        if (backend->info.enabled)
            continue;
        backend->info.enabled = true;
        backend->origin = line->origin;
        const char *slash = strrchr(name, '/');
        if (slash)
            backend->info.path = config_resolve_path(
                arena, line,
                arena_print(arena, "%.*s/%s.so", (int)(slash - name), name, backend->info.name));
    }
    return OPD_OK;
}

/* Gives each backend the first module of its name, and lists those that are not enabled. */
static opd_status discover(opd_context *context, const char *folder)
{
    struct list names = {0};
    TRY(loader_list(&context->arena, folder, &names));
    FOR_EACH (const char, name, &names) {
        struct backend *backend = enlist(context, name);
        if (!backend)
            return OPD_OUT_OF_MEMORY;
        if (!*backend->info.path) {
            backend->info.name = name;
            backend->info.path = arena_print(&context->arena, "%s/%s.so", folder, name);
        }
    }
    return OPD_OK;
}

static opd_status open_module(struct backend *backend, struct list *options, struct list *values)
{
    opd_context *context = backend->context;
    if (!*backend->info.path) {
        struct label folders = {""};
        FOR_EACH (const char, folder, &context->config.folders)
            label_list_add(&folders, folder);
        return fail(OPD_IO_ERROR, "there is no %s.so in %s%s", backend->info.name, folders.text,
                    backend_hint(context, (struct suggestion){.typed = backend->info.name}).text);
    }
    TRY(loader_open(backend->info.path, &backend->plugin));
    if (backend->plugin.version)
        backend->info.version = backend->plugin.version;
    return attrs_import(backend->plugin.options, &context->arena, options, values);
}

static opd_status register_and_start(struct backend *backend)
{
    const opd_plugin *plugin = &backend->plugin;
    for (const opd_schema *const *schema = plugin->ops; schema && *schema; schema++)
        TRY(registry_add_op(backend->context, *schema, &(struct op_rules){.is_foreign = true}));
    for (const opd_kernel *const *kernel = plugin->kernels; kernel && *kernel; kernel++)
        TRY(registry_add_kernel(backend, *kernel));
    return plugin->start ? plugin->start(&backend->public) : OPD_OK;
}

static opd_status call_start(struct backend *backend, const struct list *values)
{
    opd_context *context = backend->context;
    const int ops = context->ops.count, kernels = context->kernels.count;
    const int places = context->places.count;
    backend->public = (opd_backend){.size = sizeof(opd_backend),
                                    .host = &host_table,
                                    .name = backend->info.name,
                                    .options = list_items(values),
                                    .threads = context->config.threads,
                                    .isa = context->config.isa,
                                    .flush_denormals = context->config.flush_denormals};
    clear_error();
    backend->starting = true;
    const opd_status status = register_and_start(backend);
    backend->starting = false;
    if (status != OPD_OK) {
        list_truncate(&context->ops, ops);
        list_truncate(&context->kernels, kernels);
        list_truncate(&context->places, places);
        return fail(status, "it failed to start: %s", error_or("it gave no reason"));
    }
    backend->public.detail[OPD_DETAIL_SIZE - 1] = '\0';
    backend->info.detail = backend->public.detail;
    backend->info.loaded = true;
    return OPD_OK;
}

static opd_status start(struct backend *backend)
{
    opd_context *context = backend->context;
    struct list options = {0}, values = {0};
    if (open_module(backend, &options, &values) == OPD_OK) {
        TRY(config_read_section(context, backend->info.name, &options, &values));
        if (call_start(backend, &values) == OPD_OK)
            return OPD_OK;
    }
    backend->info.detail = arena_print(&context->arena, "%s", opd_last_error());
    if (context->arena.failed)
        return OPD_OUT_OF_MEMORY;
    opd_context_warn(context, "%s: backend '%s' is skipped: %s", backend->origin,
                     backend->info.name, backend->info.detail);
    return OPD_OK;
}

opd_status backends_start(opd_context *context)
{
    TRY(enable(context, context->config.enable));
    if (context->options.load)
        TRY(enable(context, &(struct ini_entry){.origin = "the caller's list",
                                                .value = context->options.load}));
    FOR_EACH (const char, folder, &context->config.folders)
        TRY(discover(context, folder));
    FOR_EACH (struct backend, backend, &context->backends)
        if (backend->info.enabled)
            TRY(start(backend));
    config_check_sections(context);
    return OPD_OK;
}

void backends_stop(opd_context *context)
{
    for (int i = context->backends.count - 1; i >= 0; i--) {
        struct backend *backend = context->backends.items[i];
        if (backend->info.loaded && backend->plugin.stop)
            backend->plugin.stop(&backend->public);
    }
}
