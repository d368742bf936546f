#include "scratch.h"

#include "../../core/machine/lock.h"
#include "../../util/heap.h"

/* A header, padded to ALIGNMENT, and then the bytes. */
struct scratch {
    struct scratch *next;
    size_t bytes;
};

char *scratch_take(struct scratch_pool *pool, size_t bytes)
{
    lock(LOCK_TABLES);
    struct scratch *block = pool->idle;
    if (block)
        pool->idle = block->next;
    unlock(LOCK_TABLES);
    if (!block || block->bytes < bytes) {
        heap_release(pool->heap, block);
        block = heap_allocate(pool->heap, ALIGNMENT + bytes);
        if (!block)
            return NULL;
        block->bytes = bytes;
    }
    return (char *)block + ALIGNMENT;
}

void scratch_return(struct scratch_pool *pool, char *memory)
{
    struct scratch *block = (struct scratch *)(memory - ALIGNMENT);
    lock(LOCK_TABLES);
    block->next = pool->idle;
    pool->idle = block;
    unlock(LOCK_TABLES);
}

void scratch_trim(struct scratch_pool *pool, size_t bytes)
{
    struct scratch *unwanted = NULL;
    lock(LOCK_TABLES);
    for (struct scratch **link = &pool->idle; *link;) {
        struct scratch *block = *link;
        if (bytes && block->bytes != bytes) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        block->next = unwanted;
        unwanted = block;
    }
    unlock(LOCK_TABLES);
    for (struct scratch *next = NULL; unwanted; unwanted = next) {
        next = unwanted->next;
        heap_release(pool->heap, unwanted);
    }
}
