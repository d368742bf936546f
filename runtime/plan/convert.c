#include "convert.h"

#include "../execute/memory.h"
#include "../weights.h"
#include "schema.h"

/* The problem of converting ends[0] to ends[1]. */
static opd_status pose_reorder(opd_plan *plan, struct tensor *ends, struct problem *problem)
{
    const struct registry *registry = &plan->runtime->registry;
    *problem = problem_new(registry_resolve_op(registry, "reorder", NULL), ends, 1);
    TRY(schema_infer(problem, registry->host, &plan->arena));
    schema_set_key(problem, registry->host, &(opd_kernel_type){.precision = OPD_F32});
    return OPD_OK;
}

/* A plan of its own, for which the caller supplies both tensors. It is to be destroyed even on
 * failure. */
static opd_status plan_conversion(const struct builder *builder, const opd_desc *from,
                                  const opd_desc *to, const char *purpose, opd_plan **conversion)
{
    const struct tensor ends[] = {{*from, .at = {.source = CALLER_INPUT}},
                                  {*to, .at = {.source = CALLER_OUTPUT}}};
    opd_plan *plan = *conversion = plan_new(builder->plan->runtime, NULL);
    struct tensor *kept = plan ? arena_copy(&plan->arena, ends, sizeof ends) : NULL;
    if (!kept)
        return OPD_OUT_OF_MEMORY;
    TRY(pose_reorder(plan, kept, &plan->problem));
    return build_plan(plan, builder->planner, purpose);
}

static opd_status fill_packing(struct packings *held_by, const opd_plan *conversion,
                               struct tensor *tensor, const opd_desc *wanted, const char *key,
                               void **memory)
{
    const void *source = tensor->at.memory;
    void *held = NULL;
    TRY(weights_read(tensor->weights, &source, &held));
    opd_status status = place_allocate(&conversion->runtime->options, wanted, memory);
    if (status == OPD_OK)
        status = opd_plan_execute(conversion, NULL, &source, memory);
    heap_release(&conversion->runtime->options, held);
    if (status == OPD_OK)
        return weights_add_packing(held_by, tensor->weights,
                                   &(struct packing_form){key, .place = wanted->place}, memory);
    place_release(&conversion->runtime->options, wanted->place, *memory);
    return status;
}

/* Lists in the plan the steps that a conversion of constants has just run, for `explain` to show.
 */
static opd_status record_steps(opd_plan *plan, const opd_plan *conversion)
{
    FOR_EACH (const struct step, step, &conversion->steps) {
        struct step record = {.info = step->info};
        record.info.once = true;
        record.info.detail = arena_text(&plan->arena, step->info.detail);
        TRY(append_step(plan, record, step->info.purpose));
    }
    return OPD_OK;
}

/* All that converting constant weights does to `tensor`, but for its memory. */
static opd_status plan_constant(struct builder *builder, struct tensor *tensor,
                                const opd_desc *wanted, const char *purpose, opd_plan **conversion)
{
    tensor->packing = packing_key(builder->temp, tensor->packing, &tensor->desc,
                                  label("%s %s %p", opd_dtype_name(wanted->dtype),
                                        layout_label(wanted).text, (void *)wanted->format)
                                      .text);
    if (builder->temp->failed)
        return OPD_OUT_OF_MEMORY;
    TRY(plan_conversion(builder, &tensor->desc, wanted, purpose, conversion));
    tensor->desc = *wanted;
    return record_steps(builder->plan, *conversion);
}

/* Converts constant weights now, unless their handle has the result. */
static opd_status convert_constant(struct builder *builder, struct tensor *tensor,
                                   const opd_desc *wanted, const char *purpose)
{
    struct packings *held = &builder->plan->packings;
    opd_plan *conversion = NULL;
    opd_status status = plan_constant(builder, tensor, wanted, purpose, &conversion);
    void *memory = NULL;
    if (status == OPD_OK)
        status = weights_find_packing(held, tensor->weights, tensor->packing, &memory);
    if (status == OPD_OK && !memory && !builder->plan->is_blank)
        status = fill_packing(held, conversion, tensor, wanted, tensor->packing, &memory);
    opd_plan_destroy(conversion);
    tensor->at.memory = memory;
    return status;
}

static struct label conversion_purpose(const struct builder *builder, const char *name,
                                       const opd_desc *from, const opd_desc *to)
{
    if (builder->plan->origin)
        return (struct label){"conversion"};
    if (from->dtype != to->dtype)
        return label("%s from %s %s to %s %s", name, opd_dtype_name(from->dtype),
                     layout_label(from).text, opd_dtype_name(to->dtype), layout_label(to).text);
    return label("%s from %s to %s", name, layout_label(from).text, layout_label(to).text);
}

opd_status convert_tensor(struct builder *builder, const struct tensor *from, struct tensor *to,
                          const char *name)
{
    struct tensor ends[] = {*from, *to};
    struct problem problem;
    TRY(pose_reorder(builder->plan, ends, &problem));
    TRY(builder->planner.solve(builder, &problem,
                               conversion_purpose(builder, name, &from->desc, &to->desc).text));
    *to = ends[1];
    return OPD_OK;
}

opd_status convert_input(struct builder *builder, struct tensor *tensor, const opd_desc *wanted,
                         const char *name)
{
    const bool is_nothing = !opd_element_count(wanted) && !tensor->desc.place && !wanted->place;
    if (is_nothing || !desc_needs_conversion(&tensor->desc, wanted)) {
        tensor->desc = *wanted;
        return OPD_OK;
    }
    if (tensor->weights)
        return convert_constant(builder, tensor, wanted,
                                conversion_purpose(builder, name, &tensor->desc, wanted).text);
    struct tensor converted = {*wanted, .at = {.source = UNPLACED}};
    TRY(convert_tensor(builder, tensor, &converted, name));
    *tensor = converted;
    return OPD_OK;
}

opd_status convert_slot(struct builder *builder, struct problem *problem, int slot,
                        const opd_desc *wanted, struct tensor *converted)
{
    struct tensor *given = &problem->tensors[slot];
    desc_settle(&given->desc, wanted);
    *converted = *given;
    return convert_input(builder, converted, wanted, tensor_label(problem, slot).text);
}

opd_status convert_later(struct builder *builder, struct tensor *constant, const opd_desc *wanted,
                         const char *name, opd_plan **conversion)
{
    return plan_constant(builder, constant, wanted,
                         conversion_purpose(builder, name, &constant->desc, wanted).text,
                         conversion);
}
