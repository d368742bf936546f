/* Constant weights and their packings. */
#pragma once

#include "runtime.h"

struct opd_weights {
    struct runtime *runtime;
    struct arena arena;
    /* Users are the application and its ops. When the last goes, no key can name these weights
     * again, so the cache drops their plans. References are the plans, and one for all users. */
    atomic_long users, references;
    long serial; /* Unlike their address, it never comes back for other weights. */
    opd_desc desc;
    const void *data; /* NULL for those that have a reader. */
    opd_reader *read;
    void *user;
    bool is_blank; /* It has no values. */
    struct packing *packings;
};

opd_weights *weights_add_user(opd_weights *weights);
opd_weights *weights_retain(opd_weights *weights);
void weights_release(opd_weights *weights);

/* If `*data` is NULL, reads the values into `*held`, which is for heap_release, and points it
 * there. */
opd_status weights_read(const opd_weights *weights, const void **data, void **held);

/* The packings that one plan uses. They stay at least until it releases them. */
struct packings {
    struct arena *arena;
    struct hold *first;
};

struct packing_form {
    const char *key;
    const opd_place *place;
};

/* For weights that have a reader: if `*data` is NULL, reads the values and keeps them for the plan,
 * as it would a packing. */
opd_status weights_keep(struct packings *held, opd_weights *weights, void **data);
/* The key for packing weights to `target`. One handle can be seen in several ways, as OIHW or as
 * HWIO, so the view is part of the key. So is the key of an `earlier` conversion, unless NULL. */
const char *packing_key(struct arena *arena, const char *earlier, const opd_desc *view,
                        const char *target);
/* `*memory` is NULL if there is none called `key`. */
opd_status weights_find_packing(struct packings *held, opd_weights *weights, const char *key,
                                void **memory);
/* Takes over `*memory`, even on failure. If another thread was first, its packing replaces it. */
opd_status weights_add_packing(struct packings *held, opd_weights *weights,
                               const struct packing_form *form, void **memory);
void packings_release(struct packings *held);
/* Frees the packings that no plan uses. If no plan uses any, they stay for the next one. */
void weights_trim(opd_weights *weights);
