#include "alloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Huge pages are several times quicker to touch for the first time, and spare the TLB. */
static void *allocate_by_default(size_t bytes)
{
    enum { HUGE_PAGE = 2 << 20 };
    void *memory = NULL;
    if (posix_memalign(&memory, bytes < HUGE_PAGE ? ALIGNMENT : HUGE_PAGE, bytes) != 0)
        return NULL;
    if (bytes >= HUGE_PAGE)
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void *heap_allocate(const opd_options *heap, size_t bytes)
{
    void *memory = NULL;
    if (bytes <= PTRDIFF_MAX - ALIGNMENT) {
        const size_t rounded = align_up(bytes ? bytes : 1);
        memory =
            heap->allocate ? heap->allocate(heap->user, rounded) : allocate_by_default(rounded);
    }
    if (!memory)
        opd_fail(OPD_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    return memory;
}

void heap_release(const opd_options *heap, void *memory)
{
    if (!heap->release)
        free(memory);
    else if (memory)
        heap->release(heap->user, memory);
}

/* A header, padded to ALIGNMENT, and then the block's bytes. */
struct block {
    struct block *next;
    size_t used, capacity;
};

enum { BLOCK_BYTES = 4096 - ALIGNMENT };

static void *take(struct arena *arena, size_t bytes, size_t alignment)
{
    struct block *block = arena->blocks;
    size_t start = block ? (block->used + alignment - 1) & ~(alignment - 1) : 0;
    if (!block || bytes > block->capacity - start) {
        const size_t wanted = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        block = heap_allocate(arena->heap, wanted > PTRDIFF_MAX ? wanted : ALIGNMENT + wanted);
        if (!block) {
            arena->failed = true;
            return NULL;
        }
        *block = (struct block){.next = arena->blocks, .capacity = align_up(wanted)};
        arena->blocks = block;
        arena->bytes += ALIGNMENT + block->capacity;
        start = 0;
    }
    block->used = start + bytes;
    return memset((char *)block + ALIGNMENT + start, 0, bytes);
}

void *arena_allocate(struct arena *arena, size_t bytes)
{
    return take(arena, bytes, ALIGNMENT);
}

void *arena_copy(struct arena *arena, const void *source, size_t bytes)
{
    void *copy = take(arena, bytes, _Alignof(max_align_t));
    return copy && source ? memcpy(copy, source, bytes) : copy;
}

char *arena_print(struct arena *arena, const char *format, ...)
{
    static char nothing[1];
    va_list args;
    va_start(args, format);
    const size_t bytes = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = take(arena, bytes, 1);
    if (!text)
        return nothing;
    va_start(args, format);
    vsnprintf(text, bytes, format, args);
    va_end(args);
    return text;
}

void arena_release(struct arena *arena)
{
    const opd_options heap = *arena->heap;
    for (struct block *block = arena->blocks, *next = NULL; block; block = next) {
        next = block->next;
        heap_release(&heap, block);
    }
}

opd_status list_add(struct list *list, struct arena *arena, const void *item)
{
    if (list->count + 1 >= list->capacity) {
        const int capacity = list->capacity ? 2 * list->capacity : 8;
        void **items = take(arena, (size_t)capacity * sizeof(void *), sizeof(void *));
        if (!items)
            return OPD_OUT_OF_MEMORY;
        memcpy(items, list_items(list), (size_t)list->count * sizeof(void *));
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = (void *)item;
    list->items[list->count] = NULL;
    return OPD_OK;
}

void list_truncate(struct list *list, int count)
{
    if (count < list->count) {
        list->count = count;
        list->items[count] = NULL;
    }
}

const void *list_items(const struct list *list)
{
    static void *const empty[] = {NULL};
    return list->items ? list->items : empty;
}

int count_pointers(const void *array)
{
    const void *const *pointers = array;
    int count = 0;
    while (pointers && pointers[count])
        count++;
    return count;
}

void copy_sized(void *ours, size_t our_size, const void *theirs)
{
    const size_t their_size = *(const size_t *)theirs;
    memset(ours, 0, our_size);
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    *(size_t *)ours = our_size;
}
