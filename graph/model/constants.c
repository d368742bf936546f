#include "constants.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct handle {
    struct handle *next;
    const struct blob *blob;
    ptrdiff_t offset;
    size_t bytes;
    opd_desc desc;
    opd_weights *weights;
};

const char *blob_data(const struct blob *blob, struct scope *scope)
{
    if (blob->data)
        return blob->data;
    char *data = scope_block(scope, blob->bytes);
    if (blob->compute)
        blob->compute(blob, data);
    else
        must(file_read(blob->file, blob->position, data, blob->bytes));
    return data;
}

void blob_read(struct blob *blob, int64_t position, void *to, size_t bytes)
{
    if (blob->compute)
        blob->data = blob_data(blob, blob->home);
    if (blob->data)
        memcpy(to, blob->data + position, bytes);
    else
        must(file_read(blob->file, blob->position + position, to, bytes));
}

struct blob *blob_keep(struct blob *blob, struct derived *derived, struct scope *temp,
                       struct scope *model)
{
    if (blob->permanent || blob->twin)
        return blob->permanent ? blob : blob->twin;
    struct blob **bucket =
        &derived->buckets[XXH3_64bits(blob->data, blob->bytes) % COUNT(derived->buckets)];
    for (struct blob *other = *bucket; other && !blob->twin; other = other->next)
        if (other->bytes == blob->bytes && memcmp(other->data, blob->data, blob->bytes) == 0)
            blob->twin = other;
    if (!blob->twin) {
        const struct blob kept = {blob->data, .bytes = blob->bytes, .permanent = true,
                                  .next = *bucket};
        *bucket = blob->twin = KEEP(model, kept);
        arena_move(&temp->arena, &model->arena, blob->data);
    }
    return blob->twin;
}

static void release_weights(void *weights)
{
    opd_weights_release(weights);
}

struct computing {
    struct scope scope;
    const struct handle *handle;
    void *to;
};

static void compute_view(void *arg)
{
    struct computing *c = arg;
    const struct blob *blob = c->handle->blob;
    if (c->handle->bytes == blob->bytes)
        blob->compute(blob, c->to);
    else
        memcpy(c->to, blob_data(blob, &c->scope) + c->handle->offset, c->handle->bytes);
}

static opd_status read_view(void *user, void *data)
{
    const struct handle *handle = user;
    const struct blob *blob = handle->blob;
    if (!blob->compute)
        return file_read(blob->file, blob->position + handle->offset, data, handle->bytes);
    struct computing computing = {{.context = blob->home->context}, handle, data};
    const opd_status status = attempt(compute_view, &computing);
    scope_release(&computing.scope);
    return status;
}

static bool runs_forward(const opd_desc *desc)
{
    bool forward = true;
    for (int i = 0; i < desc->rank; i++)
        forward &= desc->strides[i] >= 0;
    return forward;
}

opd_weights *blob_weights(struct blob *blob, ptrdiff_t offset, const opd_desc *desc,
                          struct scope *model)
{
    for (const struct handle *handle = blob->handles; handle; handle = handle->next)
        if (handle->offset == offset && opd_same_storage(&handle->desc, desc) &&
            opd_same_quantization(&handle->desc, desc))
            return handle->weights;
    struct handle *made = NEW(model, struct handle, 1);
    *made = (struct handle){blob->handles, blob, offset, desc_bytes(desc), *desc, NULL};
    const size_t bytes = (size_t)desc->quant_count * sizeof(float);
    made->desc.scales = desc->scales ? scope_copy(model, desc->scales, bytes) : NULL;
    made->desc.zero_points = desc->zero_points ? scope_copy(model, desc->zero_points, bytes) : NULL;
    if (!blob->data && runs_forward(desc)) {
        must(opd_weights_create_lazy(model->context, desc, read_view, made, &made->weights));
        scope_own(model, made->weights, release_weights);
    } else {
        blob->data = blob_data(blob, model);
        made->weights = scope_weights(model, desc, blob->data + offset, OPD_BORROW);
    }
    blob->handles = made;
    return made->weights;
}

opd_weights *scope_weights(struct scope *scope, const opd_desc *desc, const void *data,
                           opd_ownership ownership)
{
    opd_weights *weights = NULL;
    must(opd_weights_create(scope->context, desc, data, ownership, &weights));
    scope_own(scope, weights, release_weights);
    return weights;
}
