#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Hashes `count` bytes on top of an earlier hash, or of any constant. */
#define hash_bytes(hash, bytes, count) XXH64(bytes, count, hash)
