#include "config.h"

#include "../kernel_type.h"
#include "../machine/affinity.h"
#include "../machine/cpu.h"
#include "../value.h"
#include "../words.h"
#include "prefix.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS, FALLBACK, CACHE_MB, ISA, FLUSH_DENORMALS, PRECISION };
static const char *const precisions[] = {"f32", "bf16", NULL};
static const opd_attr *const runtime_keys[] = {
    [THREADS] = OPD_ATTR("threads", OPD_ATTR_INT, .preset = "0", .max = MAX_THREADS),
    [FALLBACK] = OPD_ATTR("fallback", OPD_ATTR_BOOL, .preset = "true"),
    [CACHE_MB] = OPD_ATTR("cache_mb", OPD_ATTR_INT, .preset = "256", .max = 1 << 30),
    [ISA] = OPD_ATTR("isa", OPD_ATTR_CHOICE, .preset = "auto", .choices = cpu_levels),
    [FLUSH_DENORMALS] = OPD_ATTR("flush_denormals", OPD_ATTR_BOOL, .preset = "false"),
    [PRECISION] = OPD_ATTR("precision", OPD_ATTR_CHOICE, .preset = "f32", .choices = precisions),
    OPD_ATTR("tuning_file", OPD_ATTR_TEXT, .preset = NULL),
    NULL};

static const opd_attr *const plugins_keys[] = {OPD_ATTR("enable", OPD_ATTR_TEXT, .preset = NULL),
                                               OPD_ATTR("path", OPD_ATTR_TEXT, .preset = NULL),
                                               NULL};

static const char *nonempty_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static const char *locate(const struct config *config)
{
    struct arena *arena = config->arena;
    const char *named = config->options->config_path;
    named = named ? named : nonempty_variable("OPDOCK_CONFIG");
    if (named)
        return arena_text(arena, named);

    const char *xdg = nonempty_variable("XDG_CONFIG_HOME"), *home = nonempty_variable("HOME");
    const char *personal = "";
    if (xdg && xdg[0] == '/')
        personal = arena_print(arena, "%s/opdock/opdock.ini", xdg);
    else if (home && home[0] == '/')
        personal = arena_print(arena, "%s/.config/opdock/opdock.ini", home);
    /* A file that is there but unreadable counts, so that the user hears of it. */
    return access(personal, F_OK) == 0 ? personal : installed_ini_file(arena);
}

static bool has_key(const struct ini_entry *entry, const char *section, const char *key)
{
    return entry->key && strcmp(entry->key, key) == 0 && strcmp(entry->section, section) == 0;
}

const struct ini_entry *config_find(const struct config *config, const char *section,
                                    const char *key)
{
    for (int i = config->entries.count - 1; i >= 0; i--)
        if (has_key(config->entries.items[i], section, key))
            return config->entries.items[i];
    return NULL;
}

static void warn_of_repeats(const struct config *config)
{
    FOR_EACH (const struct ini_entry, entry, &config->entries) {
        const struct ini_entry *last =
            entry->key ? config_find(config, entry->section, entry->key) : entry;
        if (last != entry)
            warn_user(config->options, "%s: '%s' is ignored, because %s sets it again",
                      entry->origin, entry->key, last->origin);
    }
}

static opd_status read_value(struct arena *arena, const struct ini_entry *entry,
                             const opd_attr *attr, void **value)
{
    char *text = unquote(arena, entry->value);
    /* In a number or a choice these can only start a comment, even with no space before. */
    char *comment = attr->type == OPD_ATTR_TEXT ? NULL : strpbrk(text, ";#");
    if (comment)
        *comment = '\0';
    const opd_status status = value_parse(arena, attr, text, (const opd_value **)value);
    return status ? fail(status, "%s: %s: %s", entry->origin, entry->key, opd_last_error())
                  : OPD_OK;
}

opd_status config_read_section(const struct config *config, const char *section,
                               const struct list *attrs, struct list *values)
{
    FOR_EACH (const struct ini_entry, entry, &config->entries) {
        if (!entry->key || strcasecmp(entry->section, section) != 0)
            continue;
        struct label hint;
        const int index = attrs_find(attrs, entry->key, &hint);
        if (!attrs->count)
            warn_user(config->options, "%s: '%s' is ignored, because [%s] has no options",
                      entry->origin, entry->key, section);
        else if (index < 0)
            warn_user(config->options, "%s: unknown key '%s' in [%s]%s", entry->origin, entry->key,
                      section, hint.text);
        else
            TRY(read_value(config->arena, entry, attrs->items[index], &values->items[index]));
    }
    return OPD_OK;
}

