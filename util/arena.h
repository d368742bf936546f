/* Memory that is released all at once. Not thread-safe. */
#pragma once

#include "heap.h"

struct arena {
    const opd_options *heap;
    size_t block_bytes; /* What it takes at a time. 0: a page. */
    struct block *blocks;
    char *end; /* Of the block that small requests share, whose last `room` bytes are free. */
    size_t room;
    size_t bytes; /* Taken from the heap. */
    bool failed;  /* Some request was refused. */
};

/* These two do not clear the memory. The second gives a block of its own, aligned to ALIGNMENT. */
void *arena_take(struct arena *arena, size_t bytes, size_t alignment);
void *arena_block(struct arena *arena, size_t bytes);
/* Hands such a block to another arena on the same heap, or with a NULL `to` releases it. */
void arena_move(struct arena *from, struct arena *to, const void *memory);
/* Zeroed, and aligned to a cache line. */
void *arena_allocate(struct arena *arena, size_t bytes);
/* Aligned for any type. A NULL `source` stands for zeros. */
void *arena_copy(struct arena *arena, const void *source, size_t bytes);
/* Gives "" when memory runs out, so check `failed` once, at the end. */
char *arena_print(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* The same for one string, which is several times quicker. */
char *arena_text(struct arena *arena, const char *text);
/* The arena may itself lie in one of its blocks. */
/* Asks for the start of each block, so that the cache misses overlap. */
void arena_prefetch(const struct arena *arena);
void arena_release(struct arena *arena);
