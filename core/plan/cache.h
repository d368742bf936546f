/* The plans behind opd_op_run: least recently used first out, bounded in bytes. */
#ifndef CORE_PLAN_CACHE_H
#define CORE_PLAN_CACHE_H

#include <opdock/opdock.h>

enum { CACHE_BUCKETS = 4096 };

/* Starts zeroed. */
struct cache {
    struct entry *buckets[CACHE_BUCKETS];
    struct entry *newest, *oldest;
    size_t bytes;
    bool closed;
};

/* Drops the plans that use these weights. */
void cache_forget(struct cache *cache, const opd_weights *weights);
/* Drops every plan, and keeps none from now on. */
void cache_close(struct cache *cache);

#endif