static opd_status read_own_section(const struct config *config, const char *section,
                                   const opd_attr *const *keys, struct list *values)
{
    struct list attrs = {0};
    TRY(attrs_import(keys, config->arena, &attrs, values));
    return config_read_section(config, section, &attrs, values);
}

const char *config_resolve_path(struct arena *arena, const struct ini_entry *entry,
                                const char *path)
{
    const char *home = nonempty_variable("HOME");
    if (home && strncmp(path, "~/", 2) == 0)
        return arena_print(arena, "%s/%s", home, path + 2);
    if (path[0] == '/')
        return path;
    char here[PATH_MAX];
    const char *folder = entry->folder ? entry->folder : getcwd(here, sizeof here);
    return arena_print(arena, "%s/%s", folder ? folder : "", path);
}

static opd_status read_plugins(struct config *config)
{
    static const struct ini_entry everything_built = {.origin = "the built-in defaults",
                                                      .value = OPD_DEFAULT_BACKENDS};
    static const struct ini_entry no_folders = {.value = ""};
    struct arena *arena = config->arena;
    struct list values = {0}, folders = {0};
    TRY(read_own_section(config, "plugins", plugins_keys, &values));
    const struct ini_entry *enable = config_find(config, "plugins", "enable");
    config->enable = enable ? enable : &everything_built;

    const struct ini_entry *path = config_find(config, "plugins", "path");
    path = path ? path : &no_folders;
    TRY(split_list(arena, path->value, &folders));
    FOR_EACH (const char, folder, &folders) {
        const char *absolute = config_resolve_path(arena, path, folder);
        if (access(absolute, R_OK | X_OK) != 0)
            warn_user(config->options, "%s: cannot search %s: %s", path->origin, absolute,
                      strerror(errno));
        TRY(list_add(&config->folders, arena, absolute));
    }
    return list_add(&config->folders, arena, installed_plugin_folder(arena));
}

static int64_t number(const struct list *values, int index)
{
    return ((const opd_value *)values->items[index])->ints[0];
}

static opd_status read_runtime(struct config *config)
{
    struct list values = {0};
    TRY(read_own_section(config, "runtime", runtime_keys, &values));
    const int wanted = config->options->threads;
    if (wanted < 0 || wanted > MAX_THREADS)
        return invalid("threads: %d is not between 0 and %d", wanted, MAX_THREADS);
    config->threads = wanted ? wanted : (int)number(&values, THREADS);
    if (config->threads == 0)
        config->threads = allowed_threads(MAX_THREADS, config->options->ignores_omp_num_threads);
    config->fallback = number(&values, FALLBACK);
    config->cache_bytes = (size_t)number(&values, CACHE_MB) << 20;
    if (!cpu_describe(&config->cpu, (int)number(&values, ISA)))
        warn_user(config->options, "%s: isa = %s is for another kind of processor, and is ignored",
                  config_find(config, "runtime", "isa")->origin, cpu_levels[number(&values, ISA)]);
    config->flush_denormals = number(&values, FLUSH_DENORMALS);
    TRY(precision_check(config->options->precision));
    config->precision = config->options->precision   ? config->options->precision
                        : number(&values, PRECISION) ? OPD_BF16
                                                     : OPD_F32;

    const struct ini_entry *tuning = config_find(config, "runtime", "tuning_file");
    const char *name = tuning ? unquote(config->arena, tuning->value) : "";
    config->tuning_path = *name ? config_resolve_path(config->arena, tuning, name) : NULL;
    return OPD_OK;
}

opd_status config_read(struct config *config, const opd_options *options, struct arena *arena)
{
    *config = (struct config){options, .arena = arena};
    const char *text = config->options->config_text;
    config->path = locate(config);
    if (config->path)
        TRY(ini_read_file(config->arena, config->path, &config->entries));
    warn_of_repeats(config);
    if (text)
        TRY(ini_read_text(config->arena, "config_text", text, &config->entries));
    TRY(read_plugins(config));
    return read_runtime(config);
}
