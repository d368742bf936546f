/* The tuning file's text. After a first line with the version, each line is a comment or an entry:
 *
 *     problem | processor | threads | backends | winner | time
 */
#pragma once

#include "../../util/list.h"

enum { PROBLEM, PROCESSOR, THREADS, BACKENDS, WINNER, TIME, FIELD_COUNT };

struct tuning_line {
    int number;
    const char *text;
    bool damaged;
    const char *fields[FIELD_COUNT]; /* NULL unless it is a whole entry. */
};

/* A copy of `text` that can stand as a field. */
const char *tuning_field(struct arena *arena, const char *text);

/* Lists the lines after the first. A file that is missing or empty has none. */
opd_status tuning_file_read(struct arena *arena, const char *path, struct list *lines);

/* Adds entries, each in place of any with the same problem, processor and threads. Writers take
 * turns, and a reader sees the file before or after, never in between. */
opd_status tuning_file_update(struct arena *arena, const char *path, const struct list *entries);
