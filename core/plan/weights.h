/* Constant weights and their packings. */
#ifndef CORE_PLAN_WEIGHTS_H
#define CORE_PLAN_WEIGHTS_H

#include "runtime.h"

struct opd_weights {
    struct runtime *runtime;
    struct arena arena;
    /* Users are the application and its ops. When the last goes, no key can name these weights
     * again, so the cache drops their plans. References are the plans, and one for all users. */
    atomic_long users, references;
    opd_desc desc;
    const void *data; /* NULL for those that have a reader. */
    opd_reader *read;
    void *user;
    struct packing *packings;
};

opd_weights *weights_add_user(opd_weights *weights);
opd_weights *weights_retain(opd_weights *weights);
void weights_release(opd_weights *weights);

/* If `*data` is NULL, reads the values into `*held`, which is for heap_release, and points it
 * there. */
opd_status weights_read(const opd_weights *weights, const void **data, void **held);
/* If `*data` is NULL, points it at values that stay as long as the handle. */
opd_status weights_keep(opd_weights *weights, void **data);

/* One handle can be seen in several ways, as OIHW or as HWIO, so the view is part of the key. */
const char *packing_key(struct arena *arena, const opd_desc *source, const char *target);
/* The packing called `key`, or NULL. */
void *weights_find_packing(opd_weights *weights, const char *key);
/* Takes over `*memory`, even on failure. If another thread was first, its packing replaces it. */
opd_status weights_add_packing(opd_weights *weights, const char *key, const opd_place *place,
                               void **memory);

#endif
