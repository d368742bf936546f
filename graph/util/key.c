#include "key.h"

#include <string.h>

void *key_extend(struct key *key, size_t count)
{
    enum { FIRST_CAPACITY = 512 };
    if (!key->bytes || count > key->capacity - key->count) {
        const size_t capacity = 2 * (key->count + count) + FIRST_CAPACITY;
        char *grown = scope_block(key->scope, capacity);
        if (key->bytes) {
            memcpy(grown, key->bytes, key->count);
            scope_free(key->scope, key->bytes);
        }
        key->bytes = grown;
        key->capacity = capacity;
    }
    key->count += count;
    return key->bytes + key->count - count;
}

void key_add(struct key *key, const void *bytes, size_t count)
{
    if (count)
        memcpy(key_extend(key, count), bytes, count);
}

void key_add_desc(struct key *key, const opd_desc *desc)
{
    const int kind[] = {(int)desc->dtype, desc->rank};
    KEY_ADD(key, kind);
    key_add(key, desc->dims, (size_t)desc->rank * sizeof *desc->dims);
    key_add(key, desc->strides, (size_t)desc->rank * sizeof *desc->strides);
}

/* A word at a time, with the golden ratio as the multiplier. */
uint64_t key_hash(const struct key *key)
{
    uint64_t hash = key->count;
    for (size_t at = 0; at < key->count; at += sizeof hash) {
        uint64_t word = 0;
        if (key->count - at >= sizeof word)
            memcpy(&word, key->bytes + at, sizeof word);
        else
            memcpy(&word, key->bytes + at, key->count - at);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

bool key_equals(const struct key *a, const struct key *b)
{
    return a->count == b->count && memcmp(a->bytes, b->bytes, a->count) == 0;
}

struct key key_keep(const struct key *key, struct scope *scope)
{
    return (struct key){.bytes = scope_copy(scope, key->bytes, key->count), .count = key->count};
}
