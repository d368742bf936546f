#include "steps.h"

#include "../weights.h"
#include "convert.h"

static opd_status pack_constant(struct builder *builder, const struct instance *instance,
                                const struct packing_request *request, struct tensor *tensor)
{
    const opd_options *heap = &builder->plan->runtime->options;
    const char *target =
        arena_print(builder->temp, "%s:%s of %zu bytes", instance->setup.backend->name,
                    request->format, request->bytes);
    const char *key = packing_key(builder->temp, &request->source, target);
    if (builder->temp->failed || instance->arena->failed)
        return OPD_OUT_OF_MEMORY;
    void *packed = NULL;
    TRY(weights_find_packing(&builder->plan->packings, tensor->weights, key, &packed));
    if (!packed) {
        const void *source = tensor->at.memory;
        void *held = NULL;
        packed = heap_allocate(heap, request->bytes); /* First, so that `held` leaves no hole. */
        const struct call call = instance_call(instance, NULL);
        opd_status status =
            packed ? weights_read(tensor->weights, &source, &held) : OPD_OUT_OF_MEMORY;
        if (status == OPD_OK)
            status = request->packer(&call.public, &request->source, source, packed);
        heap_release(heap, held);
        if (status != OPD_OK) {
            heap_release(heap, packed);
            return status;
        }
        TRY(weights_add_packing(&builder->plan->packings, tensor->weights,
                                &(struct packing_form){key, instance->kernel, NULL}, &packed));
    }
    tensor->at.memory = packed;
    return OPD_OK;
}

static struct step step_of(const struct instance *instance, const char *op)
{
    return (struct step){.info = {.op = op,
                                  .backend = instance->setup.backend->name,
                                  .kernel = instance->kernel->public.name,
                                  .detail = ""},
                         .instance = instance,
                         .packed_slot = -1};
}

static opd_status pack_input(struct builder *builder, struct instance *instance, int slot,
                             struct tensor *tensor, const char *name)
{
    struct packing_request *request = &instance->packings[slot];
    const opd_desc *desc =
        instance->kernel->public.layout == OPD_ANY ? instance->descs[slot] : &tensor->desc;
    request->source =
        !desc->place && opd_has_strides(desc) ? *desc : opd_on_host(desc, OPD_ROW_MAJOR);
    TRY(convert_input(builder, tensor, &request->source, name));

    struct operand ends[] = {tensor->at, {.source = ABSENT}};
    struct step step = step_of(instance, "pack");
    step.packed_slot = slot;
    step.info.once = tensor->weights != NULL;
    if (tensor->weights) {
        TRY(pack_constant(builder, instance, request, tensor));
    } else {
        tensor->at = ends[1] = reserve_scratch(builder->plan, request->bytes);
        step.operands = ends;
        step.operand_count = 2;
    }
    return append_step(builder->plan, step, label("%s as %s", name, request->format).text);
}

static opd_status prepare(struct builder *builder, const struct offer *offer,
                          struct instance **instance)
{
    /* The query's answer lay in temporary memory, along with those of the losers: ask again. */
    opd_plan *plan = builder->plan;
    TRY(instance_query(&plan->arena, offer->kernel, &offer->part, instance));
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
        if (problem->features & problem->type->rules.updating_features)
            TRY(convert_tensor(builder, output, &written,
                               slot_label(problem->type, tensor_slot(problem, index)).text));
    }
    *operand = written.at;
    return OPD_OK;
}

opd_status steps_add_kernel(struct builder *builder, struct offer *offer)
{
    struct problem *problem = &offer->part;
    struct instance *instance = NULL;
    TRY(prepare(builder, offer, &instance));

    struct operand operands[OPD_MAX_SLOTS] = {0};
    for (int i = 0; i < problem->input_count; i++) {
        struct tensor input = problem->tensors[i];
        const struct label name = slot_label(problem->type, i);
        if (instance->packings[i].packer)
            TRY(pack_input(builder, instance, i, &input, name.text));
        else if (is_present(&input))
            TRY(convert_input(builder, &input, instance->descs[i], name.text));
        if (input.weights)
            TRY(weights_keep(&builder->plan->packings, input.weights, &input.at.memory));
        operands[i] = input.at;
    }
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (instance->descs[i])
            TRY(aim_output(builder, problem, i, instance->descs[i], &operands[i]));

    struct step step = step_of(instance, problem->key.op);
    step.info.detail = instance->setup.detail;
    step.input_count = problem->input_count;
    step.operand_count = tensor_count(problem);
    step.operands = operands;
    TRY(append_step(builder->plan, step, offer->purpose));

    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (instance_converts(instance, problem, i))
            TRY(convert_tensor(builder, &(struct tensor){*instance->descs[i], .at = operands[i]},
                               &problem->tensors[i],
                               slot_label(problem->type, tensor_slot(problem, i)).text));
    return OPD_OK;
}
