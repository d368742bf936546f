/* Saved winners: which entries of the tuning file hold for a context, and saving new ones. */
#pragma once

#include "../../core/registry.h"

#include <stdatomic.h>

struct winner {
    const char *problem, *backend, *kernel;
    const char *origin; /* FILE:LINE */
    const char *stale;  /* Why it no longer holds, or NULL. */
    atomic_bool reported;
};

struct tuning {
    const opd_options *options;
    const char *path;                           /* NULL if there is no tuning file. */
    const char *processor, *threads, *backends; /* The context's, as an entry has them. */
    struct list winners;                        /* struct winner, for this many threads. */
};

/* The kernel that a plan has for one problem. */
struct choice {
    const char *signature;
    const struct kernel *kernel;
};

/* Once the backends have started. A file that cannot be used is only a warning. */
opd_status tuning_load(struct tuning *tuning, const struct registry *registry, const char *path,
                       int threads);

/* NULL if there is none that holds. A stale one gets a warning, the first time. */
const struct winner *tuning_find(const struct tuning *tuning, const char *signature);
/* Warns, the first time, that its kernel cannot run. */
void tuning_reject(const struct tuning *tuning, const struct winner *winner, const char *reason);

/* Writes an entry for each struct choice. */
opd_status tuning_save(const struct tuning *tuning, const struct list *choices,
                       double milliseconds);
