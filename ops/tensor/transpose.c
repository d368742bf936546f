/* transpose: a reorder from a view of the input that has its axes permuted. */
#include "../../runtime/plan/convert.h"
#include "../../runtime/plan/planner.h"
#include "../families.h"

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
    if (axes->count && axes->count != rank)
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

static opd_status lower(struct builder *builder, struct problem *whole, const char *purpose)
{
    const struct order *order = whole->params;
    struct tensor ends[] = {whole->tensors[0], whole->tensors[1]};
    opd_desc *view = &ends[0].desc;
    if (view->place || !opd_has_strides(view)) {
        const opd_desc plain = opd_on_host(view, OPD_ROW_MAJOR);
        TRY(convert_input(builder, &ends[0], &plain, "input"));
    }
    if (whole->tensors[0].desc.layout == OPD_ANY)
        whole->tensors[0].desc = *view;
    opd_permute(view, order->axes);
    desc_recognize_layout(view);
    if (!ends[1].desc.quant_count)
        opd_drop_quantization(view);

    struct problem part = reorder_problem(builder->registry, ends);
    problem_make_part(builder->registry, &part, whole);
    TRY(planner_solve(builder, &part, purpose));
    whole->tensors[1] = ends[1];
    return OPD_OK;
}

static const opd_slot *const inputs[] = {OPD_SLOT("input", 0), NULL};
static const opd_slot *const outputs[] = {OPD_SLOT("output", 0), NULL};
static const opd_attr *const attrs[] = {
    OPD_ATTR("axes", OPD_ATTR_INTS,
             .help = "the input's axis for each of the output's; reversed if not set"),
    NULL};

opd_status add_transpose_op(struct registry *registry)
{
    const opd_schema schema = {.size = sizeof schema,
                               .name = "transpose",
                               .help = "permutes the axes, as in NumPy",
                               .inputs = inputs,
                               .outputs = outputs,
                               .attrs = attrs,
                               .params_size = sizeof(struct order),
                               .infer = infer,
                               .special_case_of = "reorder"};
    static const struct lowering lowering = {.lower = lower};
    return registry_add_op(registry, &schema,
                           &(struct op_rules){.borrows_kernels = true, .lowering = &lowering});
}
