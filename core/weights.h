/* Constant weights and their packings. */
#ifndef CORE_WEIGHTS_H
#define CORE_WEIGHTS_H

#include "context.h"

struct opd_weights {
    opd_context *context;
    struct arena arena;
    /* Users are the application and its ops. When the last goes, no key can name these weights
     * again, so the cache drops their plans. References are the plans, and one for all users. */
    atomic_long users, references;
    opd_desc desc;
    const void *data;
    struct packing *packings;
};

opd_weights *weights_add_user(opd_weights *weights);
opd_weights *weights_retain(opd_weights *weights);
void weights_release(opd_weights *weights);

/* The packing called `key`, or NULL. */
void *weights_find_packing(opd_weights *weights, const char *key);
/* Takes over `*memory`, even on failure. If another thread was first, its packing replaces it. */
opd_status weights_add_packing(opd_weights *weights, const char *key, const opd_place *place,
                               void **memory);

#endif
