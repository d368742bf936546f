#include "lowering.h"

#include "../../util/abi.h"
#include "convert.h"
#include "pose.h"
#include "steps.h"

#include <string.h>

/* Lowerings nest only a few deep, so this limit stops one that adds its own operator for ever. */
enum { DEEPEST_STEP = 16 };

/* One call of a hook. */
struct lowering {
    opd_planner public; /* First, so that its functions get from one to the other. */
    struct builder *builder;
    struct offer offer;     /* It has no kernel in `lower`. */
    bool only_asks;         /* The kernel is not chosen yet, so nothing may be added. */
    struct problem problem; /* With its own copy of the tensors, in case the hook fails. */
    opd_step whole, part;
    int first_step; /* How many steps the plan had before the hook. */

    /* The first failure of a function that returns a pointer, and what that one points to. */
    opd_status failure;
    const char *message;
    struct tensor spare;
};

static opd_status failure_so_far(const struct lowering *l)
{
    if (l->failure != OPD_OK)
        return fail(l->failure, "%s", l->message);
    return l->builder->temp->failed || l->builder->plan->arena.failed
               ? fail(OPD_OUT_OF_MEMORY, "out of memory")
               : OPD_OK;
}

static opd_status check_may_add(const struct lowering *l)
{
    if (l->only_asks)
        return invalid("%s: unfuse cannot add steps", l->offer.type->name);
    if (l->builder->depth == DEEPEST_STEP)
        return invalid("%s: its steps nest over %d deep", l->offer.type->name, DEEPEST_STEP);
    return failure_so_far(l);
}

static opd_status pose(struct lowering *l, const opd_step *theirs, opd_step *step,
                       struct problem *problem)
{
    if (!theirs || theirs->size < offsetof(opd_step, attrs) || !theirs->op)
        return invalid("%s: a step lacks its .size or .op", l->offer.type->name);
    copy_sized(step, sizeof *step, theirs);
    step->purpose = step->purpose ? step->purpose : step->op;
    *problem = l->problem;
    if ((theirs == &l->whole || theirs == &l->part) && step->op == l->problem.type->schema.name)
        return problem_amend(l->builder, problem, step);
    if (theirs == &l->part)
        return invalid("%s: the part cannot become another operator", l->offer.type->name);
    TRY(problem_pose(l->builder, problem, step, l->offer.type, &l->problem));
    if (step->is_part)
        problem->part_of = *l->whole.purpose
                               ? l->problem.part_of
                               : problem_selected_as(l->builder->registry, &l->problem);
    return OPD_OK;
}

/* The hook may have changed the part since the kernel accepted it, so the kernel is asked again. */
static opd_status add_part(struct builder *builder, const struct kernel *kernel,
                           struct problem *part, const char *purpose)
{
    struct instance *instance = NULL;
    TRY(instance_query(builder->temp, kernel, part, &instance));
    return steps_add_kernel(builder, instance, part, purpose);
}

static opd_status add(struct lowering *l, const opd_step *theirs, solver *solve)
{
    struct builder *builder = l->builder;
    struct problem problem;
    opd_step step;
    TRY(check_may_add(l));
    TRY(pose(l, theirs, &step, &problem));
    opd_status status = OPD_OK;
    builder->depth++;
    if (theirs == &l->part)
        status = add_part(builder, l->offer.kernel, &problem, step.purpose);
    else if (problem_has_work(&problem))
        status = solve(builder, &problem, step.purpose);
    builder->depth--;
    return status == OPD_OK ? step_settle(builder->plan, &step, &problem) : status;
}

static opd_status add_step(opd_planner *planner, const opd_step *step)
{
    struct lowering *l = (struct lowering *)planner;
    return add(l, step, l->builder->planner.solve);
}

static opd_status add_kernel(opd_planner *planner, const opd_step *step)
{
    struct lowering *l = (struct lowering *)planner;
    return add(l, step, l->builder->planner.select);
}

/* A handle for a copy of `tensor`, if `status` says that making it went well. */
static opd_tensor *handle_for(struct lowering *l, opd_status status, const struct tensor *tensor)
{
    struct arena *temp = l->builder->temp;
    if (status != OPD_OK && l->failure == OPD_OK) {
        l->failure = status;
        l->message = arena_text(temp, opd_last_error());
    }
    struct tensor *copy = status == OPD_OK ? arena_copy(temp, tensor, sizeof *tensor) : NULL;
    return (opd_tensor *)(copy ? copy : &l->spare);
}

