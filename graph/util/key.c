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
