#include "instance.h"

#include "../../core/desc.h"
#include "../../core/kernel_type.h"

#include <string.h>

/* What a kernel's key makes of one tensor, which it gets in f32 if `widens`. */
static opd_desc apply_key(const opd_kernel *kernel, const struct problem *problem, int index,
                          bool widens)
{
    const opd_desc *given = &problem->tensors[index].desc;
    const opd_desc desc = widens ? desc_widened(given) : *given;
    if (problem->type->schema.is_conversion)
        return desc.layout == OPD_ANY ? opd_on_host(&desc, OPD_ROW_MAJOR) : desc;
    return get_kernel_type_for_tensor(kernel, &desc,
                                      slot_at(problem->type, tensor_slot(problem, index)),
                                      &problem->tensors[0].desc);
}

/* Keeps of the query's changes to `desc` only those that it may make. */
static opd_status accept_wish(const struct kernel *kernel, const struct problem *problem,
                              const opd_desc *offered, opd_desc *desc)
{
    if (memcmp(desc, offered, sizeof *desc) == 0 && desc->layout != OPD_ANY)
        return OPD_OK;
    const opd_desc wish = *desc;
    *desc = *offered;
    if (problem->type->schema.is_conversion)
        return OPD_OK;
    if ((unsigned)wish.layout > OPD_ANY || (wish.layout == OPD_PRIVATE && !wish.format) ||
        (wish.layout == OPD_STRIDED && desc->layout != OPD_STRIDED))
        return invalid("its query asked for a layout that a plan cannot make");
    desc->place = wish.place;
    desc->format = wish.format;
    opd_set_layout(desc, wish.layout == OPD_ANY ? OPD_ROW_MAJOR : wish.layout);
    return registry_check_place(kernel->backend->registry, desc);
}

/* An instance and all that it points to, but for the problem's own. */
struct layout {
    struct instance instance;
    opd_kernel_type key;
    bool constant[OPD_MAX_SLOTS];
    opd_desc *descs[]; /* And after them, the descriptors that they point to. */
};

static size_t layout_bytes(int tensors, int present)
{
    return sizeof(struct layout) + (size_t)tensors * sizeof(void *) +
           (size_t)present * sizeof(opd_desc);
}

static struct instance *link_parts(struct layout *made, struct arena *arena)
{
    opd_setup *setup = &made->instance.setup;
    setup->key = &made->key;
    setup->constant = made->constant;
    setup->rows = &made->instance.rows;
    setup->inputs = made->instance.descs = made->descs;
    setup->outputs = made->descs + setup->input_count;
    made->instance.arena = arena;
    const int count = setup->input_count + setup->output_count;
    opd_desc *next = (opd_desc *)(made->descs + count);
    for (int i = 0; i < count; i++)
        made->descs[i] = made->descs[i] ? next++ : NULL;
    return &made->instance;
}

/* `offered` has the descriptors of the tensors that are there, by the kernel's key. */
static struct instance *instance_new(struct arena *arena, const struct kernel *kernel,
                                     const struct problem *problem, const opd_desc *offered,
                                     int present)
{
    const int count = tensor_count(problem);
    struct layout *made = arena_take(arena, layout_bytes(count, present), _Alignof(max_align_t));
    if (!made)
        return NULL;
    *made = (struct layout){{.setup = {.size = sizeof(opd_setup),
                                       .host = kernel->backend->public.host,
                                       .backend = &kernel->backend->public,
                                       .kernel = &kernel->public,
                                       .params = problem->params,
                                       .features = problem->features,
                                       .input_count = problem->input_count,
                                       .output_count = problem->output_count,
                                       .attrs = problem->attrs},
                             .kernel = kernel,
                             .rows = {sizeof(opd_rows), .outputs = 1, .stride = 1, .span = 1}},
                            .key = problem->key};
    for (int i = 0; i < count; i++) {
        made->descs[i] = is_present(&problem->tensors[i]) ? &problem->tensors[i].desc : NULL;
        made->constant[i] = made->descs[i] && problem->tensors[i].weights;
    }
    memcpy(made->descs + count, offered, (size_t)present * sizeof *offered);
    return link_parts(made, arena);
}

/* `*widened` has a bit for each tensor that is offered in f32. If the query asks for more of them
 * so, their bits are added, and no instance comes back. */
