/* The operators on sequences. Sequences share their items, so only a split or a join copies data.
 */
#include "visit.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(sizeof(struct tensor *) <= sizeof(int64_t), "a list of s64 has room for the items");

static struct tensor **items_of(const struct tensor *sequence)
{
    return sequence->data;
}

static int64_t length_of(const struct tensor *sequence)
{
    return sequence->desc.dims[0];
}

/* Its items start as NULL. */
static struct tensor *sequence_new(struct visit *v, int64_t length)
{
    enum { LONGEST = 1 << 24 };
    if (length > LONGEST)
        decline("a sequence would have %" PRId64 " tensors, and the limit is %d", length, LONGEST);
    struct tensor *sequence =
        tensor_new(v, (const opd_desc[]){desc_new(OPD_S64, 1, &length)}, NULL);
    memset(sequence->data, 0, (size_t)length * sizeof(int64_t));
    sequence->is_sequence = true;
    return sequence;
}

/* With a reference. A tensor in memory that is not its own may have strides, or be changed later,
 * as a Loop's number is. */
static struct tensor *as_item(struct visit *v, struct tensor *tensor)
{
    const char *data = tensor->data, *block = (const char *)tensor;
    if (data > block && data <= block + tensor->block_bytes)
        return tensor_hold(tensor);
    struct tensor *copy =
        tensor_new(v, (const opd_desc[]){desc_compact(&tensor->desc, OPD_ROW_MAJOR)}, NULL);
    if (!opd_same_storage(&copy->desc, &tensor->desc))
        copy_elements(copy->data, &tensor->desc, data);
    else if (desc_bytes(&copy->desc))
        memcpy(copy->data, data, desc_bytes(&copy->desc));
    return copy;
}

static void need_one_type(const char *name, const struct tensor *a, const struct tensor *b)
{
    if (a->desc.dtype != b->desc.dtype)
        refuse("'%s': a sequence would have both %s and %s", name, opd_dtype_name(a->desc.dtype),
               opd_dtype_name(b->desc.dtype));
}

/* ---- The caller's sequences ---- */

struct tensor *sequence_take(struct visit *v, const opd_port *port, const opd_sequence *given)
{
    if (!given || given->size < sizeof *given || given->count < 0 ||
        (given->count && (!given->descs || !given->data)))
        refuse("input '%s' is a sequence, so its memory must be a whole opd_sequence", port->name);
    struct tensor *sequence = sequence_new(v, given->count);
    for (int64_t i = 0; i < given->count; i++) {
        const opd_desc desc = given_desc(port, given->descs[i]);
        if (opd_element_count(&desc) &&
            (!given->data[i] ||
             (uintptr_t)given->data[i] & (size_t)(opd_element_bytes(desc.dtype) - 1)))
            refuse("the memory of tensor %" PRId64 " of input '%s' is NULL or not aligned", i,
                   port->name);
        struct tensor *item = tensor_new(v, &desc, given->data[i]);
        items_of(sequence)[i] = as_item(v, item);
        tensor_drop(v, item);
    }
    return sequence;
}

opd_sequence *sequence_give(struct scope *scope, const struct tensor *sequence)
{
    const opd_desc **descs = NEW(scope, const opd_desc *, length_of(sequence));
    const void **data = NEW(scope, const void *, length_of(sequence));
    for (int64_t i = 0; i < length_of(sequence); i++) {
        const struct tensor *item = items_of(sequence)[i];
        descs[i] = KEEP(scope, item->desc);
        data[i] = memcpy(scope_block(scope, desc_bytes(&item->desc) + 1), item->data,
                         desc_bytes(&item->desc));
    }
    const opd_sequence given = {sizeof given, length_of(sequence), descs, data};
    return KEEP(scope, given);
}

/* ---- The operators ---- */

static int64_t integer_at(const struct stage *stage, const struct tensor *list, int64_t index)
{
    const opd_dtype dtype = list->desc.dtype;
    if (dtype != OPD_S32 && dtype != OPD_S64)
        refuse("node '%s': an input is %s, but must be s32 or s64", stage->name,
               opd_dtype_name(dtype));
    return element_bits(dtype, (const char *)list->data +
                                   element_offset(&list->desc, index) * opd_element_bytes(dtype));
}

