/* A session's networks, by stage and shapes. Past a limit in bytes, those unused for longest go. */
#ifndef GRAPH_SESSION_CACHE_H
#define GRAPH_SESSION_CACHE_H

#include "../network/network.h"
#include "../util/key.h"

/* It lies in its network's scope. */
struct entry {
    opd_network *network;
    struct key key;
    uint64_t hash;
    size_t bytes;
    long references; /* The cache's, and one for each run that is in it. */
    long last_run;
    struct entry *next_in_bucket, *newer, *older;
};

struct cache {
    pthread_mutex_t lock;
    size_t bytes, limit;
    size_t
        run_limit; /* Up to here, what the last two runs have used stays whatever `limit` says. */
    long last_run;
    struct entry *newest, *oldest, *buckets[1024];
};

void cache_start_run(struct cache *cache);
/* These two return a reference. The first gives NULL if there is none. */
struct entry *cache_find(struct cache *cache, const struct key *key);
/* It takes over the network, even if it gives up. */
struct entry *cache_add(struct cache *cache, const struct key *key, opd_network *network);
void cache_release(struct cache *cache, struct entry *entry);
void cache_clear(struct cache *cache);

#endif
