#include "../desc.h"
#include "checks.h"
#include "families.h"

static const opd_slot *const inputs[] = {[OPD_GATHER_INPUT] = OPD_SLOT("input", 0),
                                         [OPD_GATHER_INDICES] =
                                             OPD_SLOT("indices", OPD_SLOT_OWN_DTYPE),
                                         NULL};
static const opd_attr *const attrs[] = {
    OPD_ATTR("axis", OPD_ATTR_INT, .preset = "0", .help = "the one that the indices replace"),
    NULL};

static opd_status infer(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_GATHER_INPUT];
    const opd_desc *indices = problem->inputs[OPD_GATHER_INDICES];
    opd_desc *output = problem->outputs[0];
    int axis = 0;
    TRY(check_unquantized(problem));
    TRY(read_axis_of(input, problem->attrs[0]->ints[0], &axis));
    if (indices->dtype != OPD_S32 && indices->dtype != OPD_S64)
        return invalid("indices is %s, but must be s32 or s64", opd_dtype_name(indices->dtype));
    if (input->rank - 1 + indices->rank > OPD_MAX_RANK)
        return invalid("the output would have over %d axes", OPD_MAX_RANK);
    opd_shape_like(output, input);
    output->rank = axis;
    for (int i = 0; i < indices->rank; i++)
        output->dims[output->rank++] = indices->dims[i];
    for (int i = axis + 1; i < input->rank; i++)
        output->dims[output->rank++] = input->dims[i];
    *(opd_gather_params *)problem->params =
        (opd_gather_params){sizeof(opd_gather_params), desc_span(input, 0, axis), input->dims[axis],
                            desc_span(input, axis + 1, input->rank), opd_element_count(indices)};
    return OPD_OK;
}

opd_status add_gather_op(struct registry *registry)
{
    const opd_schema schema = {.size = sizeof schema,
                               .name = "gather",
                               .help = "picks slices along an axis, as NumPy's take does",
                               .inputs = inputs,
                               .outputs = plain_output,
                               .attrs = attrs,
                               .params_size = sizeof(opd_gather_params),
                               .infer = infer};
    return registry_add_op(registry, &schema, NULL);
}
