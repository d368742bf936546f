#include "infer.h"

#include "../../core/axes.h"
#include "../../core/desc.h"
#include "../../util/strides.h"
#include "../plan/schema.h"
#include "../weights.h"

#include <string.h>

/* Whether the operator has a data_format or a filter_format. */
static bool has_formats(const struct problem *problem)
{
    return problem->type->data_format >= 0 || problem->type->filter_format >= 0;
}

static enum axis_order order_of(const struct problem *problem, int index)
{
    const struct op_type *type = problem->type;
    if (!has_formats(problem))
        return AXES_LOGICAL;
    struct axes axes =
        axes_read(type->data_format < 0 ? NULL : problem->attrs[type->data_format],
                  type->filter_format < 0 ? NULL : problem->attrs[type->filter_format]);
    axes.channels = problem->tensors[0].desc.dims[1];
    return axes_order(&axes, slot_at(type, tensor_slot(problem, index))->flags,
                      problem->given[index].desc.layout);
}

static void from_logical(const struct problem *problem, int index, opd_desc *desc)
{
    if (has_formats(problem))
        axes_from_logical(desc, order_of(problem, index), problem->tensors[0].desc.dims[1]);
}

opd_desc problem_caller_view(const struct problem *problem, int index)
{
    opd_desc view = problem->tensors[index].desc;
    const opd_layout asked = problem->given[index].desc.layout;
    if (view.layout != OPD_PRIVATE)
        from_logical(problem, index, &view);
    if (asked != OPD_ANY)
        opd_set_layout(&view, asked);
    return view;
}

static opd_status make_logical(struct problem *problem, int index, opd_desc *desc)
{
    if (axes_to_logical(desc, order_of(problem, index), problem->tensors[0].desc.dims[1]))
        return invalid("%s: %s", tensor_label(problem, index).text, opd_last_error());
    return OPD_OK;
}

static opd_status take_tensors(struct problem *problem)
{
    bool has_output = false;
    for (int i = 0; i < tensor_count(problem); i++) {
        const struct binding *given = &problem->given[i];
        const int output = i - problem->input_count;
        if (!given->desc.size)
            continue;
        has_output = output >= 0;
        opd_desc desc = given->desc;
        TRY(has_output ? OPD_OK : make_logical(problem, i, &desc));
        problem->tensors[i].desc = desc;
        problem->tensors[i].weights = given->weights;
        problem->tensors[i].at =
            has_output       ? (struct operand){CALLER_OUTPUT, .index = (size_t)output}
            : given->weights ? (struct operand){CONSTANT, .memory = (void *)given->weights->data}
                             : (struct operand){CALLER_INPUT, .index = (size_t)i};
    }
    return has_output ? OPD_OK : invalid("no output is asked for");
}

/* Holds what the schema inferred against what the caller gave, and lays the output out. */
static opd_status settle_output(struct problem *problem, int index)
{
    const opd_desc *given = &problem->given[index].desc;
    opd_desc *whole = &problem->tensors[index].desc, view = {.layout = OPD_ANY};
    opd_shape_like(&view, whole);
    from_logical(problem, index, &view);

    if (given->dtype != OPD_INFER_DTYPE && given->dtype != view.dtype)
        return invalid("%s is %s, but must be %s", tensor_label(problem, index).text,
                       opd_dtype_name(given->dtype), opd_dtype_name(view.dtype));
    if (given->rank != OPD_INFER_RANK && !opd_same_shape(given, &view))
        return invalid("%s has shape %s, but the result has %s", tensor_label(problem, index).text,
                       opd_shape_text(given).text, opd_shape_text(&view).text);
    if (given->layout == OPD_STRIDED && opd_element_count(given) && may_overlap_itself(given))
        return invalid("%s: with %s, elements would share memory",
                       tensor_label(problem, index).text, layout_label(given).text);

    *whole = *given;
    opd_shape_like(whole, &view);
    opd_set_layout(whole, whole->layout);
    return make_logical(problem, index, whole);
}

static opd_status resolve(struct problem *problem, const opd_host *host, struct arena *arena)
{
    problem->tensors = arena_copy(arena, NULL, tensor_count(problem) * sizeof(struct tensor));
    TRY(problem->tensors ? take_tensors(problem) : OPD_OUT_OF_MEMORY);
    TRY(schema_infer(problem, host, arena));
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i]))
            TRY(settle_output(problem, i));
    return OPD_OK;
}

opd_status problem_like(struct problem *problem, const struct problem *like,
                        const struct binding *given, const opd_host *host, struct arena *arena)
{
    *problem = problem_new(like->type, NULL, like->input_count);
    problem->attrs = like->attrs;
    problem->given = given;
    const opd_status status = resolve(problem, host, arena);
    if (status != OPD_OK)
        return fail(status, "%s: %s", like->type->name, error_or("its schema refused"));
    schema_set_key(problem, host, &like->key);
    return OPD_OK;
}

static int count_inputs(const opd_op *op)
{
    int count = op->type->input_capacity;
    while (count > op->type->least_inputs && !op->slots[count - 1].desc.size)
        count--;
    return count;
}

/* A required output that the caller has left out takes the first input's layout. */
static opd_status keep_bindings(struct problem *problem, const opd_op *op, struct arena *arena)
{
    const opd_desc open = {sizeof open, .rank = OPD_INFER_RANK,
                           .layout = op->slots[0].desc.layout == OPD_NHWC ? OPD_NHWC : 0};
    struct binding *given = arena_copy(arena, NULL, tensor_count(problem) * sizeof *given);
    problem->given = given;
    for (int i = 0; given && i < tensor_count(problem); i++) {
        const int slot = tensor_slot(problem, i);
        given[i] = op->slots[slot];
        if (i >= problem->input_count && !given[i].desc.size &&
            !(slot_at(op->type, slot)->flags & OPD_SLOT_OPTIONAL))
            given[i].desc = open;
        TRY(desc_keep_quantization(&given[i].desc, arena));
    }
    return given ? OPD_OK : OPD_OUT_OF_MEMORY;
}

opd_status problem_from_op(struct problem *problem, const opd_op *op, struct arena *arena)
{
    struct problem like = problem_new(op->type, NULL, count_inputs(op));
    const opd_value *attrs[MAX_ATTRS + 1] = {0};
    for (int i = 0; i < op->type->attrs.count; i++)
        attrs[i] = op->attrs[i] ? value_keep(op->attrs[i], arena) : like.attrs[i];
    like.attrs = arena_copy(arena, attrs, (op->type->attrs.count + 1) * sizeof(void *));
    like.key.library = op->backends ? arena_text(arena, op->backends) : NULL;
    like.key.precision = op->precision ? op->precision : op->runtime->precision;
    like.key.memory_price = op->memory_price;
    TRY(keep_bindings(&like, op, arena));
    return problem_like(problem, &like, like.given, op->runtime->registry.host, arena);
}

static opd_status infer_slot(const opd_op *op, int slot, struct arena *arena, opd_desc *desc)
{
    struct problem problem;
    TRY(problem_from_op(&problem, op, arena));
    for (int i = 0; i < tensor_count(&problem); i++) {
        if (tensor_slot(&problem, i) != slot || !is_present(&problem.tensors[i]))
            continue;
        *desc = problem_caller_view(&problem, i);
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
