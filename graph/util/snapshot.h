/* A model's own copy of its large weights. A kernel may want them at any later time, to pack them
 * for a new size, and by then the user may have done anything to the model's files.
 *
 * The copy is a temporary file with no name, so that it takes none of the process's memory and
 * goes with it. A mapping keeps that file alive, so a model holds no descriptor. What the temporary
 * folder cannot take is copied to memory. */
#pragma once

#include "files.h"

/* Values of this size stay out of memory until a kernel packs them. */
enum { LARGE_BYTES = 128 << 10 };

/* Starts zeroed. The copies belong to the scope that they were added with. */
struct snapshot {
    struct file *temporary;
    bool is_full;
};

/* Copies the bytes at `*position` in `from`. Returns where the copy is, and sets its position. */
const struct file *snapshot_add(struct snapshot *snapshot, struct scope *scope,
                                const struct file *from, int64_t *position, size_t bytes);
/* Follows the last snapshot_add, and gives the descriptor back. */
void snapshot_finish(struct snapshot *snapshot);
