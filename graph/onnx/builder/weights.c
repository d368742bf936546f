/* Constant values from the caller: copied, lent in place, or read when a kernel packs them. */
#include "../../../util/abi.h"
#include "draft.h"

void take_struct(void *ours, size_t size, const void *theirs, const char *type)
{
    if (!theirs)
        refuse("the %s is NULL", type);
    if (*(const size_t *)theirs <= sizeof(size_t))
        refuse("the %s's size is not set", type);
    copy_sized(ours, size, theirs);
}

static struct value *constant_of(struct scope *scope, const opd_desc *desc, struct blob *blob)
{
    const struct value value = value_in_blob(desc, blob);
    return KEEP(scope, value);
}

static struct blob *blob_at(struct scope *scope, const void *data, size_t bytes)
{
    const struct blob blob = {data, .bytes = bytes, .permanent = true};
    return KEEP(scope, blob);
}

struct value *constant_at(struct scope *scope, const opd_desc *desc, const void *data)
{
    return constant_of(scope, desc, blob_at(scope, data, desc_bytes(desc)));
}

/* Values that can only be read whole are a recipe of one step. */
struct lazy {
    struct blob blob; /* First, so that `compute` gets from one to the other. */
    opd_reader *read;
    void *user;
};

static void read_lazy(const struct blob *blob, void *to)
{
    const struct lazy *lazy = (const struct lazy *)blob;
    must(lazy->read(lazy->user, to));
}

static struct blob *blob_on_demand(struct scope *scope, const opd_onnx_tensor *t, size_t bytes)
{
    struct lazy lazy = {
        {.bytes = bytes, .permanent = true, .home = scope, .steps = 1}, t->read, t->user};
    const struct file file = {-1, (int64_t)bytes, .read = t->read_part, .user = t->user};
    if (t->read)
        lazy.blob.compute = read_lazy;
    else
        lazy.blob.file = KEEP(scope, file);
    return KEEP(scope, lazy);
}

static struct blob *blob_copied(struct scope *scope, const opd_onnx_tensor *t, size_t bytes)
{
    void *copy = scope_check(scope, arena_take(scope_arena(scope), bytes, _Alignof(max_align_t)));
    if (bytes && t->data)
        memcpy(copy, t->data, bytes);
    else if (bytes)
        must(t->read ? t->read(t->user, copy) : t->read_part(t->user, 0, copy, bytes));
    return blob_at(scope, copy, bytes);
}

static struct blob *blob_on_disk(struct scope *scope, struct snapshot *snapshot,
                                 const opd_onnx_tensor *t)
{
    const struct file memory = {-1, (int64_t)t->bytes, .memory = t->data};
    struct blob blob = {.bytes = t->bytes, .permanent = true};
    blob.file = snapshot_add(snapshot, scope, &memory, &blob.position, t->bytes);
    return KEEP(scope, blob);
}

struct taking {
    struct scope *scope;
    struct weights *weights;
    opd_onnx_tensor tensor;
    opd_desc desc;
    struct snapshot *snapshot;
};

static struct blob *blob_for(const struct taking *taking)
{
    struct scope *scope = taking->scope;
    const opd_onnx_tensor *t = &taking->tensor;
    const opd_desc *desc = &taking->desc;
    const size_t bytes = desc_bytes(desc);
    if (bytes && !!t->data + !!t->read + !!t->read_part != 1)
        refuse("it needs exactly one of data, read and read_part");
    if (t->data && t->bytes != bytes)
        refuse("its shape %s takes %zu bytes, but it has %zu", desc_text(desc).text, bytes,
               t->bytes);
    if (t->ownership != OPD_BORROW && taking->snapshot && t->data && bytes >= LARGE_BYTES)
        return blob_on_disk(scope, taking->snapshot, t);
    if (t->ownership != OPD_BORROW || !bytes)
        return blob_copied(scope, t, bytes);
    if ((uintptr_t)t->data & (uintptr_t)(opd_element_bytes(desc->dtype) - 1))
        refuse("its memory is lent, but is not aligned for %s", opd_dtype_name(desc->dtype));
    return t->data ? blob_at(scope, t->data, bytes) : blob_on_demand(scope, t, bytes);
}

static void take_values(void *arg)
{
    struct taking *t = arg;
    struct weights *weights = t->weights;
    t->desc = stored_desc(weights->type, weights->rank, weights->dims);
    if (weights->blob)
        return;
    if (weights->supply)
        must(weights->supply(weights->user, &t->tensor));
    weights->blob = blob_for(t);
}

static void take_values_of(struct taking *taking, const char *name)
{
    const opd_status status = attempt(take_values, taking);
    if (status != OPD_OK)
        give_up(opd_fail(status, "tensor '%s': %s", printable(name).text, opd_last_error()));
}

struct weights *take_weights(const struct draft *draft, const opd_onnx_tensor *given,
                             const char *name)
{
    TAKE(opd_onnx_tensor, tensor, given);
    if (tensor.rank < 0 || (tensor.rank && !tensor.dims))
        refuse("tensor '%s' has the rank %d, and no dims to match", name, tensor.rank);
    const size_t bytes = (size_t)tensor.rank * sizeof *tensor.dims;
    const struct weights made = {tensor.type, tensor.rank,
                                 scope_copy(draft->kept, tensor.dims, bytes),
                                 .supply = tensor.supply, .user = tensor.user};
    struct weights *weights = KEEP(draft->kept, made);
    if (draft->model && !tensor.supply && (dtype_of(tensor.type) || packed_bits(tensor.type)))
        take_values_of(
            &(struct taking){draft->kept, weights, .tensor = tensor, .snapshot = draft->snapshot},
            name);
    return weights;
}

struct value *read_tensor(struct scope *scope, struct weights *weights, const char *name)
{
    struct taking taking = {scope, weights,
                            .tensor = {sizeof taking.tensor, weights->type, weights->rank,
                                       weights->dims, .user = weights->user}};
    take_values_of(&taking, name);
    struct value *value = constant_of(scope, &taking.desc, weights->blob);
    if (packed_bits(weights->type)) {
        const opd_dtype dtype = *type_name(weights->type).text == 'u' ? OPD_U8 : OPD_S8;
        const struct packed_form form = {
            packed_bits(weights->type),
            shape_of_desc((const opd_desc[]){desc_new(dtype, weights->rank, weights->dims)})};
        value->holds = KEEP(scope, form);
    }
    return value;
}
