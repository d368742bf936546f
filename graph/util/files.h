/* A model's files. */
#ifndef GRAPH_UTIL_FILES_H
#define GRAPH_UTIL_FILES_H

#include "scope.h"

#include <time.h>

struct file {
    int descriptor;
    int64_t bytes;
    struct timespec modified;
    const char *memory; /* Its contents, if it was given as those. */
    const char *what;   /* Its name in messages. */
};

/* The scope closes it. */
const struct file *file_open(struct scope *scope, const char *path, const char *what);
/* Fails if the file has changed since it was opened. It does not give up, so the core may call it.
 */
opd_status file_read(const struct file *file, int64_t position, void *to, size_t bytes);

#endif
