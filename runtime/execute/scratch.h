/* Scratch for executions that bring none. It belongs to the context and not to a plan, so that
 * successive layers reuse memory that is still in cache, and a thousand cached plans do not hold a
 * thousand buffers. */
#pragma once

#include <opdock/opdock.h>

struct scratch_pool {
    const opd_options *heap;
    struct scratch *idle; /* Under LOCK_TABLES. */
};

/* NULL comes with a message. */
char *scratch_take(struct scratch_pool *pool, size_t bytes);
void scratch_return(struct scratch_pool *pool, char *memory);
/* Frees the idle scratch that has exactly this size, or all of it for 0. */
void scratch_trim(struct scratch_pool *pool, size_t bytes);
