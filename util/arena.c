#include "arena.h"

#include "heap.h"

#include <stdio.h>
#include <string.h>

/* A header, padded to ALIGNMENT, and then the block's bytes. */
struct block {
    struct block *next;
    size_t used, capacity;
};

static char nothing[1];

static void *take(struct arena *arena, size_t bytes, size_t alignment)
{
    struct block *block = arena->blocks;
    size_t start = block ? (block->used + alignment - 1) & ~(alignment - 1) : 0;
    if (!block || bytes > block->capacity - start) {
        const size_t usual = (arena->block_bytes ? arena->block_bytes : 4096) - ALIGNMENT;
        const size_t wanted = bytes > usual ? bytes : usual;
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
    char usual[256];
    va_list args;
    va_start(args, format);
    const size_t bytes = (size_t)vsnprintf(usual, sizeof usual, format, args) + 1;
    va_end(args);
    if (bytes <= sizeof usual)
        return arena_text(arena, usual);
    char *text = take(arena, bytes, 1);
    if (!text)
        return nothing;
    va_start(args, format);
    vsnprintf(text, bytes, format, args);
    va_end(args);
    return text;
}

char *arena_text(struct arena *arena, const char *text)
{
    const size_t bytes = strlen(text) + 1;
    char *copy = take(arena, bytes, 1);
    return copy ? memcpy(copy, text, bytes) : nothing;
}

void arena_release(struct arena *arena)
{
    const opd_options heap = *arena->heap;
    for (struct block *block = arena->blocks, *next = NULL; block; block = next) {
        next = block->next;
        heap_release(&heap, block);
    }
}
