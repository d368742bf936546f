/* The plans behind opd_op_run: least recently used first out, bounded in bytes. */
#ifndef PLAN_CACHE_H
#define PLAN_CACHE_H

#include "../../core/value.h"

/* The default limit holds some 15,000 plans, so chains stay short. */
enum { CACHE_BUCKETS = 4096 };

/* Starts zeroed, but for its limit. */
struct plan_cache {
    size_t limit, bytes;
    struct entry *buckets[CACHE_BUCKETS];
    struct entry *newest, *oldest;
    bool closed;
};

/* An op's whole description, as pieces that lie in the op itself: a hit copies nothing. */
struct cache_key {
    struct span pieces[2 + MAX_ATTRS + 4 * OPD_MAX_SLOTS];
    int count;
    size_t bytes;
    uint64_t hash;
};

/* A new reference, or NULL. */
opd_plan *cache_find(struct plan_cache *cache, const struct cache_key *key);
/* For a plan that no other thread knows yet. Failing to keep it is no error. */
void cache_insert(struct plan_cache *cache, const struct cache_key *key, opd_plan *plan);
/* Drops every plan, and keeps none from now on. */
void cache_close(struct plan_cache *cache);

#endif
