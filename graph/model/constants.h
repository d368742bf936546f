/* Constant memory, and the weights handles through which a model's networks share packings. */
#pragma once

#include "../util/desc.h"
#include "../util/files.h"
#include "../util/key.h"

/* An importer's own constants up to this size are told apart by content. They have no scope_block
 * of their own, and are never moved to the model. */
enum { TINY_BYTES = 64 };

/* Large weights lie in the model's snapshot, and are read when a plan packs them. What is computed
 * from them is likewise only a recipe until then. */
struct blob {
    const char *_Atomic data; /* NULL if it is in `file`, or is a recipe. */
    const struct file *file;
    int64_t position;
    size_t bytes;
    bool permanent;         /* It belongs to the model. Otherwise it is one import's. */
    struct handle *handles; /* One for each view of it that has been asked for. */
    struct blob *twin;      /* The model's blob with the same bytes, once that is known. */
    const char *copy;  /* The blueprint's, if the blob is not permanent and it has needed one. */
    struct blob *next; /* The next in its bucket of `struct derived`. */

    /* For a recipe: */
    void (*compute)(const struct blob *blob, void *to);
    struct scope *home; /* The model's. */
    int steps;          /* The operators that computing it runs. */
    /* If it only widens weights to f32: their blob, their type, and their offset in it. */
    struct blob *half;
    opd_dtype half_dtype;
    ptrdiff_t half_offset;
};

/* What networks have worked out from the model's weights alone, such as a filter with a batch
 * norm folded in. */
struct derived {
    struct blob *buckets[1024]; /* By content. */
    struct lru recipes;         /* By how they are made. None is ever removed. */
    /* The bytes 0 to 255. Tables for `lookup` are computed from them, so those become recipes. */
    struct blob every_byte;
    struct list warned_of; /* opd_op_info: the plugins' operators that have been passed over. */
};

/* Whether its bytes have been in memory from the start. An import must go by this and not by
 * `data`, which an earlier import may have set. */
static inline bool is_at_hand(const struct blob *blob)
{
    return !blob->file && !blob->compute;
}

/* The blob's bytes. If they have to be read or computed first, their memory is `scope`'s. */
const char *blob_data(const struct blob *blob, struct scope *scope);
/* Copies some of the bytes. It needs the model's lock, as it keeps a recipe's result for good. */
void blob_read(struct blob *blob, int64_t position, void *to, size_t bytes);
/* The model's blob with these bytes. If it has none, the block moves from `temp` to `model`. */
struct blob *blob_keep(struct blob *blob, struct derived *derived, struct scope *temp,
                       struct scope *model);
/* The model's one handle for this view of a permanent blob. */
opd_weights *blob_weights(struct blob *blob, ptrdiff_t offset, const opd_desc *desc,
                          struct scope *model);
/* A handle that belongs to `scope`. */
opd_weights *scope_weights(struct scope *scope, const opd_desc *desc, const void *data,
                           opd_ownership ownership);
