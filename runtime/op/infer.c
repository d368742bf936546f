#include "infer.h"

#include "../../core/axes.h"
#include "../../core/desc.h"
#include "../plan/schema.h"
#include "../weights.h"
#include "op.h"

#include <stdlib.h>
#include <string.h>

static const opd_value *attr_value(const opd_op *op, int index)
{
    if (index < 0)
        return NULL;
    return op->attrs[index] ? op->attrs[index] : op->type->presets.items[index];
}

static struct axes read_axes(const struct problem *problem, const opd_op *op)
{
    struct axes axes =
        axes_read(attr_value(op, op->type->data_format), attr_value(op, op->type->filter_format));
    axes.channels = problem->tensors[0].desc.dims[1];
    return axes;
}

/* What the caller said of a tensor, or the default for an output that it left out. */
static opd_desc given_desc(const struct problem *problem, const opd_op *op, int index)
{
    const opd_desc *given = &op->slots[tensor_slot(problem, index)].desc;
    const opd_layout layout = op->slots[0].desc.layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR;
    return given->size
               ? *given
               : (opd_desc){.size = sizeof *given, .layout = layout, .rank = OPD_INFER_RANK};
}

static enum axis_order order_of(const struct problem *problem, const opd_op *op, int index)
{
    const struct axes axes = read_axes(problem, op);
    const uint32_t flags = slot_at(op->type, tensor_slot(problem, index))->flags;
    return axes_order(&axes, flags, given_desc(problem, op, index).layout);
}

opd_desc problem_caller_view(const struct problem *problem, const opd_op *op, int index)
{
    opd_desc view = problem->tensors[index].desc;
    const opd_layout asked = given_desc(problem, op, index).layout;
    if (view.layout != OPD_PRIVATE)
        axes_from_logical(&view, order_of(problem, op, index), read_axes(problem, op).channels);
    if (asked != OPD_ANY)
        opd_set_layout(&view, asked);
    return view;
}

static opd_status make_logical(struct problem *problem, const opd_op *op, int index, opd_desc desc)
{
    if (axes_to_logical(&desc, order_of(problem, op, index), read_axes(problem, op).channels))
        return invalid("%s: %s", slot_label(op->type, tensor_slot(problem, index)).text,
                       opd_last_error());
    problem->tensors[index].desc = desc;
    return OPD_OK;
}

static int count_inputs(const opd_op *op)
{
    int count = op->type->input_capacity;
    while (count > op->type->least_inputs && !op->slots[count - 1].desc.size)
        count--;
    return count;
}

static opd_status take_input(struct problem *problem, const opd_op *op, int index)
{
    const struct binding *binding = &op->slots[index];
    struct tensor *tensor = &problem->tensors[index];
    if (!binding->desc.size)
        return OPD_OK;
    tensor->weights = binding->weights;
    tensor->at = binding->weights
                     ? (struct operand){CONSTANT, .memory = (void *)binding->weights->data}
                     : (struct operand){CALLER_INPUT, .index = (size_t)index};
    return make_logical(problem, op, index, binding->desc);
}

static opd_status take_outputs(struct problem *problem, const opd_op *op)
{
    bool any = false;
    for (int i = problem->input_count; i < tensor_count(problem); i++) {
        const int slot = tensor_slot(problem, i);
        if (!op->slots[slot].desc.size && slot_at(op->type, slot)->flags & OPD_SLOT_OPTIONAL)
            continue;
        struct tensor *tensor = &problem->tensors[i];
        tensor->at = (struct operand){CALLER_OUTPUT, .index = (size_t)(i - problem->input_count)};
        tensor->desc = given_desc(problem, op, i);
        any = true;
    }
    return any ? OPD_OK : invalid("no output is asked for");
}

/* True unless, in order of stride, each axis steps over all that the ones before it cover. */
static bool may_overlap_itself(const opd_desc *desc)
{
    for (int i = 0; i < desc->rank; i++) {
        int64_t covered = 0;
        for (int j = 0; j < desc->rank; j++)
            if (j != i && desc->dims[j] > 1 && llabs(desc->strides[j]) <= llabs(desc->strides[i]))
                covered += llabs(desc->strides[j]) * (desc->dims[j] - 1);
        if (desc->dims[i] > 1 && llabs(desc->strides[i]) <= covered)
            return true;
    }
    return false;
}

