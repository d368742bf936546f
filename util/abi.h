/* Public structs, which start with their size and grow at the end. */
#pragma once

#include <string.h>

/* Copies one from across the boundary, where it may be shorter or longer than ours. */
static inline void copy_sized(void *ours, size_t our_size, const void *theirs)
{
    const size_t their_size = *(const size_t *)theirs;
    memset(ours, 0, our_size);
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    *(size_t *)ours = our_size;
}