/* desc_import sets the strides of a view's axes of size 1 to 0. This keeps them, since they are
 * part of a transposition's name in the tuning files that users have stored. */
static opd_status take_desc(struct lowering *l, opd_desc *desc, const opd_desc *theirs,
                            bool is_output)
{
    TRY(desc_import(desc, theirs, is_output));
    if (theirs && theirs->layout == OPD_STRIDED)
        memcpy(desc->strides, theirs->strides, sizeof desc->strides);
    desc_recognize_layout(desc);
    TRY(registry_check_place(l->builder->registry, desc));
    return desc_keep_quantization(desc, &l->builder->plan->arena);
}

static opd_tensor *temporary(opd_planner *planner, const opd_desc *desc)
{
    struct lowering *l = (struct lowering *)planner;
    struct tensor made = {{sizeof(opd_desc), .layout = OPD_ANY, .rank = OPD_INFER_RANK},
                          .at = {.source = UNPLACED}};
    if (desc && desc->layout == OPD_STRIDED)
        return handle_for(l, invalid("a temporary cannot be a view"), NULL);
    return handle_for(l, desc ? take_desc(l, &made.desc, desc, true) : OPD_OK, &made);
}

/* The plan holds the one reference to the new weights. */
static opd_status make_constant(struct lowering *l, const opd_desc *desc, const void *values,
                                struct tensor *made)
{
    opd_plan *plan = l->builder->plan;
    opd_weights *weights = NULL;
    TRY(check_may_add(l));
    TRY(opd_weights_create((opd_context *)plan->runtime, desc, values, OPD_COPY, &weights));
    *made = (struct tensor){
        weights->desc, {CONSTANT, .memory = (void *)weights->data}, .weights = weights};
    const opd_status status = list_add(&plan->weights, &plan->arena, weights);
    if (status != OPD_OK)
        weights_release(weights);
    return status;
}

static opd_tensor *constant(opd_planner *planner, const opd_desc *desc, const void *values)
{
    struct lowering *l = (struct lowering *)planner;
    struct tensor made;
    return handle_for(l, make_constant(l, desc, values, &made), &made);
}

static opd_status check_handle(opd_tensor *handle)
{
    if (!handle || tensor_of(handle)->desc.rank == OPD_INFER_RANK)
        return invalid("a tensor is NULL, or has no shape yet");
    return OPD_OK;
}

static opd_status make_converted(struct lowering *l, opd_tensor *handle, opd_layout layout,
                                 const char *name, struct tensor *made)
{
    TRY(check_may_add(l));
    TRY(check_handle(handle));
    if (layout != OPD_ROW_MAJOR && layout != OPD_NHWC)
        return invalid("a tensor can be converted only to OPD_ROW_MAJOR or OPD_NHWC");
    struct tensor *given = tensor_of(handle);
    const opd_desc wanted = opd_on_host(&given->desc, layout);
    if (given->desc.layout == OPD_ANY)
        given->desc = wanted;
    TRY(tensor_settle(l->builder->plan, given));
    *made = *given;
    made->is_copy = true;
    return convert_input(l->builder, made, &wanted, name ? name : "a tensor");
}

static opd_tensor *convert(opd_planner *planner, opd_tensor *tensor, opd_layout layout,
                           const char *name)
{
    struct lowering *l = (struct lowering *)planner;
    struct tensor made;
    return handle_for(l, make_converted(l, tensor, layout, name, &made), &made);
}

static opd_status make_view(struct lowering *l, opd_tensor *handle, const opd_desc *desc,
                            struct tensor *made)
{
    TRY(check_may_add(l));
    TRY(check_handle(handle));
    struct tensor *base = tensor_of(handle);
    TRY(tensor_settle(l->builder->plan, base));
    *made = *base;
    TRY(desc ? take_desc(l, &made->desc, desc, false) : invalid("a view needs a descriptor"));
    if (base->desc.place || desc->place || !opd_has_strides(&base->desc) ||
        !opd_has_strides(desc) || desc->dtype != base->desc.dtype)
        return invalid("a view and its tensor need one type, and strides into host memory");
    const struct extent inner = desc_extent(&made->desc), outer = desc_extent(&base->desc);
    if (inner.low < outer.low || inner.high > outer.high)
        return invalid("a view of %s reaches outside its tensor of %s", opd_shape_text(desc).text,
                       opd_shape_text(&base->desc).text);
    return OPD_OK;
}

