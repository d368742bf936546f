/* Where a model's bytes are read from: an open file, memory, or the application. */
#pragma once

#include "scope.h"

#include <time.h>

struct file {
    int descriptor; /* -1 if it has none. */
    int64_t bytes;
    struct timespec modified;
    const char *memory; /* Its contents, if they are in memory. */
    bool is_mapped;     /* `memory` maps a file, so a page that has been read need not stay. */
    const char *what;   /* Its name in messages. */
    /* For contents that are neither in a file of ours nor in memory. */
    opd_status (*read)(void *user, size_t offset, void *data, size_t bytes);
    void *user;
};

/* The scope closes it, unless file_close has. */
struct file *file_open(struct scope *scope, const char *path, const char *what);
/* Gives up if the file has changed since it was opened: what was read may mix two versions. */
void file_close(struct file *file);
/* It does not give up, so the core may call it. */
opd_status file_read(const struct file *file, int64_t position, void *to, size_t bytes);
