#include "visit.h"

#include <string.h>

struct tensor *tensor_new(struct visit *v, const opd_desc *desc, const void *data)
{
    const size_t header = (sizeof(struct tensor) / ALIGNMENT + 1) * ALIGNMENT;
    struct tensor *tensor = scope_block(&v->scope, header + (data ? 0 : desc_bytes(desc)));
    *tensor = (struct tensor){*desc, data ? (void *)data : (char *)tensor + header, 1};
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
    if (tensor && --tensor->references == 0)
        scope_free(&v->scope, tensor);
}

struct tensor **tensors_new(struct visit *v, int count)
{
    const size_t bytes = (size_t)count * sizeof(void *);
    return memset(scope_block(&v->scope, bytes), 0, bytes);
}

void tensors_drop(struct visit *v, struct tensor **tensors, int count)
{
    for (int i = 0; i < count; i++)
        tensor_drop(v, tensors[i]);
    scope_free(&v->scope, tensors);
}
