#include "cache.h"

static struct entry **bucket_of(struct cache *cache, uint64_t hash)
{
    return &cache->buckets[hash % COUNT(cache->buckets)];
}

static void leave_order(struct cache *cache, const struct entry *entry)
{
    *(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
}

static void make_newest(struct cache *cache, struct entry *entry)
{
    entry->last_run = cache->last_run;
    entry->newer = NULL;
    entry->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = entry;
}

void cache_start_run(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    cache->last_run++;
    pthread_mutex_unlock(&cache->lock);
}

struct entry *cache_find(struct cache *cache, const struct key *key)
{
    const uint64_t hash = key_hash(key);
    pthread_mutex_lock(&cache->lock);
    struct entry *entry = *bucket_of(cache, hash);
    while (entry && (entry->hash != hash || !key_equals(&entry->key, key)))
        entry = entry->next_in_bucket;
    if (entry) {
        entry->references++;
        leave_order(cache, entry);
        make_newest(cache, entry);
    }
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

/* With the cache's reference. NULL if it is within its limits. */
static struct entry *take_oldest(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    const bool is_recent = cache->oldest && cache->oldest->last_run + 1 >= cache->last_run;
    struct entry *entry =
        cache->bytes > (is_recent ? cache->run_limit : cache->limit) ? cache->oldest : NULL;
    if (entry) {
        struct entry **link = bucket_of(cache, entry->hash);
        while (*link != entry)
            link = &(*link)->next_in_bucket;
        *link = entry->next_in_bucket;
        leave_order(cache, entry);
        cache->bytes -= entry->bytes;
    }
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

static void shrink(struct cache *cache)
{
    for (struct entry *entry = NULL; (entry = take_oldest(cache));)
        cache_release(cache, entry);
}

static void keep_entry(void *arg)
{
    struct entry **entry = arg;
    struct scope *scope = &(*entry)->network->scope;
    (*entry)->key = key_keep(&(*entry)->key, scope);
    *entry = scope_copy(scope, *entry, sizeof **entry);
}

/* Two threads may plan the same shapes at once. Then the earlier network ages out. */
struct entry *cache_add(struct cache *cache, const struct key *key, opd_network *network)
{
    struct entry *entry = &(struct entry){network, *key, key_hash(key), .references = 2};
    const opd_status status = attempt(keep_entry, &entry);
    if (status != OPD_OK) {
        opd_network_destroy(network);
        give_up(status);
    }
    entry->bytes = network->scope.bytes + network->other_bytes;
    pthread_mutex_lock(&cache->lock);
    entry->next_in_bucket = *bucket_of(cache, entry->hash);
    *bucket_of(cache, entry->hash) = entry;
    make_newest(cache, entry);
    cache->bytes += entry->bytes;
    pthread_mutex_unlock(&cache->lock);
    shrink(cache);
    return entry;
}

void cache_release(struct cache *cache, struct entry *entry)
{
    pthread_mutex_lock(&cache->lock);
    const bool is_last = --entry->references == 0;
    pthread_mutex_unlock(&cache->lock);
    if (is_last)
        opd_network_destroy(entry->network);
}

void cache_clear(struct cache *cache)
{
    cache->limit = cache->run_limit = 0;
    shrink(cache);
}
