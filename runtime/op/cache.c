#include "cache.h"

#include "../../core/machine/lock.h"
#include "../plan/plan.h"
#include "../weights.h"

#include <string.h>

/* Lies in its plan's arena. */
struct entry {
    struct entry *chain, *newer, *older;
    opd_plan *plan;
    uint64_t hash;
    size_t key_bytes;
    char key[];
};

static bool key_matches(const struct cache_key *key, const struct entry *entry)
{
    if (entry->hash != key->hash || entry->key_bytes != key->bytes)
        return false;
    const char *at = entry->key;
    for (int i = 0; i < key->count; at += key->pieces[i++].bytes)
        if (memcmp(at, key->pieces[i].start, key->pieces[i].bytes) != 0)
            return false;
    return true;
}

static struct entry **bucket(struct plan_cache *cache, uint64_t hash)
{
    return &cache->buckets[(hash >> 40) % CACHE_BUCKETS];
}

static void unlink_from_ages(struct plan_cache *cache, struct entry *entry)
{
    *(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
}

static void link_as_newest(struct plan_cache *cache, struct entry *entry)
{
    entry->newer = NULL;
    entry->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = entry;
}

/* Moves an entry to the chain `evicted`, whose plans are destroyed outside the lock. */
static void evict(struct plan_cache *cache, struct entry *entry, struct entry **evicted)
{
    struct entry **link = bucket(cache, entry->hash);
    while (*link != entry)
        link = &(*link)->chain;
    *link = entry->chain;
    unlink_from_ages(cache, entry);
    cache->bytes -= entry->plan->arena.bytes;
    entry->chain = *evicted;
    *evicted = entry;
}

static void destroy_evicted(struct entry *evicted)
{
    for (struct entry *next = NULL; evicted; evicted = next) {
        next = evicted->chain;
        opd_plan_destroy(evicted->plan);
    }
}

static struct entry *find_locked(struct plan_cache *cache, const struct cache_key *key)
{
    struct entry *entry = *bucket(cache, key->hash);
    while (entry && !key_matches(key, entry))
        entry = entry->chain;
    return entry;
}

opd_plan *cache_find(struct plan_cache *cache, const struct cache_key *key)
{
    lock(LOCK_TABLES);
    struct entry *entry = find_locked(cache, key);
    if (entry) {
        unlink_from_ages(cache, entry);
        link_as_newest(cache, entry);
    }
    opd_plan *plan = entry ? plan_retain(entry->plan) : NULL;
    unlock(LOCK_TABLES);
    return plan;
}

void cache_insert(struct plan_cache *cache, const struct cache_key *key, opd_plan *plan)
{
    struct entry *entry = arena_allocate(&plan->arena, sizeof *entry + key->bytes);
    if (!entry || plan->arena.bytes > cache->limit)
        return;
    *entry = (struct entry){.plan = plan, .hash = key->hash, .key_bytes = key->bytes};
    char *at = entry->key;
    for (int i = 0; i < key->count; at += key->pieces[i++].bytes)
        memcpy(at, key->pieces[i].start, key->pieces[i].bytes);

    struct entry *evicted = NULL;
    lock(LOCK_TABLES);
    if (!cache->closed && !find_locked(cache, key)) {
        while (cache->bytes + plan->arena.bytes > cache->limit)
            evict(cache, cache->oldest, &evicted);
        cache->bytes += plan_retain(plan)->arena.bytes;
        entry->chain = *bucket(cache, key->hash);
        *bucket(cache, key->hash) = entry;
        link_as_newest(cache, entry);
    }
    unlock(LOCK_TABLES);
    destroy_evicted(evicted);
}

/* Once the weights' last user has gone, no key can name them, so their plans go too. */
void opd_weights_release(opd_weights *weights)
{
    if (!weights || --weights->users > 0)
        return;
    struct plan_cache *cache = weights->runtime->cache;
    struct entry *evicted = NULL;
    lock(LOCK_TABLES);
    for (struct entry *entry = cache->oldest; entry; entry = entry->newer)
        if (list_has(&entry->plan->weights, weights))
            evict(cache, entry, &evicted);
    unlock(LOCK_TABLES);
    destroy_evicted(evicted);
    weights_release(weights);
}

void cache_close(struct plan_cache *cache)
{
    struct entry *evicted = NULL;
    lock(LOCK_TABLES);
    cache->closed = true;
    while (cache->oldest)
        evict(cache, cache->oldest, &evicted);
    unlock(LOCK_TABLES);
    destroy_evicted(evicted);
}
