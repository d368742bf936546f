/* Zeroed memory that is released all at once. Not thread-safe. */
#ifndef UTIL_ARENA_H
#define UTIL_ARENA_H

#include "error.h"

struct arena {
    const opd_options *heap;
    size_t block_bytes; /* What it takes at a time. 0: a page. */
    struct block *blocks;
    size_t bytes; /* Taken from the heap. */
    bool failed;  /* Some request was refused. */
};

void *arena_allocate(struct arena *arena, size_t bytes);
/* Aligned for any type, where arena_allocate aligns to a cache line. A NULL `source` is zeros. */
void *arena_copy(struct arena *arena, const void *source, size_t bytes);
/* Gives "" when memory runs out, so check `failed` once, at the end. */
char *arena_print(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* The same for one string, which is several times quicker. */
char *arena_text(struct arena *arena, const char *text);
/* The arena may itself lie in one of its blocks. */
void arena_release(struct arena *arena);

#endif