static opd_tensor *view(opd_planner *planner, opd_tensor *tensor, const opd_desc *desc)
{
    struct lowering *l = (struct lowering *)planner;
    struct tensor made;
    return handle_for(l, make_view(l, tensor, desc, &made), &made);
}

static const void *keep(opd_planner *planner, const void *source, size_t bytes)
{
    const struct lowering *l = (struct lowering *)planner;
    return arena_copy(l->only_asks ? l->builder->temp : &l->builder->plan->arena, source, bytes);
}

static opd_status begin(struct lowering *l, struct builder *builder, struct offer offer,
                        const struct problem *whole, const char *purpose)
{
    *l = (struct lowering){.public = {sizeof(opd_planner), builder->registry->host,
                                      &offer.type->schema, whole->attrs, &whole->key, add_step,
                                      add_kernel, temporary, constant, convert, view, keep},
                           .builder = builder,
                           .offer = offer,
                           .problem = *whole,
                           .first_step = builder->plan->steps.count,
                           .spare = whole->tensors[0]};
    l->problem.tensors =
        arena_copy(builder->temp, whole->tensors, tensor_count(whole) * sizeof(struct tensor));
    if (!l->problem.tensors)
        return OPD_OUT_OF_MEMORY;
    step_from_problem(&l->whole, &l->problem, purpose);
    clear_error();
    return OPD_OK;
}

static bool is_written(const struct lowering *l, struct operand at)
{
    const struct list *steps = &l->builder->plan->steps;
    for (int s = l->first_step; s < steps->count; s++) {
        const struct step *step = steps->items[s];
        for (int i = step->input_count; i < step->operand_count; i++)
            if (step->operands[i].source == at.source && step->operands[i].index == at.index)
                return true;
    }
    return false;
}

/* If the hook has succeeded, `whole` gets the layouts and memory that its steps have settled. */
static opd_status end(const struct lowering *l, opd_status status, struct problem *whole)
{
    TRY(failure_so_far(l));
    TRY(status);
    const bool updates = whole->features & l->offer.type->schema.updating_features;
    for (int i = whole->input_count; !updates && i < tensor_count(whole); i++) {
        const struct tensor *output = &l->problem.tensors[i];
        if (is_present(output) && opd_element_count(&output->desc) && !is_written(l, output->at))
            return invalid("no step writes its %s", tensor_label(whole, i).text);
    }
    memcpy(whole->tensors, l->problem.tensors, tensor_count(whole) * sizeof(struct tensor));
    return OPD_OK;
}

opd_status lowering_lower(struct builder *builder, struct problem *whole, const char *purpose)
{
    struct lowering l;
    TRY(begin(&l, builder, (struct offer){.type = whole->type}, whole, purpose));
    const opd_status status = end(&l, whole->type->schema.lower(&l.public, &l.whole), whole);
    const char *name = whole->type->name;
    if (status == OPD_OK || strstr(opd_last_error(), label("%s: ", name).text))
        return status;
    return fail(status, "%s: %s", name, error_or("its lowering failed, and gave no reason"));
}

static opd_status unfuse(struct lowering *l)
{
    const uint64_t missing = l->problem.features & ~l->offer.kernel->public.features;
    l->part = l->whole;
    l->part.features &= ~missing;
    l->offer.type->schema.unfuse(&l->public, &l->part, missing);
    return failure_so_far(l);
}

opd_status lowering_unfuse(struct builder *builder, struct offer offer, const struct problem *whole,
                           struct problem *part)
{
    struct lowering l;
    TRY(begin(&l, builder, offer, whole, ""));
    l.only_asks = true;
    TRY(unfuse(&l));
    *part = *whole;
    return problem_amend(builder, part, &l.part);
}

opd_status lowering_add_unfused(struct builder *builder, struct offer offer, struct problem *whole,
                                const char *purpose)
{
    struct lowering l;
    TRY(begin(&l, builder, offer, whole, purpose));
    TRY(unfuse(&l));
    return end(&l, offer.type->schema.add_unfused(&l.public, &l.whole, &l.part), whole);
}
