#include "visit.h"

#include <string.h>

/* Each step of a loop makes and drops several small tensors and lists, so the visit keeps the
 * blocks of this size for the next. */
enum { SMALL_BYTES = 512 };

static void *take_block(struct visit *v, size_t bytes)
{
    void **block = bytes <= SMALL_BYTES ? v->spare_blocks : NULL;
    if (!block)
        return scope_block(&v->scope, bytes < SMALL_BYTES ? SMALL_BYTES : bytes);
    v->spare_blocks = *block;
    return block;
}

static void give_block(struct visit *v, void *block, size_t bytes)
{
    if (bytes > SMALL_BYTES) {
        scope_free(&v->scope, block);
        return;
    }
    *(void **)block = v->spare_blocks;
    v->spare_blocks = block;
}

struct tensor *tensor_new(struct visit *v, const opd_desc *desc, const void *data)
{
    const size_t header = align_up(sizeof(struct tensor));
    const size_t bytes =
        header + (data ? 0 : (size_t)opd_bytes_for(desc->dtype, opd_element_count(desc)));
    struct tensor *tensor = take_block(v, bytes);
    *tensor = (struct tensor){*desc, data ? (void *)data : (char *)tensor + header, bytes,
                              .references = 1};
    return tensor;
}

struct tensor *tensor_hold(struct tensor *tensor)
{
    if (tensor)
        tensor->references++;
    return tensor;
}

void tensor_drop(struct visit *v, struct tensor *tensor)
{
    if (!tensor || --tensor->references > 0)
        return;
    for (int64_t i = 0; tensor->is_sequence && i < tensor->desc.dims[0]; i++)
        tensor_drop(v, ((struct tensor **)tensor->data)[i]);
    give_block(v, tensor, tensor->block_bytes);
}

struct tensor **tensors_new(struct visit *v, int count)
{
    const size_t bytes = (size_t)count * sizeof(void *);
    return memset(take_block(v, bytes), 0, bytes);
}

void tensors_drop(struct visit *v, struct tensor **tensors, int count)
{
    for (int i = 0; i < count; i++)
        tensor_drop(v, tensors[i]);
    give_block(v, tensors, (size_t)count * sizeof(void *));
}
