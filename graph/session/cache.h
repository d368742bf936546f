/* A session's networks, by stage and shapes. Past a limit in bytes, those unused for longest go. */
#pragma once

#include "../network/network.h"

struct cache {
    pthread_mutex_t lock;
    size_t limit;
    size_t run_limit; /* Up to here, what the last two runs have used stays despite `limit`. */
    atomic_long runs;
    struct lru networks; /* Each entry lies in its network's scope, and holds a reference to it. */
    uint32_t seen[1024]; /* By hash: part of the hash of the last key that was not found. */
};

/* A new reference, for opd_network_destroy. NULL if there is none. */
opd_network *cache_find(struct cache *cache, const struct lru_key *key);
/* Whether a new network is worth keeping: its key has come before, or it may use spare room and
 * there is plenty. Sizes that never recur, as a decoder's, thus reuse the same warm memory. */
bool cache_admits(struct cache *cache, const struct lru_key *key, bool may_use_spare_room);
/* For a network that no other thread knows yet. The caller keeps its own reference.
 * `import_bytes` are those of a blueprint that was made for it, which it will keep alive. */
void cache_add(struct cache *cache, const struct lru_key *key, opd_network *network,
               size_t import_bytes);
void cache_clear(struct cache *cache);
