#include "arena.h"

#include <stdio.h>
#include <string.h>

/* A header, padded to ALIGNMENT, and then the block's bytes. */
struct block {
    struct block *next, **link; /* `link` is NULL in the first, since the arena may move. */
    size_t bytes;
};

static char nothing[1];

static void *link_block(struct arena *arena, struct block *block, size_t bytes)
{
    *block = (struct block){arena->blocks, NULL, bytes};
    if (block->next)
        block->next->link = &block->next;
    arena->blocks = block;
    arena->bytes += bytes;
    return (char *)block + ALIGNMENT;
}

void *arena_block(struct arena *arena, size_t bytes)
{
    bytes = bytes > PTRDIFF_MAX ? bytes : ALIGNMENT + align_up(bytes);
    struct block *block = heap_allocate(arena->heap, bytes);
    arena->failed |= !block;
    return block ? link_block(arena, block, bytes) : NULL;
}

void arena_move(struct arena *from, struct arena *to, const void *memory)
{
    struct block *block = (struct block *)((const char *)memory - ALIGNMENT);
    *(block->link ? block->link : &from->blocks) = block->next;
    if (block->next)
        block->next->link = block->link;
    from->bytes -= block->bytes;
    if (to)
        link_block(to, block, block->bytes);
    else
        heap_release(from->heap, block);
}

void *arena_take(struct arena *arena, size_t bytes, size_t alignment)
{
    enum { MOST_SHARED_BYTES = 8 << 10 };
    size_t room = arena->room & ~(alignment - 1);
    if (!arena->end || bytes > room) {
        room = align_up(arena->block_bytes ? arena->block_bytes : 4096) - ALIGNMENT;
        const bool is_shared = bytes <= room && bytes <= MOST_SHARED_BYTES;
        char *block = arena_block(arena, is_shared ? room : bytes);
        if (!block || !is_shared)
            return block;
        arena->end = block + room;
    }
    arena->room = room - bytes;
    return arena->end - room;
}

void *arena_allocate(struct arena *arena, size_t bytes)
{
    void *memory = arena_take(arena, bytes, ALIGNMENT);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(struct arena *arena, const void *source, size_t bytes)
{
    void *copy = arena_take(arena, bytes, _Alignof(max_align_t));
    return !copy ? NULL : source ? memcpy(copy, source, bytes) : memset(copy, 0, bytes);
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
    char *text = arena_take(arena, bytes, 1);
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
    char *copy = arena_take(arena, bytes, 1);
    return copy ? memcpy(copy, text, bytes) : nothing;
}

void arena_prefetch(const struct arena *arena)
{
    enum { MOST_BYTES = 4096 };
    for (const struct block *block = arena->blocks; block; block = block->next)
        for (size_t at = 0; at < block->bytes && at < MOST_BYTES; at += ALIGNMENT)
            __builtin_prefetch((const char *)block + at);
}

void arena_release(struct arena *arena)
{
    const opd_options heap = *arena->heap;
    for (struct block *block = arena->blocks, *next = NULL; block; block = next) {
        next = block->next;
        heap_release(&heap, block);
    }
}
