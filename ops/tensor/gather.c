/* gather, and scatter, which is its mirror. */
#include "../common/checks.h"

static const opd_slot *const inputs[] = {[OPD_GATHER_INPUT] = OPD_SLOT("input", 0),
                                         [OPD_GATHER_INDICES] =
                                             OPD_SLOT("indices", OPD_SLOT_OWN_DTYPE),
                                         NULL};
static const opd_attr *const attrs[] = {
    OPD_ATTR("axis", OPD_ATTR_INT, .preset = "0", .help = "the one that the indices replace"),
    NULL};

static const opd_slot *const scatter_inputs[] = {
    [OPD_GATHER_INPUT] = OPD_SLOT("input", OPD_SLOT_IN_PLACE),
    [OPD_GATHER_INDICES] = OPD_SLOT("indices", OPD_SLOT_OWN_DTYPE),
    [OPD_SCATTER_UPDATES] = OPD_SLOT("updates", 0),
    NULL};
static const char *const scatter_names[] = {"replace", "add", "mul", "max", "min", NULL};
static const opd_binary scatter_functions[] = {OPD_ADD, OPD_ADD, OPD_MUL, OPD_MAX, OPD_MIN};
static const opd_attr *const scatter_attrs[] = {
    OPD_ATTR("axis", OPD_ATTR_INT, .preset = "0", .help = "the one that the indices point along"),
    OPD_ATTR("function", OPD_ATTR_CHOICE, .preset = "replace", .choices = scatter_names,
             .help = "of an element and its update"),
    NULL};

struct scatter_storage {
    opd_scatter_params params;
    opd_gather_params shape;
};

/* `output` gets the shape of the slices that the indices pick. */
static opd_status infer_picks(const opd_problem *problem, opd_desc *output,
                              opd_gather_params *params)
{
    const opd_desc *input = problem->inputs[OPD_GATHER_INPUT];
    const opd_desc *indices = problem->inputs[OPD_GATHER_INDICES];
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
    *params =
        (opd_gather_params){sizeof(opd_gather_params), opd_span(input, 0, axis), input->dims[axis],
                            opd_span(input, axis + 1, input->rank), opd_element_count(indices)};
    return OPD_OK;
}

static opd_status infer_gather(opd_problem *problem)
{
    return infer_picks(problem, problem->outputs[0], problem->params);
}

static opd_status infer_scatter(opd_problem *problem)
{
    struct scatter_storage *s = problem->params;
    const int64_t choice = problem->attrs[1]->ints[0];
    opd_desc picked = {0};
    TRY(infer_picks(problem, &picked, &s->shape));
    TRY(check_is(problem->inputs[OPD_SCATTER_UPDATES], "updates", &picked));
    if (choice && picked.dtype == OPD_BOOL)
        return invalid("input is bool, but %s needs a number", scatter_names[choice]);
    s->params =
        (opd_scatter_params){sizeof s->params, !choice, scatter_functions[choice], &s->shape};
    problem->features = choice ? OPD_FEATURE_FUNCTION(s->params.function) : 0;
    opd_shape_like(problem->outputs[0], problem->inputs[OPD_GATHER_INPUT]);
    return OPD_OK;
}

static const char *scatter_feature_name(int bit)
{
    for (int i = 1; scatter_names[i]; i++)
        if (UINT64_C(1) << bit == OPD_FEATURE_FUNCTION(scatter_functions[i]))
            return scatter_names[i];
    return NULL;
}

const opd_schema gather_ops[] = {
    SCHEMA("gather", "picks slices along an axis, as NumPy's take does", .inputs = inputs,
           .outputs = plain_output, .attrs = attrs, .params_size = sizeof(opd_gather_params),
           .infer = infer_gather),
    SCHEMA("scatter", "a copy in which the slices that indices pick are updated",
           .inputs = scatter_inputs, .outputs = plain_output, .attrs = scatter_attrs,
           .params_size = sizeof(struct scatter_storage), .infer = infer_scatter,
           .feature_name = scatter_feature_name),
    {0}};
