#include "cache.h"

static opd_network *take_reference(const struct cache *cache, opd_network *network)
{
    network->sharers++;
    network->last_run = cache->runs;
    return network;
}

opd_network *cache_find(struct cache *cache, const struct lru_key *key)
{
    pthread_mutex_lock(&cache->lock);
    opd_network *network = lru_find(&cache->networks, key);
    network = network ? take_reference(cache, network) : NULL;
    pthread_mutex_unlock(&cache->lock);
    return network;
}

/* Returns the cache's reference to it, or NULL if the cache is within its limits. */
static opd_network *take_oldest(struct cache *cache, bool is_clearing)
{
    pthread_mutex_lock(&cache->lock);
    struct lru_entry *oldest = cache->networks.oldest;
    const bool is_recent = oldest && ((opd_network *)oldest->value)->last_run + 1 >= cache->runs;
    const bool is_over = cache->networks.cost > (is_recent ? cache->run_limit : cache->limit);
    opd_network *network =
        oldest && (is_over || is_clearing) ? lru_remove(&cache->networks, oldest) : NULL;
    pthread_mutex_unlock(&cache->lock);
    return network;
}

bool cache_admits(struct cache *cache, const struct lru_key *key, bool may_use_spare_room)
{
    uint32_t *seen = &cache->seen[key->hash % COUNT(cache->seen)];
    const uint32_t mark = (uint32_t)(key->hash >> 32);
    pthread_mutex_lock(&cache->lock);
    const bool admits =
        *seen == mark || (may_use_spare_room && cache->networks.cost < cache->limit / 4);
    *seen = mark;
    pthread_mutex_unlock(&cache->lock);
    return admits;
}

/* Two threads may plan the same shapes at once. Then the earlier network ages out. */
void cache_add(struct cache *cache, const struct lru_key *key, opd_network *network,
               size_t import_bytes)
{
    struct lru_entry *entry = scope_array(&network->scope, key->entry_bytes, 1);
    pthread_mutex_lock(&cache->lock);
    lru_add(&cache->networks, entry, key, take_reference(cache, network),
            network->scope.arena.bytes + network->other_bytes + import_bytes);
    pthread_mutex_unlock(&cache->lock);
    for (opd_network *old = NULL; (old = take_oldest(cache, false));)
        opd_network_destroy(old);
}

void cache_clear(struct cache *cache)
{
    for (opd_network *network = NULL; (network = take_oldest(cache, true));)
        opd_network_destroy(network);
}
