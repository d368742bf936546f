#include "instance.h"

#include "../../core/desc.h"
#include "../../core/kernel_type.h"

/* What a kernel's key makes of one tensor. */
static opd_desc apply_key(const opd_kernel *kernel, const struct problem *problem, int index)
{
    opd_desc desc = problem->tensors[index].desc;
    if (problem->type->schema.is_conversion)
        return desc.layout == OPD_ANY ? opd_on_host(&desc, OPD_ROW_MAJOR) : desc;
    return get_kernel_type_for_tensor(kernel, &desc,
                                      slot_at(problem->type, tensor_slot(problem, index)),
                                      &problem->tensors[0].desc);
}

/* Keeps of the query's changes only those that it may make. */
static opd_status accept_wish(struct instance *instance, const struct problem *problem, int index)
{
    const opd_desc wish = *instance->descs[index];
    opd_desc *desc = instance->descs[index];
    *desc = apply_key(&instance->kernel->public, problem, index);
    if (problem->type->schema.is_conversion)
        return OPD_OK;
    if ((unsigned)wish.layout > OPD_ANY || (wish.layout == OPD_PRIVATE && !wish.format) ||
        (wish.layout == OPD_STRIDED && desc->layout != OPD_STRIDED))
        return invalid("its query asked for a layout that a plan cannot make");
    desc->place = wish.place;
    desc->format = wish.format;
    opd_set_layout(desc, wish.layout == OPD_ANY ? OPD_ROW_MAJOR : wish.layout);
    return registry_check_place(instance->kernel->backend->registry, desc);
}

static struct instance *instance_new(struct arena *arena, const struct kernel *kernel,
                                     const struct problem *problem)
{
    const int count = tensor_count(problem);
    struct instance *instance = arena_allocate(arena, sizeof *instance);
    const opd_kernel_type *key = arena_copy(arena, &problem->key, sizeof *key);
    opd_desc **descs = arena_allocate(arena, (size_t)count * sizeof(void *));
    bool *constant = arena_allocate(arena, (size_t)count);
    for (int i = 0; i < count && !arena->failed; i++) {
        if (!is_present(&problem->tensors[i]))
            continue;
        const opd_desc desc = apply_key(&kernel->public, problem, i);
        descs[i] = arena_copy(arena, &desc, sizeof desc);
        constant[i] = problem->tensors[i].weights != NULL;
    }
    if (arena->failed)
        return NULL;
    *instance = (struct instance){.setup = {.size = sizeof(opd_setup),
                                            .host = kernel->backend->public.host,
                                            .backend = &kernel->backend->public,
                                            .kernel = &kernel->public,
                                            .key = key,
                                            .params = problem->params,
                                            .features = problem->features,
                                            .input_count = problem->input_count,
                                            .output_count = problem->output_count,
                                            .inputs = descs,
                                            .outputs = descs + problem->input_count,
                                            .constant = constant,
                                            .attrs = problem->attrs},
                                  .kernel = kernel,
                                  .arena = arena,
                                  .descs = descs};
    return instance;
}

opd_status instance_query(struct arena *arena, const struct kernel *kernel,
                          const struct problem *problem, struct instance **instance)
{
    struct instance *made = instance_new(arena, kernel, problem);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    clear_error();
    if (kernel->public.query)
        TRY(kernel->public.query(&made->setup));
    for (int i = 0; i < tensor_count(problem); i++)
        if (made->descs[i])
            TRY(accept_wish(made, problem, i));
    *instance = made;
    return OPD_OK;
}

opd_status instance_prepare(struct instance *instance)
{
    opd_setup *setup = &instance->setup;
    instance->packings =
        arena_allocate(instance->arena, (size_t)setup->input_count * sizeof *instance->packings);
    if (!instance->packings)
        return OPD_OUT_OF_MEMORY;
    clear_error();
    if (setup->kernel->prepare)
        TRY(setup->kernel->prepare(setup));
    setup->detail[OPD_DETAIL_SIZE - 1] = '\0';
    if (setup->scratch_bytes > OPD_MAX_ELEMENTS || setup->worker_scratch_bytes > OPD_MAX_ELEMENTS) {
        instance_destroy(instance);
        return fail(OPD_DECLINED, "it asks for over 2^48 bytes of scratch");
    }
    return OPD_OK;
}

void instance_destroy(const struct instance *instance)
{
    if (instance->kernel->public.destroy)
        instance->kernel->public.destroy(&instance->setup);
}

bool instance_converts(const struct instance *instance, const struct problem *problem, int index)
{
    const opd_desc *wanted = instance->descs[index];
    return wanted && desc_needs_conversion(&problem->tensors[index].desc, wanted);
}

size_t instance_scratch_bytes(const struct instance *instance)
{
    const opd_setup *setup = &instance->setup;
    return align_up(setup->scratch_bytes) +
           (size_t)setup->backend->threads * align_up(setup->worker_scratch_bytes);
}

void *instance_allocate(opd_setup *setup, size_t bytes)
{
    return arena_allocate(((struct instance *)setup)->arena, bytes);
}

opd_status instance_request_packing(opd_setup *setup, int slot, uint64_t others, const char *format,
                                    size_t bytes, opd_packer *packer)
{
    struct instance *instance = (struct instance *)setup;
    if (!instance->packings)
        return invalid("pack can be called only during prepare");
    if (slot < 0 || slot >= setup->input_count || !setup->inputs[slot])
        return invalid("cannot pack input %d, which this problem lacks", slot);
    for (int i = 0; i < OPD_MAX_SLOTS; i++)
        if (others >> i & 1 && (i >= setup->input_count || !setup->inputs[i]))
            return invalid("cannot pack input %d, which this problem lacks", i);
    if (!format || !packer || bytes > OPD_MAX_ELEMENTS)
        return invalid("a packing needs a format, a packer and at most 2^48 bytes");
    instance->packings[slot] =
        (struct packing_request){.packer = packer,
                                 .format = arena_text(instance->arena, format),
                                 .bytes = bytes,
                                 .others = others};
    instance->packed_with_others |= others;
    return OPD_OK;
}
