#include "lru.h"

#include <stdbool.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct lru_key lru_key(const struct piece *pieces, int count)
{
    struct lru_key key = {pieces, count, 0, sizeof(struct lru_entry)};
    for (int i = 0; i < count; key.entry_bytes += pieces[i++].bytes)
        key.hash = 31 * key.hash + XXH3_64bits(pieces[i].start, pieces[i].bytes);
    return key;
}

static bool has_key(const struct lru_entry *entry, const struct lru_key *key)
{
    bool same = entry->hash == key->hash && entry->entry_bytes == key->entry_bytes;
    const char *at = entry->key;
    for (int i = 0; same && i < key->count; at += key->pieces[i++].bytes)
        same = memcmp(at, key->pieces[i].start, key->pieces[i].bytes) == 0;
    return same;
}

static struct lru_entry **bucket_of(struct lru *map, uint64_t hash)
{
    return &map->buckets[hash % (sizeof map->buckets / sizeof(void *))];
}

static void leave_order(struct lru *map, const struct lru_entry *entry)
{
    *(entry->newer ? &entry->newer->older : &map->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &map->oldest) = entry->newer;
}

static void make_newest(struct lru *map, struct lru_entry *entry)
{
    entry->newer = NULL;
    entry->older = map->newest;
    *(map->newest ? &map->newest->newer : &map->oldest) = entry;
    map->newest = entry;
}

void *lru_find(struct lru *map, const struct lru_key *key)
{
    for (struct lru_entry *entry = *bucket_of(map, key->hash); entry; entry = entry->chain)
        if (has_key(entry, key)) {
            leave_order(map, entry);
            make_newest(map, entry);
            return entry->value;
        }
    return NULL;
}

void lru_add(struct lru *map, struct lru_entry *entry, const struct lru_key *key, void *value,
             size_t cost)
{
    struct lru_entry **bucket = bucket_of(map, key->hash);
    *entry = (struct lru_entry){*bucket, NULL, NULL, key->hash, key->entry_bytes, cost, value};
    char *at = entry->key;
    for (int i = 0; i < key->count; i++)
        at = mempcpy(at, key->pieces[i].start, key->pieces[i].bytes);
    *bucket = entry;
    make_newest(map, entry);
    map->cost += cost;
}

void *lru_remove(struct lru *map, struct lru_entry *entry)
{
    struct lru_entry **link = bucket_of(map, entry->hash);
    while (*link != entry)
        link = &(*link)->chain;
    *link = entry->chain;
    leave_order(map, entry);
    map->cost -= entry->cost;
    return entry->value;
}
