/* The two ways to a plan: from an op, and from another plan of that op with new sizes. Both end in
 * the same planner, so they choose alike. */
#include "../plan/planner.h"
#include "infer.h"

static opd_status hand_over(opd_status status, opd_plan *made, opd_plan **plan)
{
    status = status ? status : plan_solve(made);
    if (status == OPD_OK)
        *plan = made;
    else
        opd_plan_destroy(made);
    return status;
}

opd_status opd_plan_create(const opd_op *op, opd_plan **plan)
{
    if (plan)
        *plan = NULL;
    if (!op || !plan)
        return invalid("opd_plan_create: op or plan is NULL");
    opd_plan *made = plan_new(op->runtime, NULL);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    made->favorite = op->favorite ? arena_text(&made->arena, op->favorite) : NULL;
    return hand_over(problem_from_op(&made->problem, op, &made->arena), made, plan);
}

/* Changes `desc`, the op's own, to the caller's new one. */
static opd_status take_desc(const opd_plan *like, int index, const opd_desc *theirs, opd_desc *desc)
{
    const struct problem *problem = &like->problem;
    const opd_desc old = *desc;
    opd_status status = desc_import(desc, theirs, index >= problem->input_count);
    if (status == OPD_OK && desc->place)
        status = registry_check_place(&like->runtime->registry, desc);
    if (status == OPD_OK && desc->dtype && desc->dtype != like->ports[index].desc.dtype)
        status =
            invalid("it is %s, but was %s, and only sizes and layouts may change",
                    opd_dtype_name(desc->dtype), opd_dtype_name(like->ports[index].desc.dtype));
    if (status == OPD_OK && old.quant_count > 1 &&
        (desc->rank != old.rank || desc->dims[old.quant_axis] != old.quant_count))
        status = invalid("its scales do not fit the shape %s", opd_shape_text(desc).text);
    if (status != OPD_OK)
        return invalid("%s: %s: %s", problem->type->name, tensor_label(problem, index).text,
                       opd_last_error());
    desc->dtype = desc->dtype ? desc->dtype : old.dtype;
    desc->quant_axis = old.quant_axis;
    desc->quant_count = old.quant_count;
    desc->scales = old.scales;
    desc->zero_points = old.zero_points;
    return OPD_OK;
}

opd_status opd_plan_reshape(const opd_plan *like, const opd_desc *const *inputs,
                            const opd_desc *const *outputs, opd_plan **plan)
{
    if (plan)
        *plan = NULL;
    if (!like || !inputs || !outputs || !plan)
        return invalid("opd_plan_reshape: like, inputs, outputs or plan is NULL");
    const opd_plan *origin = like->origin ? like->origin : like;
    /* A whole run has passed since its last use, so it has left the cache. */
    arena_prefetch(&origin->arena);
    const struct problem *old = &origin->problem;
    struct binding given[tensor_count(old)];

    for (int i = 0; i < tensor_count(old); i++) {
        given[i] = old->given[i];
        if (!given[i].desc.size || given[i].weights)
            continue;
        TRY(take_desc(origin, i, i < old->input_count ? inputs[i] : outputs[i - old->input_count],
                      &given[i].desc));
    }

    opd_plan *made = plan_new(like->runtime, origin);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    arena_prefetch(&made->arena);
    made->favorite = origin->favorite;
    return hand_over(
        problem_like(&made->problem, old, given, like->runtime->registry.host, &made->arena), made,
        plan);
}
