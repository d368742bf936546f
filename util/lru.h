/* A hash map that knows which entry was least recently used. It neither allocates nor locks. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct piece {
    const void *start;
    size_t bytes;
};

/* A key is its pieces end to end. They stay where they are, so a lookup copies nothing. */
struct lru_key {
    const struct piece *pieces;
    int count;
    uint64_t hash;
    size_t entry_bytes; /* What an entry with this key takes. */
};

struct lru_entry {
    struct lru_entry *chain, *newer, *older;
    uint64_t hash;
    size_t entry_bytes, cost;
    void *value;
    char key[];
};

/* Starts zeroed. The plan cache's default limit holds some 15,000 plans, so chains stay short. */
struct lru {
    size_t cost; /* The sum of its entries' costs. */
    struct lru_entry *newest, *oldest, *buckets[4096];
};

struct lru_key lru_key(const struct piece *pieces, int count);
/* The key's value, whose entry becomes the newest. NULL if there is none. */
void *lru_find(struct lru *map, const struct lru_key *key);
/* `entry` is key->entry_bytes of the caller's memory, which must stay until it is removed. */
void lru_add(struct lru *map, struct lru_entry *entry, const struct lru_key *key, void *value,
             size_t cost);
/* Returns the entry's value. */
void *lru_remove(struct lru *map, struct lru_entry *entry);
