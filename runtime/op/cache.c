#include "cache.h"

#include "../../core/machine/lock.h"
#include "../plan/plan.h"
#include "../weights.h"

/* Moves an entry to the chain `evicted`, whose plans are destroyed outside the lock. */
static void evict(struct plan_cache *cache, struct lru_entry *entry, struct lru_entry **evicted)
{
    lru_remove(&cache->plans, entry);
    entry->chain = *evicted;
    *evicted = entry;
}

static void unlock_and_destroy(struct lru_entry *evicted)
{
    unlock(LOCK_TABLES);
    for (struct lru_entry *next = NULL; evicted; evicted = next) {
        next = evicted->chain;
        opd_plan_destroy(evicted->value);
    }
}

opd_plan *cache_find(struct plan_cache *cache, const struct lru_key *key)
{
    lock(LOCK_TABLES);
    opd_plan *plan = lru_find(&cache->plans, key);
    plan = plan ? plan_retain(plan) : NULL;
    unlock(LOCK_TABLES);
    return plan;
}

void cache_insert(struct plan_cache *cache, const struct lru_key *key, opd_plan *plan)
{
    struct lru_entry *entry = arena_allocate(&plan->arena, key->entry_bytes), *evicted = NULL;
    if (!entry || plan->arena.bytes > cache->limit)
        return;
    lock(LOCK_TABLES);
    if (!cache->closed && !lru_find(&cache->plans, key))
        lru_add(&cache->plans, entry, key, plan_retain(plan), plan->arena.bytes);
    while (cache->plans.cost > cache->limit)
        evict(cache, cache->plans.oldest, &evicted);
    unlock_and_destroy(evicted);
}

/* Once the weights' last user has gone, no key can name them, so their plans go too. */
void opd_weights_release(opd_weights *weights)
{
    if (!weights || --weights->users > 0)
        return;
    struct plan_cache *cache = weights->runtime->cache;
    struct lru_entry *evicted = NULL;
    lock(LOCK_TABLES);
    for (struct lru_entry *entry = cache->plans.oldest; entry; entry = entry->newer)
        if (list_has(&((const opd_plan *)entry->value)->weights, weights))
            evict(cache, entry, &evicted);
    unlock_and_destroy(evicted);
    weights_release(weights);
}

void cache_close(struct plan_cache *cache)
{
    struct lru_entry *evicted = NULL;
    lock(LOCK_TABLES);
    cache->closed = true;
    while (cache->plans.oldest)
        evict(cache, cache->plans.oldest, &evicted);
    unlock_and_destroy(evicted);
}