static opd_status ask(struct arena *arena, const struct kernel *kernel,
                      const struct problem *problem, uint64_t *widened, struct instance **instance)
{
    const uint64_t before = *widened;
    opd_desc offered[OPD_MAX_SLOTS];
    int present = 0;
    for (int i = 0; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i]))
            offered[present++] = apply_key(&kernel->public, problem, i, before >> i & 1);
    struct instance *made = instance_new(arena, kernel, problem, offered, present);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    clear_error();
    if (kernel->public.query)
        TRY(kernel->public.query(&made->setup));
    for (int i = 0, next = 0; i < tensor_count(problem); i++) {
        if (!made->descs[i])
            continue;
        if (is_stored(problem, i) && problem->key.dtype == OPD_F32 &&
            made->descs[i]->dtype == OPD_F32)
            *widened |= UINT64_C(1) << i;
        TRY(accept_wish(kernel, problem, &offered[next++], made->descs[i]));
    }
    *instance = *widened == before ? made : NULL;
    return OPD_OK;
}

opd_status instance_query(struct arena *arena, const struct kernel *kernel,
                          const struct problem *problem, struct instance **instance)
{
    uint64_t widened = 0;
    for (int i = 0; problem->stored && problem->key.dtype == OPD_F32 && i < tensor_count(problem);
         i++)
        if (is_stored(problem, i) &&
            !(kernel->public.stored_dtypes & OPD_DTYPE_BIT(problem->tensors[i].desc.dtype)))
            widened |= UINT64_C(1) << i;
    /* A copy in f32 may have other strides, so the kernel is asked again about that. */
    for (*instance = NULL; !*instance;)
        TRY(ask(arena, kernel, problem, &widened, instance));
    return OPD_OK;
}

struct instance *instance_move(const struct instance *instance, struct arena *arena)
{
    const int count = instance->setup.input_count + instance->setup.output_count;
    int present = 0;
    for (int i = 0; i < count; i++)
        present += instance->descs[i] != NULL;
    struct layout *copy = arena_copy(arena, instance, layout_bytes(count, present));
    return copy ? link_parts(copy, arena) : NULL;
}

/* OPD_DECLINED leaves the instance as it was. */
static opd_status reshape(struct instance *instance, const struct instance *like)
{
    opd_setup *setup = &instance->setup;
    const struct instance before = *instance;
    const size_t bytes = (size_t)setup->input_count * sizeof *instance->packings;
    memcpy(instance->packings, like->packings, bytes);
    instance->packed_with_others = like->packed_with_others;
    setup->data = like->setup.data;
    setup->scratch_bytes = like->setup.scratch_bytes;
    setup->worker_scratch_bytes = like->setup.worker_scratch_bytes;
    instance->is_reshaped = true;
    const opd_status status = setup->kernel->reshape(setup, &like->setup);
    if (status == OPD_DECLINED) {
        *instance = before;
        memset(instance->packings, 0, bytes);
    }
    return status;
}

static bool may_reshape(const struct instance *instance, const struct instance *like)
{
    const opd_setup *setup = &instance->setup;
    bool may = like && setup->kernel->reshape && like->setup.features == setup->features;
    for (int i = 0; may && i < setup->input_count + setup->output_count; i++)
        may = !instance->descs[i] || !like->descs[i] ||
              instance->descs[i]->dtype == like->descs[i]->dtype;
    return may;
}

opd_status instance_prepare(struct instance *instance, const struct instance *like)
{
    opd_setup *setup = &instance->setup;
    instance->packings =
        arena_copy(instance->arena, NULL, (size_t)setup->input_count * sizeof *instance->packings);
    if (!instance->packings)
        return OPD_OUT_OF_MEMORY;
    clear_error();
    opd_status status = may_reshape(instance, like) ? reshape(instance, like) : OPD_DECLINED;
    if (status == OPD_DECLINED) {
        clear_error();
        status = setup->kernel->prepare ? setup->kernel->prepare(setup) : OPD_OK;
    }
    TRY(status);
    setup->detail[OPD_DETAIL_SIZE - 1] = '\0';
    if (setup->scratch_bytes > OPD_MAX_ELEMENTS || setup->worker_scratch_bytes > OPD_MAX_ELEMENTS) {
        instance_destroy(instance);
        return fail(OPD_DECLINED, "it asks for over 2^48 bytes of scratch");
    }
    return OPD_OK;
}

void instance_destroy(const struct instance *instance)
{
    if (instance->kernel->public.destroy && !instance->is_reshaped)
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
        return invalid("pack can be called only during prepare or reshape");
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
