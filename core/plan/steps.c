#include "steps.h"

#include "../config/place.h"
#include "../ops/reorder.h"
#include "weights.h"

struct tensor steps_intermediate(const opd_desc *like)
{
    return (struct tensor){.desc = desc_on_host(like, OPD_ANY), .at = {.source = UNPLACED}};
}

static struct operand reserve_scratch(opd_plan *plan, size_t bytes)
{
    const struct operand operand = {SCRATCH, .index = plan->temp_bytes};
    plan->temp_bytes += align_up(bytes);
    return operand;
}

static opd_status place_temporary(opd_plan *plan, struct tensor *tensor)
{
    if (!tensor->desc.place) {
        tensor->at = reserve_scratch(plan, (size_t)desc_extent(&tensor->desc).high);
        return OPD_OK;
    }
    tensor->at = (struct operand){DEVICE, .index = (size_t)plan->device_temps.count};
    const opd_desc *kept = arena_copy(&plan->arena, &tensor->desc, sizeof *kept);
    return kept ? list_add(&plan->device_temps, &plan->arena, kept) : OPD_OUT_OF_MEMORY;
}

static opd_status add_step(opd_plan *plan, struct step step, const char *purpose)
{
    struct arena *arena = &plan->arena;
    step.info.size = sizeof step.info;
    step.info.purpose = arena_print(arena, "%s", purpose);
    step.operands =
        arena_copy(arena, step.operands, (size_t)step.operand_count * sizeof(struct operand));
    const struct step *kept = arena_copy(arena, &step, sizeof step);
    return arena->failed ? OPD_OUT_OF_MEMORY : list_add(&plan->steps, arena, kept);
}

/* One handle can be seen in several ways, as OIHW or as HWIO, so the view is part of the key. */
static const char *packing_key(struct arena *arena, const opd_desc *source, const char *target)
{
    opd_desc view = *source;
    view.layout = OPD_STRIDED;
    return arena_print(arena, "%s, %s, to %s", shape_label(&view).text, layout_label(&view).text,
                       target);
}

static opd_status fill_packing(const opd_plan *conversion, struct tensor *tensor,
                               const opd_desc *wanted, const char *key, void **memory)
{
    const void *source = tensor->at.memory;
    void *held = NULL;
    TRY(weights_read(tensor->weights, &source, &held));
    opd_status status = place_allocate(conversion->context, wanted, memory);
    if (status == OPD_OK)
        status = opd_plan_execute(conversion, NULL, &source, memory);
    heap_release(&conversion->context->options, held);
    if (status == OPD_OK)
        return weights_add_packing(tensor->weights, key, wanted->place, memory);
    place_release(conversion->context, wanted->place, *memory);
    return status;
}

/* Converts constant weights now, by a plan of their own, unless their handle has the result. */
static opd_status convert_constant(struct builder *builder, struct tensor *tensor,
                                   const opd_desc *wanted, const char *purpose)
{
    opd_plan *plan = builder->plan, *conversion = NULL;
    struct tensor ends[] = {{tensor->desc, .at = {.source = CALLER_INPUT}},
                            {*wanted, .at = {.source = CALLER_OUTPUT}}};
    const struct problem problem = reorder_problem(plan->context, ends);
    TRY(plan_for_problem(plan->context, &problem, purpose, &conversion));
    const char *key =
        packing_key(builder->temp, &tensor->desc,
                    label("%s %p", layout_label(wanted).text, (void *)wanted->format).text);
    void *memory = weights_find_packing(tensor->weights, key);
    opd_status status = builder->temp->failed ? OPD_OUT_OF_MEMORY : OPD_OK;
    if (status == OPD_OK && !memory)
        status = fill_packing(conversion, tensor, wanted, key, &memory);
    FOR_EACH (const struct step, step, &conversion->steps) {
        struct step record = {.info = step->info};
        record.info.once = true;
        record.info.detail = arena_print(&plan->arena, "%s", step->info.detail);
        if (status == OPD_OK)
            status = add_step(plan, record, step->info.purpose);
    }
    opd_plan_destroy(conversion);
    tensor->desc = *wanted;
    tensor->at.memory = memory;
    return status;
}

static struct label conversion_purpose(const char *name, const opd_desc *from, const opd_desc *to)
{
    return label("%s from %s to %s", name, layout_label(from).text, layout_label(to).text);
}

static opd_status convert(struct builder *builder, const struct tensor *from, struct tensor *to,
                          const char *name)
{
    struct tensor ends[] = {*from, *to};
    struct problem problem = reorder_problem(builder->plan->context, ends);
    TRY(select_steps(builder, &problem, conversion_purpose(name, &from->desc, &to->desc).text));
    *to = ends[1];
    return OPD_OK;
}

opd_status steps_convert_input(struct builder *builder, struct tensor *tensor,
                               const opd_desc *wanted, const char *name)
{
    if (!desc_needs_conversion(&tensor->desc, wanted)) {
        tensor->desc = *wanted;
        return OPD_OK;
    }
    if (tensor->weights)
        return convert_constant(builder, tensor, wanted,
                                conversion_purpose(name, &tensor->desc, wanted).text);
    struct tensor converted = {*wanted, .at = {.source = UNPLACED}};
    TRY(convert(builder, tensor, &converted, name));
    *tensor = converted;
    return OPD_OK;
}

static opd_status pack_constant(struct builder *builder, const struct instance *instance,
                                const struct packing_request *request, struct tensor *tensor)
{
    const opd_options *heap = &builder->plan->context->options;
    const char *target =
        arena_print(builder->temp, "%s:%s of %zu bytes", instance->setup.backend->name,
                    request->format, request->bytes);
    const char *key = packing_key(builder->temp, &request->source, target);
    if (builder->temp->failed || instance->arena->failed)
        return OPD_OUT_OF_MEMORY;
    void *packed = weights_find_packing(tensor->weights, key);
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
        TRY(weights_add_packing(tensor->weights, key, NULL, &packed));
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
        !desc->place && desc_has_strides(desc) ? *desc : desc_on_host(desc, OPD_ROW_MAJOR);
    TRY(steps_convert_input(builder, tensor, &request->source, name));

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
    return add_step(builder->plan, step, label("%s as %s", name, request->format).text);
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
            TRY(convert(builder, output, &written,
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
            TRY(steps_convert_input(builder, &input, instance->descs[i], name.text));
        if (input.weights)
            TRY(weights_keep(input.weights, &input.at.memory));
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
    TRY(add_step(builder->plan, step, offer->purpose));

    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (instance_converts(instance, problem, i))
            TRY(convert(builder, &(struct tensor){*instance->descs[i], .at = operands[i]},
                        &problem->tensors[i],
                        slot_label(problem->type, tensor_slot(problem, i)).text));
    return OPD_OK;
}
