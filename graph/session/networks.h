/* Where a session's stages get their networks. Each stage is imported once, as a rule: its
 * blueprint serves all the sizes that pass the guards. */
#pragma once

#include "../model/program.h"
#include "cache.h"

enum { MOST_VARIANTS = 16 };

/* One import of a stage. */
struct variant {
    struct blueprint *blueprint; /* A reference, or NULL. */
    opd_network *latest;         /* A reference to the last network that was made, or NULL. */
    long last_run;
    bool is_permanent; /* It was made while the session opened, and holds its packed weights. */
};

struct networks {
    opd_model *model;
    const char *backends;
    struct favorites favorites;
    struct cache cache; /* Its lock is for `variants` too. */
    pthread_mutex_t import_lock;
    int stage_count;
    struct variant (*variants)[MOST_VARIANTS]; /* By a stage's network_number. */
};

/* One thread's search. It starts zeroed but for `scope`, and can be used again after search_end. */
struct search {
    struct scope *scope;
    struct key key, outline, symbols, sizes;
    size_t import_bytes; /* Those of its blueprint, if a run has just had to import that. */
    /* References, which search_end gives up: */
    struct blueprint *blueprint;
    opd_network *previous, *found;
};

struct wish {
    const struct stage *stage;
    struct feed feed;
    const opd_desc *const *outputs; /* As in struct network_request. */
    const opd_run_options *options;
    bool is_passing; /* It is a loop's later step, whose sizes may well never come again. */
};

/* Leaves the network in `search->found`, too. */
opd_network *find_network(struct networks *networks, struct search *search,
                          const struct wish *wish);
void search_end(struct search *search);

/* Drops every network, and with `blueprints_too` all that the session has. */
void networks_drop(struct networks *networks, bool blueprints_too);
