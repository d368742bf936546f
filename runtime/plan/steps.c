#include "steps.h"

#include "convert.h"
#include "packing.h"

static opd_status prepare(struct builder *builder, const struct kernel *kernel,
                          const struct problem *problem, struct instance **instance)
{
    /* The query's answer lay in temporary memory, along with those of the losers: ask again. */
    opd_plan *plan = builder->plan;
    TRY(instance_query(&plan->arena, kernel, problem, instance));
    TRY(instance_prepare(*instance));
    (*instance)->number = plan->instances.count;
    const opd_status status = list_add(&plan->instances, &plan->arena, *instance);
    if (status != OPD_OK)
        instance_destroy(*instance);
    return status;
}

/* Where the kernel writes an output: the tensor itself, or a temporary to convert from. */
static opd_status aim_output(struct builder *builder, struct problem *problem, int index,
                             const opd_desc *wanted, struct operand *operand)
{
    struct tensor *output = &problem->tensors[index];
    if (output->desc.layout == OPD_ANY)
        output->desc = *wanted;
    if (output->at.source == UNPLACED)
        TRY(place_temporary(builder->plan, output));
    struct tensor written = {*wanted, .at = output->at};
    if (desc_needs_conversion(&output->desc, wanted)) {
        TRY(place_temporary(builder->plan, &written));
        if (problem->features & problem->type->schema.updating_features)
            TRY(convert_tensor(builder, output, &written,
                               slot_label(problem->type, tensor_slot(problem, index)).text));
    }
    *operand = written.at;
    return OPD_OK;
}

/* Where the kernel finds an input: packed, converted, or nowhere if another's packing has it. */
static opd_status supply_input(struct builder *builder, struct instance *instance,
                               struct problem *problem, int slot, struct operand *operand)
{
    if (instance->packings[slot].packer)
        return pack_input(builder, instance, problem, slot, operand);
    if (!instance->descs[slot] || instance->packed_with_others >> slot & 1)
        return OPD_OK;
    struct tensor input;
    TRY(convert_slot(builder, problem, slot, instance->descs[slot], &input));
    return locate_input(builder->plan, &input, operand);
}

opd_status steps_add_kernel(struct builder *builder, const struct kernel *kernel,
                            struct problem *problem, const char *purpose)
{
    struct instance *instance = NULL;
    TRY(prepare(builder, kernel, problem, &instance));

    struct operand operands[OPD_MAX_SLOTS] = {0};
    for (int i = 0; i < problem->input_count; i++)
        TRY(supply_input(builder, instance, problem, i, &operands[i]));
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (instance->descs[i])
            TRY(aim_output(builder, problem, i, instance->descs[i], &operands[i]));

    struct step step = instance_step(instance, problem->key.op);
    step.info.detail = instance->setup.detail;
    step.input_count = problem->input_count;
    step.operand_count = tensor_count(problem);
    step.operands = operands;
    TRY(append_step(builder->plan, step, purpose));

    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (instance_converts(instance, problem, i))
            TRY(convert_tensor(builder, &(struct tensor){*instance->descs[i], .at = operands[i]},
                               &problem->tensors[i],
                               slot_label(problem->type, tensor_slot(problem, i)).text));
    return OPD_OK;
}
