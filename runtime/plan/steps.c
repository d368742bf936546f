#include "steps.h"

#include "convert.h"
#include "packing.h"

#include <string.h>

/* In a reshaped plan: the instance that ran this one's problem in the plan's origin, with the same
 * kernel, attributes and constants. A schema's hooks may give the kernel constants of their own,
 * which last no longer than one plan. Otherwise NULL. */
static const struct instance *counterpart(const opd_plan *plan, const struct instance *instance,
                                          const struct problem *problem)
{
    if (!plan->origin || !instance->is_whole || problem->attrs != plan->origin->problem.attrs)
        return NULL;
    FOR_EACH (const struct instance, other, &plan->origin->instances)
        if (other->is_whole && other->kernel == instance->kernel)
            return memcmp(other->setup.constant, instance->setup.constant,
                          (size_t)problem->input_count) == 0
                       ? other
                       : NULL;
    return NULL;
}

/* Whether the problem is the caller's own, with the very constants that the caller gave. */
static bool is_whole(const opd_plan *plan, const struct problem *problem, const char *purpose)
{
    const struct problem *whole = &plan->problem;
    bool is = !*purpose && problem->type == whole->type && problem->attrs == whole->attrs &&
              problem->input_count == whole->input_count;
    for (int i = 0; is && i < problem->input_count; i++) {
        const struct tensor *ours = &problem->tensors[i], *theirs = &whole->tensors[i];
        is = !ours->weights || (ours->weights == theirs->weights && !ours->packing &&
                                opd_same_storage(&ours->desc, &theirs->desc));
    }
    return is;
}

static opd_status prepare(opd_plan *plan, struct instance *instance, const struct instance *like)
{
    TRY(instance_prepare(instance, like));
    instance->number = plan->instances.count;
    const opd_status status = list_add(&plan->instances, &plan->arena, instance);
    if (status != OPD_OK)
        instance_destroy(instance);
    return status;
}

/* Where the kernel writes an output: the tensor itself, or a temporary to convert from. */
static opd_status aim_output(struct builder *builder, struct problem *problem, int index,
                             const opd_desc *wanted, struct operand *operand)
{
    struct tensor *output = &problem->tensors[index];
    desc_settle(&output->desc, wanted);
    if (output->at.source == UNPLACED)
        TRY(place_temporary(builder->plan, output));
    struct tensor written = {*wanted, .at = output->at};
    if (desc_needs_conversion(&output->desc, wanted)) {
        TRY(place_temporary(builder->plan, &written));
        if (problem->features & problem->type->schema.updating_features)
            TRY(convert_tensor(builder, output, &written, tensor_label(problem, index).text));
    }
    *operand = written.at;
    return OPD_OK;
}

/* Where the kernel finds an input: packed, converted, or nowhere if another's packing has it. */
static opd_status supply_input(struct builder *builder, struct instance *instance,
                               const struct instance *like, struct problem *problem, int slot,
                               struct operand *operand)
{
    if (instance->packings[slot].packer)
        return pack_input(builder, instance, like, problem, slot, operand);
    if (!instance->descs[slot] || instance->packed_with_others >> slot & 1)
        return OPD_OK;
    const struct tensor *given = &problem->tensors[slot];
    if (given->desc.layout != OPD_ANY && !instance_converts(instance, problem, slot))
        return locate_input(builder->plan, given, operand);
    struct tensor input;
    TRY(convert_slot(builder, problem, slot, instance->descs[slot], &input));
    return locate_input(builder->plan, &input, operand);
}

opd_status steps_add_kernel(struct builder *builder, const struct instance *queried,
                            struct problem *problem, const char *purpose)
{
    struct instance *instance = instance_move(queried, &builder->plan->arena);
    if (!instance)
        return OPD_OUT_OF_MEMORY;
    instance->is_whole = is_whole(builder->plan, problem, purpose);
    const struct instance *like = counterpart(builder->plan, instance, problem);
    TRY(prepare(builder->plan, instance, like));

    struct operand operands[OPD_MAX_SLOTS];
    memset(operands, 0, (size_t)tensor_count(problem) * sizeof *operands);
    for (int i = 0; i < problem->input_count; i++)
        TRY(supply_input(builder, instance, like, problem, i, &operands[i]));
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (instance->descs[i])
            TRY(aim_output(builder, problem, i, instance->descs[i], &operands[i]));

    struct step step = instance_step(instance, problem->key.op);
    step.info.detail = builder->plan->origin ? "" : instance->setup.detail;
    step.input_count = problem->input_count;
    step.operand_count = tensor_count(problem);
    step.operands = operands;
    TRY(append_step(builder->plan, step, purpose));

    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (instance_converts(instance, problem, i))
            TRY(convert_tensor(builder, &(struct tensor){*instance->descs[i], .at = operands[i]},
                               &problem->tensors[i], tensor_label(problem, i).text));
    return OPD_OK;
}
