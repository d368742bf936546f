#include "checks.h"

#include <inttypes.h>

const opd_slot *const plain_input[] = {OPD_SLOT("input", OPD_SLOT_IN_PLACE), NULL};
const opd_slot *const plain_output[] = {OPD_SLOT("output", 0), NULL};
const opd_slot *const image_input[] = {OPD_SLOT("input", OPD_SLOT_IMAGE), NULL};
const opd_slot *const image_output[] = {OPD_SLOT("output", OPD_SLOT_IMAGE), NULL};
const opd_slot *const image_input_grad[] = {OPD_SLOT("input_grad", OPD_SLOT_IMAGE), NULL};

opd_status check_shape(const opd_desc *desc)
{
    if (!opd_shape_fits(desc))
        return invalid("shape %s is past the limit of 2^48 elements", opd_shape_text(desc).text);
    return OPD_OK;
}

opd_status check_rank(const opd_desc *desc, const char *name, int axes, int first_nonempty)
{
    if (desc->rank != axes + 2)
        return invalid("%s has shape %s, but needs %d axes", name, opd_shape_text(desc).text,
                       axes + 2);
    for (int i = first_nonempty; i < desc->rank; i++)
        if (desc->dims[i] == 0)
            return invalid("%s has shape %s, but only the batch may be 0", name,
                           opd_shape_text(desc).text);
    return OPD_OK;
}

opd_status check_float(const opd_desc *desc, const char *name)
{
    if (!opd_is_float(desc->dtype))
        return invalid("%s is %s, but must be a float", name, opd_dtype_name(desc->dtype));
    return OPD_OK;
}

opd_status check_like(const opd_desc *desc, const char *name, const opd_desc *model,
                      const char *model_name)
{
    if (desc && desc->dtype != model->dtype)
        return invalid("%s is %s, but %s is %s", name, opd_dtype_name(desc->dtype), model_name,
                       opd_dtype_name(model->dtype));
    if (desc && !opd_same_shape(desc, model))
        return invalid("%s has shape %s, but %s has %s%s", name, opd_shape_text(desc).text,
                       model_name, opd_shape_text(model).text,
                       model->rank > 2 ? " (channels second)" : "");
    return OPD_OK;
}

bool broadcast_shapes(opd_desc *shape, const opd_desc *other)
{
    const opd_desc own = *shape;
    shape->rank = own.rank > other->rank ? own.rank : other->rank;
    for (int back = 1; back <= shape->rank; back++) {
        const int64_t a = back <= own.rank ? own.dims[own.rank - back] : 1;
        const int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1)
            return false;
        shape->dims[shape->rank - back] = a == 1 ? b : a;
    }
    return true;
}

opd_status read_axis_of(const opd_desc *desc, int64_t value, int *axis)
{
    if (value < -desc->rank || value >= desc->rank)
        return invalid("there is no axis %" PRId64 " in the shape %s", value,
                       opd_shape_text(desc).text);
    *axis = (int)(value < 0 ? value + desc->rank : value);
    return OPD_OK;
}

opd_status check_unquantized(const opd_problem *problem)
{
    const opd_dtype dtype = problem->inputs[0]->dtype;
    for (int i = 0; opd_is_float(dtype) && i < problem->input_count + problem->output_count; i++) {
        const opd_desc *desc = i < problem->input_count
                                   ? problem->inputs[i]
                                   : problem->outputs[i - problem->input_count];
        if (desc && desc->quant_count)
            return invalid(
                "the input is %s, so no tensor takes a scale or zero point; reorder applies them",
                opd_dtype_name(dtype));
    }
    return OPD_OK;
}

opd_status infer_like_input(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[0];
    TRY(check_float(input, "the input"));
    TRY(check_unquantized(problem));
    opd_shape_like(problem->outputs[0], input);
    problem->flops = (double)opd_element_count(input) * problem->input_count;
    return OPD_OK;
}

const char *function_feature_name(const char *const *names, int bit)
{
    for (int function = 0; names[function]; function++)
        if (OPD_FEATURE_FUNCTION(function) == UINT64_C(1) << bit)
            return names[function];
    return NULL;
}

opd_status broadcast_inputs(const opd_problem *problem, opd_desc *shape)
{
    for (int i = 0; i < problem->input_count; i++) {
        const opd_desc *input = problem->inputs[i], so_far = *shape;
        const char *name = problem->schema->inputs[i]->name;
        if (!input)
            continue;
        if (input->quant_count)
            return invalid("%s takes no scale or zero point; reorder applies them", name);
        if (!broadcast_shapes(shape, input))
            return invalid("%s has shape %s, which does not broadcast with %s", name,
                           opd_shape_text(input).text, opd_shape_text(&so_far).text);
    }
    return check_shape(shape);
}

opd_status check_is(const opd_desc *desc, const char *name, const opd_desc *wanted)
{
    if (desc && (desc->dtype != wanted->dtype || !opd_same_shape(desc, wanted)))
        return invalid("%s is %s %s, but must be %s %s", name, opd_shape_text(desc).text,
                       opd_dtype_name(desc->dtype), opd_shape_text(wanted).text,
                       opd_dtype_name(wanted->dtype));
    return OPD_OK;
}
