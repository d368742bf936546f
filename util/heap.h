/* All of the libraries' memory comes through here, from the context's allocator. */
#pragma once

#include "error.h"

enum { ALIGNMENT = 64 };

static inline size_t align_up(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
}

/* NULL comes with a message. */
void *heap_allocate(const opd_options *heap, size_t bytes);
void heap_release(const opd_options *heap, void *memory);