/* Holds what the schema inferred against what the caller gave, and lays the output out. */
static opd_status settle_output(struct problem *problem, const opd_op *op, int index)
{
    const struct label name = slot_label(op->type, tensor_slot(problem, index));
    const opd_desc given = given_desc(problem, op, index);
    opd_desc view = opd_on_host(&problem->tensors[index].desc, OPD_ANY);
    opd_drop_quantization(&view);
    axes_from_logical(&view, order_of(problem, op, index), read_axes(problem, op).channels);

    if (given.dtype != OPD_INFER_DTYPE && given.dtype != view.dtype)
        return invalid("%s is %s, but must be %s", name.text, opd_dtype_name(given.dtype),
                       opd_dtype_name(view.dtype));
    if (given.rank != OPD_INFER_RANK && !opd_same_shape(&given, &view))
        return invalid("%s has shape %s, but the result has %s", name.text,
                       opd_shape_text(&given).text, opd_shape_text(&view).text);
    if (given.layout == OPD_STRIDED && opd_element_count(&given) && may_overlap_itself(&given))
        return invalid("%s: with %s, elements would share memory", name.text,
                       layout_label(&given).text);

    opd_desc whole = given;
    whole.dtype = view.dtype;
    whole.rank = view.rank;
    for (int i = 0; i < view.rank; i++)
        whole.dims[i] = view.dims[i];
    opd_set_layout(&whole, whole.layout);
    return make_logical(problem, op, index, whole);
}

static opd_status take_attrs(struct problem *problem, const opd_op *op, struct arena *arena)
{
    const opd_value *attrs[MAX_ATTRS + 1] = {0};
    for (int i = 0; i < op->type->attrs.count; i++)
        attrs[i] = op->attrs[i] ? value_keep(op->attrs[i], arena) : attr_value(op, i);
    problem->attrs = arena_copy(arena, attrs, (op->type->attrs.count + 1) * sizeof(void *));
    return arena->failed ? OPD_OUT_OF_MEMORY : OPD_OK;
}

static opd_status resolve(struct problem *problem, const opd_op *op, struct arena *arena)
{
    const opd_host *host = op->runtime->registry.host;
    for (int i = 0; i < problem->input_count; i++)
        TRY(take_input(problem, op, i));
    TRY(take_outputs(problem, op));
    TRY(take_attrs(problem, op, arena));
    TRY(schema_infer(problem, host, arena));
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i]))
            TRY(settle_output(problem, op, i));
    schema_set_key(problem, host, op->backends ? arena_text(arena, op->backends) : NULL,
                   op->precision ? op->precision : op->runtime->precision);
    for (int i = 0; i < tensor_count(problem); i++)
        TRY(desc_keep_quantization(&problem->tensors[i].desc, arena));
    return OPD_OK;
}

opd_status problem_from_op(struct problem *problem, const opd_op *op, struct arena *arena)
{
    *problem = problem_new(op->type, NULL, count_inputs(op));
    problem->tensors = arena_allocate(arena, (size_t)tensor_count(problem) * sizeof(struct tensor));
    if (!problem->tensors)
        return OPD_OUT_OF_MEMORY;
    const opd_status status = resolve(problem, op, arena);
    if (status != OPD_OK)
        return fail(status, "%s: %s", op->type->name, error_or("its schema refused"));
    return OPD_OK;
}

static opd_status infer_slot(const opd_op *op, int slot, struct arena *arena, opd_desc *desc)
{
    struct problem problem;
    TRY(problem_from_op(&problem, op, arena));
    for (int i = 0; i < tensor_count(&problem); i++) {
        if (tensor_slot(&problem, i) != slot || !is_present(&problem.tensors[i]))
            continue;
        *desc = problem_caller_view(&problem, op, i);
        desc->scales = op->slots[slot].desc.scales; /* The problem's copies go with the arena. */
        desc->zero_points = op->slots[slot].desc.zero_points;
        return OPD_OK;
    }
    return invalid("%s: the slot '%s' is empty", op->type->name, slot_label(op->type, slot).text);
}

opd_status opd_op_infer(const opd_op *op, const char *slot, opd_desc *desc)
{
    if (!op || !slot || !desc)
        return invalid("opd_op_infer: op, slot or desc is NULL");
    TRY(desc_check_size(desc));
    const int number = slot_find(op->type, slot);
    if (number < 0)
        return OPD_INVALID_ARGUMENT;
    struct arena arena = {.heap = &op->runtime->options};
    opd_desc whole;
    const opd_status status = infer_slot(op, number, &arena, &whole);
    arena_release(&arena);
    if (status == OPD_OK) {
        whole.size = desc->size < sizeof whole ? desc->size : sizeof whole;
        memcpy(desc, &whole, whole.size);
    }
    return status;
}
