#include "cache.h"

#include "../util/lock.h"
#include "op.h"
#include "plan.h"

#include <string.h>

/* An op's whole description, as pieces that lie in the op itself: a hit copies nothing. Weights
 * appear by address, which cannot come back while a cached plan holds a reference to them. */
struct key {
    struct span pieces[2 + MAX_ATTRS + 4 * OPD_MAX_SLOTS];
    int count;
    size_t bytes;
    uint64_t hash;
    struct {
        const struct op_type *type;
        uint64_t slots, weights, scales, zero_points; /* Masks of the slots that have them. */
        uint64_t backends_bytes;
        uint16_t attr_bytes[MAX_ATTRS]; /* 0 where the preset holds. */
    } outline;
};

/* Lies in its plan's arena. */
struct entry {
    struct entry *chain, *newer, *older;
    opd_plan *plan;
    uint64_t hash;
    size_t key_bytes;
    char key[];
};

/* One multiplication a word, none of which waits for another. */
static void key_add(struct key *key, const void *start, size_t bytes)
{
    if (!start)
        return;
    key->pieces[key->count++] = (struct span){start, bytes};
    uint64_t sum = 0, factor = UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = 0; at + 8 <= bytes; at += 8, factor += UINT64_C(0x5851f42d4c957f2e)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)start + at, 8);
        sum += (word ^ word >> 32) * factor;
    }
    key->hash = (key->hash ^ key->hash >> 29 ^ sum) * UINT64_C(0xbf58476d1ce4e5b9);
    key->bytes += bytes;
}

static void key_add_slot(struct key *key, const struct binding *binding, uint64_t bit)
{
    const opd_desc *desc = &binding->desc;
    key->outline.slots |= bit;
    if (binding->weights) {
        key->outline.weights |= bit;
        key_add(key, &binding->weights, sizeof(void *));
        return;
    }
    key->outline.scales |= desc->scales ? bit : 0;
    key->outline.zero_points |= desc->zero_points ? bit : 0;
    key_add(key, desc, offsetof(opd_desc, scales));
    key_add(key, desc->scales, (size_t)desc->quant_count * sizeof *desc->scales);
    key_add(key, desc->zero_points, (size_t)desc->quant_count * sizeof *desc->zero_points);
}

static void key_make(struct key *key, const opd_op *op)
{
    key->count = 0;
    key->bytes = 0;
    key->hash = 0;
    memset(&key->outline, 0, sizeof key->outline);
    key->outline.type = op->type;
    for (int i = 0; i < op_slot_count(op); i++)
        if (op->slots[i].desc.size)
            key_add_slot(key, &op->slots[i], UINT64_C(1) << i);
    for (int i = 0; i < op->type->attrs.count; i++) {
        const struct span value = op->attrs[i] ? value_contents(op->attrs[i]) : (struct span){0};
        key->outline.attr_bytes[i] = (uint16_t)value.bytes;
        key_add(key, value.start, value.bytes);
    }
    key->outline.backends_bytes = op->backends ? strlen(op->backends) + 1 : 0;
    key_add(key, op->backends, key->outline.backends_bytes);
    key_add(key, &key->outline, sizeof key->outline);
}

static bool key_matches(const struct key *key, const struct entry *entry)
{
    if (entry->hash != key->hash || entry->key_bytes != key->bytes)
        return false;
    const char *at = entry->key;
    for (int i = 0; i < key->count; at += key->pieces[i++].bytes)
        if (memcmp(at, key->pieces[i].start, key->pieces[i].bytes) != 0)
            return false;
    return true;
}

static struct entry **bucket(struct cache *cache, uint64_t hash)
{
    return &cache->buckets[(hash >> 40) % CACHE_BUCKETS];
}

static void unlink_from_ages(struct cache *cache, struct entry *entry)
{
    *(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
}

static void link_as_newest(struct cache *cache, struct entry *entry)
{
    entry->newer = NULL;
    entry->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = entry;
}

/* Moves an entry to the chain `evicted`, whose plans are destroyed outside the lock. */
static void evict(struct cache *cache, struct entry *entry, struct entry **evicted)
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

static struct entry *find_locked(struct cache *cache, const struct key *key)
{
    struct entry *entry = *bucket(cache, key->hash);
    while (entry && !key_matches(key, entry))
        entry = entry->chain;
    return entry;
}

static opd_plan *find(struct cache *cache, const struct key *key)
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

/* For a plan that no other thread knows yet. Failing to keep it is no error. */
static void insert(struct cache *cache, size_t limit, const struct key *key, opd_plan *plan)
{
    struct entry *entry = arena_allocate(&plan->arena, sizeof *entry + key->bytes);
    if (!entry || plan->arena.bytes > limit)
        return;
    *entry = (struct entry){.plan = plan, .hash = key->hash, .key_bytes = key->bytes};
    char *at = entry->key;
    for (int i = 0; i < key->count; at += key->pieces[i++].bytes)
        memcpy(at, key->pieces[i].start, key->pieces[i].bytes);

    struct entry *evicted = NULL;
    lock(LOCK_TABLES);
    if (!cache->closed && !find_locked(cache, key)) {
        while (cache->bytes + plan->arena.bytes > limit)
            evict(cache, cache->oldest, &evicted);
        cache->bytes += plan_retain(plan)->arena.bytes;
        entry->chain = *bucket(cache, key->hash);
        *bucket(cache, key->hash) = entry;
        link_as_newest(cache, entry);
    }
    unlock(LOCK_TABLES);
    destroy_evicted(evicted);
}

opd_status opd_op_run(const opd_op *op, const void *const *inputs, void *const *outputs)
{
    if (!op)
        return invalid("opd_op_run: op is NULL");
    opd_context *context = op->context;
    struct key key;
    key_make(&key, op);
    opd_plan *plan = find(&context->cache, &key);
    if (!plan) {
        TRY(opd_plan_create(op, &plan));
        insert(&context->cache, context->config.cache_bytes, &key, plan);
    }
    const opd_status status = opd_plan_execute(plan, NULL, inputs, outputs);
    opd_plan_destroy(plan);
    return status;
}

static bool uses(const opd_plan *plan, const opd_weights *weights)
{
    FOR_EACH (const opd_weights, held, &plan->weights)
        if (held == weights)
            return true;
    return false;
}

void cache_forget(struct cache *cache, const opd_weights *weights)
{
    struct entry *evicted = NULL;
    lock(LOCK_TABLES);
    for (struct entry *entry = cache->oldest; entry; entry = entry->newer)
        if (uses(entry->plan, weights))
            evict(cache, entry, &evicted);
    unlock(LOCK_TABLES);
    destroy_evicted(evicted);
}

void cache_close(struct cache *cache)
{
    struct entry *evicted = NULL;
    lock(LOCK_TABLES);
    cache->closed = true;
    while (cache->oldest)
        evict(cache, cache->oldest, &evicted);
    unlock(LOCK_TABLES);
    destroy_evicted(evicted);
}