/* From 0 to `last`, which is also the default. A negative one counts back from the length. */
static int64_t position_of(const struct stage *stage, struct tensor *const *inputs, int input,
                           int64_t last)
{
    const struct tensor *given = input < stage->input_count ? inputs[input] : NULL;
    if (given && opd_element_count(&given->desc) != 1)
        refuse("node '%s': its position is %s, but must be one number", stage->name,
               desc_text(&given->desc).text);
    const int64_t position = given ? integer_at(stage, given, 0) : last,
                  length = length_of(inputs[0]);
    if (position < -length || position > last)
        refuse("node '%s': there is no position %" PRId64 " in a sequence of %" PRId64, stage->name,
               position, length);
    return position < 0 ? position + length : position;
}

/* With an item it inserts that, and otherwise it erases one. */
static struct tensor *changed(struct visit *v, const struct tensor *old, int64_t position,
                              struct tensor *item)
{
    const int64_t growth = item ? 1 : -1;
    struct tensor *sequence = sequence_new(v, length_of(old) + growth);
    for (int64_t i = 0; i < length_of(sequence); i++)
        items_of(sequence)[i] = item && i == position
                                    ? as_item(v, item)
                                    : tensor_hold(items_of(old)[i < position ? i : i - growth]);
    return sequence;
}

static int axis_of(const struct stage *stage, int rank)
{
    if (stage->axis < -rank || stage->axis >= rank)
        refuse("node '%s': there is no axis %" PRId64 " among %d", stage->name, stage->axis, rank);
    return (int)(stage->axis < 0 ? stage->axis + rank : stage->axis);
}

/* Between a whole and its items, which lie side by side along the axis. */
static void copy_pieces(const struct tensor *whole, int axis, const struct tensor *sequence,
                        bool joins)
{
    const size_t rows = (size_t)opd_span(&whole->desc, 0, axis);
    char *at = whole->data;
    for (size_t row = 0; row < rows && opd_element_count(&whole->desc); row++)
        for (int64_t i = 0; i < length_of(sequence); i++) {
            const size_t bytes = desc_bytes(&items_of(sequence)[i]->desc) / rows;
            char *own = (char *)items_of(sequence)[i]->data + row * bytes;
            memcpy(joins ? at : own, joins ? own : at, bytes);
            at += bytes;
        }
}

static struct tensor *split(struct visit *v, const struct stage *stage,
                            struct tensor *const *inputs)
{
    struct tensor *whole = as_item(v, inputs[0]);
    const struct tensor *given = stage->input_count > 1 ? inputs[1] : NULL;
    const bool is_listed = given && given->desc.rank;
    const int axis = axis_of(stage, whole->desc.rank);
    const int64_t each = given && !is_listed ? integer_at(stage, given, 0) : 1;
    int64_t left = whole->desc.dims[axis], dims[OPD_MAX_RANK];
    if (each < 1)
        refuse("node '%s': its split is %" PRId64 ", but must be positive", stage->name, each);
    struct tensor *sequence = sequence_new(v, is_listed ? opd_element_count(&given->desc)
                                                        : left / each + (left % each > 0));
    for (int64_t i = 0; i < length_of(sequence) && left >= 0; i++) {
        const int64_t size = is_listed ? integer_at(stage, given, i) : each < left ? each : left;
        int rank = 0;
        for (int a = 0; a < whole->desc.rank; a++)
            if (a != axis || !stage->has_axis_of_items)
                dims[rank++] = a == axis ? size : whole->desc.dims[a];
        left = size < 0 ? -1 : left - size;
        if (left >= 0)
            items_of(sequence)[i] =
                tensor_new(v, (const opd_desc[]){desc_new(whole->desc.dtype, rank, dims)}, NULL);
    }
    if (left)
        refuse("node '%s': its split does not add up to axis %d of %s", stage->name, axis,
               desc_text(&whole->desc).text);
    copy_pieces(whole, axis, sequence, false);
    tensor_drop(v, whole);
    return sequence;
}

