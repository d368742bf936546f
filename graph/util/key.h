/* Keys for caches: strings of bytes, built piece by piece. */
#pragma once

#include "../../util/lru.h"
#include "scope.h"

/* Starts as {scope}. `bytes` is one of that scope's blocks. */
struct key {
    struct scope *scope;
    char *bytes;
    size_t count, capacity;
};

/* Returns room for that many more bytes. */
void *key_extend(struct key *key, size_t count);
void key_add(struct key *key, const void *bytes, size_t count);
#define KEY_ADD(key, object) key_add((key), &(object), sizeof(object))
/* Its type, shape and strides. */
void key_add_desc(struct key *key, const opd_desc *desc);
/* For a map. It lasts to the end of the block, or until the key grows. */
#define LRU_KEY(key) lru_key(&(struct piece){(key)->bytes, (key)->count}, 1)
