/* transpose: a reorder from a view of the input that has its axes permuted. */

#include "../common/checks.h"

#include <inttypes.h>

struct order {
    int axes[OPD_MAX_RANK];
};

static opd_status infer(opd_problem *problem)
{
    const opd_value *axes = problem->attrs[0];
    struct order *order = problem->params;
    opd_desc permuted = *problem->inputs[0];
    const int rank = permuted.rank;
    if (axes->is_set && axes->count != rank)
        return invalid("axes has %d values, but input has shape %s", axes->count,
                       opd_shape_text(&permuted).text);
    for (int i = 0, seen = 0; i < rank; seen |= 1 << order->axes[i++]) {
        const int64_t axis = axes->count ? axes->ints[i] : rank - 1 - i;
        if (axis < -rank || axis >= rank)
            return invalid("axes has %" PRId64 ", but input has %d axes", axis, rank);
        order->axes[i] = (int)(axis + rank) % rank;
        if (seen >> order->axes[i] & 1)
            return invalid("axes has %d twice", order->axes[i]);
    }
    opd_permute(&permuted, order->axes);
    opd_shape_like(problem->outputs[0], &permuted);
    return OPD_OK;
}

static opd_status lower(opd_planner *planner, opd_step *whole)
{
    const struct order *order = whole->params;
    opd_tensor *input = whole->inputs[0], *output = whole->outputs[0];
    if (opd_tensor_desc(input)->place || !opd_has_strides(opd_tensor_desc(input)))
        input = planner->convert(planner, input, OPD_ROW_MAJOR, "input");
    opd_desc view = *opd_tensor_desc(input);
    opd_permute(&view, order->axes);
    if (!opd_tensor_desc(output)->quant_count)
        opd_drop_quantization(&view);
    const opd_step step = {sizeof step,    "reorder",
                           whole->purpose, {planner->view(planner, input, &view)},
                           {output},       .is_part = true};
    return planner->add_step(planner, &step);
}

static const opd_slot *const inputs[] = {OPD_SLOT("input", 0), NULL};
static const opd_attr *const attrs[] = {
    OPD_ATTR("axes", OPD_ATTR_INTS,
             .help = "the input's axis for each of the output's; reversed if not set"),
    NULL};

const opd_schema transpose_ops[] = {
    SCHEMA("transpose", "permutes the axes, as in NumPy", .inputs = inputs, .outputs = plain_output,
           .attrs = attrs, .params_size = sizeof(struct order), .infer = infer,
           .special_case_of = "reorder", .lower = lower, .takes_no_kernels = true),
    {0}};
