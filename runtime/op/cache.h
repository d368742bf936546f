/* The plans behind opd_op_run: least recently used first out, bounded in bytes. */
#pragma once

#include "../../util/lru.h"

#include <opdock/opdock.h>

/* Starts zeroed, but for its limit. */
struct plan_cache {
    size_t limit;
    struct lru plans; /* Each entry lies in its plan's arena, and holds a reference to the plan. */
    bool closed;
};

/* A new reference, or NULL. */
opd_plan *cache_find(struct plan_cache *cache, const struct lru_key *key);
/* For a plan that no other thread knows yet. Failing to keep it is no error. */
void cache_insert(struct plan_cache *cache, const struct lru_key *key, opd_plan *plan);
/* Drops every plan, and keeps none from now on. */
void cache_close(struct plan_cache *cache);
