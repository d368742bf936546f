#include "packing.h"

#include "convert.h"

#include <string.h>

/* One packing in the making. */
struct job {
    struct builder *builder;
    struct instance *instance;
    int slot;
    struct tensor *sources; /* By input slot, as the packer is to see them. Most are absent. */
    opd_plan *widening;     /* NULL, or what the weights in `slot` have yet to go through. */
};

/* Replaces the values with their copy in f32, which goes once it is packed. */
static opd_status widen(const struct job *job, const void **values, void **held)
{
    const opd_options *options = &job->builder->plan->runtime->options;
    void *wide = heap_allocate(options, (size_t)desc_extent(&job->sources[job->slot].desc).high);
    const opd_status status =
        wide ? opd_plan_execute(job->widening, NULL, values, &wide) : OPD_OUT_OF_MEMORY;
    heap_release(options, *held);
    *values = *held = wide;
    return status;
}

static opd_status run_packer(const struct job *job, void *packed)
{
    const struct packing_request *request = &job->instance->packings[job->slot];
    const int count = job->instance->setup.input_count;
    const void *values[OPD_MAX_SLOTS] = {0};
    void *held[OPD_MAX_SLOTS] = {0};
    opd_status status = OPD_OK;
    for (int i = 0; status == OPD_OK && i < count; i++) {
        values[i] = job->sources[i].at.memory;
        if (job->sources[i].weights)
            status = weights_read(job->sources[i].weights, &values[i], &held[i]);
    }
    if (status == OPD_OK && job->widening)
        status = widen(job, &values[job->slot], &held[job->slot]);
    struct call call = instance_call(job->instance, NULL);
    call.public.inputs = values;
    if (status == OPD_OK)
        status = request->packer(&call.public, request->source, values[job->slot], packed);
    for (int i = 0; i < count; i++)
        heap_release(&job->builder->plan->runtime->options, held[i]);
    return status;
}

/* The name under which the weights keep it. It has all that the result depends on. */
static const char *key_of(const struct job *job)
{
    const struct packing_request *request = &job->instance->packings[job->slot];
    struct arena *temp = job->builder->temp;
    const char *target = arena_print(temp, "%s:%s of %zu bytes", job->instance->setup.backend->name,
                                     request->format, request->bytes);
    for (int i = 0; i < job->instance->setup.input_count; i++)
        if (i != job->slot && job->sources[i].weights)
            target = arena_print(
                temp, "input %d is weights %ld as %s", i, job->sources[i].weights->serial,
                packing_key(temp, job->sources[i].packing, &job->sources[i].desc, target));
    return packing_key(temp, job->sources[job->slot].packing, request->source, target);
}

static opd_status pack_constant(const struct job *job, void **packed)
{
    opd_plan *plan = job->builder->plan;
    opd_weights *weights = job->sources[job->slot].weights;
    const char *key = key_of(job);
    if (job->builder->temp->failed || job->instance->arena->failed)
        return OPD_OUT_OF_MEMORY;
    TRY(weights_find_packing(&plan->packings, weights, key, packed));
    if (*packed || plan->is_blank)
        return OPD_OK;
    /* It comes before the values that are read for it, so that those leave no hole in the heap. */
    *packed = heap_allocate(&plan->runtime->options, job->instance->packings[job->slot].bytes);
    const opd_status status = *packed ? run_packer(job, *packed) : OPD_OUT_OF_MEMORY;
    if (status == OPD_OK)
        return weights_add_packing(&plan->packings, weights, &(struct packing_form){.key = key},
                                   packed);
    heap_release(&plan->runtime->options, *packed);
    return status;
}

static opd_status convert_sources(struct job *job, struct problem *problem)
{
    const struct instance *instance = job->instance;
    struct packing_request *request = &instance->packings[job->slot];
    const opd_desc *given = &problem->tensors[job->slot].desc, *wanted = instance->descs[job->slot];
    const opd_desc typed = given->dtype == wanted->dtype ? *given : desc_widened(given);
    const opd_desc *desc = instance->kernel->public.layout == OPD_ANY ? wanted : &typed;
    const opd_desc source =
        !desc->place && opd_has_strides(desc) ? *desc : opd_on_host(desc, OPD_ROW_MAJOR);
    if (!(request->source = arena_copy(instance->arena, &source, sizeof source)))
        return OPD_OUT_OF_MEMORY;
    if (given->dtype != source.dtype && problem->tensors[job->slot].weights && !request->others) {
        job->sources[job->slot] = problem->tensors[job->slot];
        return convert_later(job->builder, &job->sources[job->slot], &source,
                             tensor_label(problem, job->slot).text, &job->widening);
    }
    for (int i = 0; i < problem->input_count; i++)
        if (i == job->slot || request->others >> i & 1)
            TRY(convert_slot(job->builder, problem, i,
                             i == job->slot ? request->source : instance->descs[i],
                             &job->sources[i]));
    return OPD_OK;
}

/* What `like` has packed once and for all, if `instance` asks for the very same. Otherwise NULL. */
static const void *packed_already(const struct instance *instance, const struct instance *like,
                                  int slot)
{
    const struct packing_request *ours = &instance->packings[slot], *theirs = &like->packings[slot];
    bool is_same = theirs->memory && ours->bytes == theirs->bytes &&
                   ours->others == theirs->others && strcmp(ours->format, theirs->format) == 0;
    for (int i = 0; is_same && i < instance->setup.input_count; i++)
        if (i == slot || ours->others >> i & 1)
            is_same = instance->descs[i]->place == like->descs[i]->place &&
                      opd_same_storage(instance->descs[i], like->descs[i]);
    return is_same ? theirs->memory : NULL;
}

static opd_status add_packing(struct job *job, struct problem *problem, struct operand *packed)
{
    opd_plan *plan = job->builder->plan;
    struct packing_request *request = &job->instance->packings[job->slot];
    const int count = problem->input_count;
    TRY(convert_sources(job, problem));

    struct step step = instance_step(job->instance, "pack");
    struct operand operands[OPD_MAX_SLOTS];
    step.packed_slot = job->slot;
    step.info.once = true;
    for (int i = 0; i < count; i++)
        step.info.once &= !is_present(&job->sources[i]) || job->sources[i].weights;
    if (step.info.once) {
        TRY(pack_constant(job, &packed->memory));
        request->memory = packed->memory;
    } else {
        for (int i = 0; i < count; i++)
            TRY(locate_input(plan, &job->sources[i], &operands[i]));
        *packed = operands[count] = reserve_scratch(plan, request->bytes);
        step.operands = operands;
        step.input_count = count;
        step.operand_count = count + 1;
    }
    if (plan->origin)
        return append_step(plan, step, "");
    return append_step(
        plan, step,
        label("%s as %s", slot_label(problem->type, job->slot).text, request->format).text);
}

opd_status pack_input(struct builder *builder, struct instance *instance,
                      const struct instance *like, struct problem *problem, int slot,
                      struct operand *packed)
{
    *packed = (struct operand){.source = CONSTANT};
    if (like && (packed->memory = (void *)packed_already(instance, like, slot)))
        return OPD_OK;
    struct job job = {
        builder, instance, slot,
        .sources = arena_copy(builder->temp, NULL, problem->input_count * sizeof(struct tensor))};
    const opd_status status = job.sources ? add_packing(&job, problem, packed) : OPD_OUT_OF_MEMORY;
    opd_plan_destroy(job.widening);
    return status;
}
