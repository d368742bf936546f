/* The kernel that a session has packed each layer's weights for. They are chosen while the session
 * opens, and only read afterwards, so that no choice depends on what has run. */
#pragma once

#include "../model/frozen.h"

#include <pthread.h>

struct favorites {
    struct scope *scope;
    bool is_choosing, spares_memory;
    pthread_mutex_t lock; /* A lookup reorders the map. */
    struct lru by_weights;
};

struct favorite {
    const char *kernel;  /* As opd_op_set_favorite takes it. NULL if the node has none. */
    double memory_price; /* That at which it was chosen, and by which it packed. */
};

struct favorite favorite_for(struct favorites *favorites, const struct frozen_node *node);
/* Makes the plan's kernel the node's favorite, if it has packed the node's weights. Returns that,
 * or NULL. */
const char *choose_favorite(struct favorites *favorites, const struct frozen_node *node,
                            const opd_plan *plan, double memory_price);

/* For opd_op_set_memory_price, on those of a network's nodes that have no favorite. `favorites` may
 * be NULL. */
double memory_price_of(const struct favorites *favorites, const struct frozen_node *nodes,
                       int count, const int64_t *sizes);
