/* All of the core's memory comes through here, from the context's allocator. */
#ifndef CORE_UTIL_ALLOC_H
#define CORE_UTIL_ALLOC_H

#include "text.h"

enum { ALIGNMENT = 64 };

static inline size_t align_up(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
}

/* NULL comes with a message. */
void *heap_allocate(const opd_options *heap, size_t bytes);
void heap_release(const opd_options *heap, void *memory);

/* Zeroed memory that is released all at once. Not thread-safe. */
struct arena {
    const opd_options *heap;
    struct block *blocks;
    size_t bytes; /* Taken from the heap. */
    bool failed;  /* Some request was refused. */
};

void *arena_allocate(struct arena *arena, size_t bytes);
void *arena_copy(struct arena *arena, const void *source, size_t bytes);
/* Gives "" when memory runs out, so check `failed` once, at the end. */
char *arena_print(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* The arena may itself lie in one of its blocks. */
void arena_release(struct arena *arena);

/* Pointers that always end with NULL, as the public lists do. Starts zeroed. */
struct list {
    void **items;
    int count, capacity;
};

opd_status list_add(struct list *list, struct arena *arena, const void *item);
void list_truncate(struct list *list, int count);
const void *list_items(const struct list *list);

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type. */
#define FOR_EACH(type, item, list)                                               \
    for (type *item = NULL, *const *item##_at = (type *const *)list_items(list); \
         (item = *item##_at) != NULL; item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The length of an array of pointers that ends with NULL, or is NULL. */
int count_pointers(const void *array);

/* Copies a struct from across the boundary, where it may be shorter or longer than ours. */
void copy_sized(void *ours, size_t our_size, const void *theirs);

#endif
