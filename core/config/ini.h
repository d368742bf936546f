/* The syntax of ini files, as people and their editors write them. */
#pragma once

#include "../../util/list.h"

struct ini_entry {
    const char *origin; /* FILE:LINE */
    const char *folder; /* What its relative paths start from. */
    const char *section;
    const char *key;   /* NULL for the line that opens a section. */
    const char *value; /* Without its comment, but with any quotes. */
};

/* These add a struct ini_entry for each line that says something, names in lower case. */
opd_status ini_read_file(struct arena *arena, const char *path, struct list *entries);
opd_status ini_read_text(struct arena *arena, const char *name, const char *text,
                         struct list *entries);
