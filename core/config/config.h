/* Where the ini file is, and what its keys mean. */
#pragma once

#include "ini.h"

struct config {
    const opd_options *options;
    struct arena *arena;
    const char *path;    /* NULL: the built-in defaults. */
    struct list entries; /* struct ini_entry; of two with one key, the later counts. */

    const struct ini_entry *enable;
    struct list folders; /* Absolute paths to search for modules, the installed folder last. */
    int threads;
    bool fallback, flush_denormals;
    opd_dtype precision;
    size_t cache_bytes;
    opd_cpu cpu;
    const char *tuning_path;
};

/* Finds and reads the file, and the options' own text. */
opd_status config_read(struct config *config, const opd_options *options, struct arena *arena);

const struct ini_entry *config_find(const struct config *config, const char *section,
                                    const char *key);
/* Overwrites `values`, which start as the presets of `attrs`, with what a section sets. */
opd_status config_read_section(const struct config *config, const char *section,
                               const struct list *attrs, struct list *values);
/* `path` made absolute, starting from the entry's file. */
const char *config_resolve_path(struct arena *arena, const struct ini_entry *entry,
                                const char *path);