static struct tensor *joined(struct visit *v, const struct stage *stage,
                             const struct tensor *sequence)
{
    if (!length_of(sequence))
        refuse("node '%s': its sequence is empty", stage->name);
    const opd_desc *first = &items_of(sequence)[0]->desc;
    const bool stacks = stage->has_axis_of_items;
    const int axis = axis_of(stage, first->rank + stacks);
    int64_t dims[OPD_MAX_RANK + 1];
    for (int a = 0; a < first->rank + stacks; a++)
        dims[a] = a == axis ? 0 : first->dims[a - (stacks && a > axis)];
    for (int64_t i = 0; i < length_of(sequence); i++) {
        opd_desc own = items_of(sequence)[i]->desc;
        dims[axis] = clamp(dims[axis] + (stacks ? 1 : own.dims[axis]), 0, OPD_MAX_ELEMENTS + 1);
        if (!stacks)
            own.dims[axis] = first->dims[axis];
        if (!opd_same_shape(&own, first))
            refuse("node '%s': cannot join %s and %s along axis %d", stage->name,
                   desc_text(first).text, desc_text(&items_of(sequence)[i]->desc).text, axis);
    }
    struct tensor *whole =
        tensor_new(v, (const opd_desc[]){desc_new(first->dtype, first->rank + stacks, dims)}, NULL);
    copy_pieces(whole, axis, sequence, true);
    return whole;
}

static struct tensor *number_new(struct visit *v, opd_dtype dtype, int64_t number)
{
    struct tensor *tensor = tensor_new(v, (const opd_desc[]){desc_new(dtype, 0, NULL)}, NULL);
    memcpy(tensor->data, &number, (size_t)opd_element_bytes(dtype));
    return tensor;
}

static struct tensor *made_of(struct visit *v, const struct stage *stage,
                              struct tensor *const *inputs)
{
    struct tensor *sequence = sequence_new(v, stage->input_count);
    for (int i = 0; i < stage->input_count; i++) {
        need_one_type(stage->name, inputs[0], inputs[i]);
        items_of(sequence)[i] = as_item(v, inputs[i]);
    }
    return sequence;
}

/* For SequenceMap, a length is that of all the sequences among its inputs, and a tensor is its own
 * item at any position. */
static struct tensor *result_of(struct visit *v, const struct stage *stage,
                                struct tensor *const *inputs)
{
    switch (stage->operation) {
    case SEQUENCE_MAKE:
        return made_of(v, stage, inputs);
    case SEQUENCE_INSERT:
        if (length_of(inputs[0]))
            need_one_type(stage->name, items_of(inputs[0])[0], inputs[1]);
        return changed(v, inputs[0], position_of(stage, inputs, 2, length_of(inputs[0])),
                       inputs[1]);
    case SEQUENCE_ERASE:
        return changed(v, inputs[0], position_of(stage, inputs, 1, length_of(inputs[0]) - 1), NULL);
    case SEQUENCE_SPLIT:
        return split(v, stage, inputs);
    case SEQUENCE_AT:
        return tensor_hold(
            inputs[0]->is_sequence
                ? items_of(inputs[0])[position_of(stage, inputs, 1, length_of(inputs[0]) - 1)]
                : inputs[0]);
    case SEQUENCE_LENGTH:
        for (int i = 1; i < stage->input_count; i++)
            if (inputs[i]->is_sequence && length_of(inputs[i]) != length_of(inputs[0]))
                refuse("node '%s': its sequences differ in length", stage->name);
        return number_new(v, OPD_S64, length_of(inputs[0]));
    case SEQUENCE_CONCAT:
        return joined(v, stage, inputs[0]);
    default:
        return stage->operation == SEQUENCE_COPY ? tensor_hold(inputs[0])
                                                 : number_new(v, OPD_BOOL, true);
    }
}

void run_on_sequences(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                      struct tensor **outputs)
{
    outputs[0] = result_of(v, stage, inputs);
}
