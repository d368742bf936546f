/* Saved winners: which entries of the tuning file hold for this context, and saving new ones. */
#ifndef CORE_TUNING_WINNERS_H
#define CORE_TUNING_WINNERS_H

#include "../util/list.h"

#include <stdatomic.h>

struct winner {
    const char *problem, *backend, *kernel;
    int line;
    const char *stale; /* Why it no longer holds, or NULL. */
    atomic_bool reported;
};

struct tuning {
    const char *processor, *threads, *backends; /* This context's, as an entry has them. */
    struct list winners;                        /* struct winner, for this many threads. */
};

struct kernel;

/* Once the backends have started. A file that cannot be used is only a warning. */
opd_status tuning_load(opd_context *context);

/* NULL if there is none that holds. A stale one gets a warning, the first time. */
const struct winner *tuning_find(const opd_context *context, const char *signature);
/* Warns, the first time, that its kernel cannot run. */
void tuning_reject(const opd_context *context, const struct winner *winner, const char *reason);

/* Keeps a choice with the plan, in case the plan is saved as a winner. */
opd_status tuning_note_choice(opd_plan *plan, const char *signature, const struct kernel *kernel);

#endif
