#include "registry.h"

#include "../util/abi.h"

#include <string.h>

/* The NAME in [FOLDER/]NAME[.so][:KERNEL]. */
static struct label bare_name(const char *spelling)
{
    const char *slash = strrchr(spelling, '/');
    const char *name = slash ? slash + 1 : spelling;
    int length = (int)strcspn(name, ":");
    if (length > 3 && strncasecmp(name + length - 3, ".so", 3) == 0)
        length -= 3;
    return label("%.*s", length, name);
}

struct backend *registry_find_backend(const struct registry *registry, const char *name)
{
    const struct label bare = bare_name(name);
    FOR_EACH (struct backend, backend, &registry->backends)
        if (strcasecmp(backend->info.name, bare.text) == 0)
            return backend;
    return NULL;
}

struct label registry_suggest_backend(const struct registry *registry, struct suggestion suggestion)
{
    FOR_EACH (const struct backend, backend, &registry->backends)
        if (*backend->info.path)
            suggestion_offer(&suggestion, backend->info.name);
    return suggestion_hint(&suggestion);
}

struct backend *registry_add_backend(struct registry *registry, const char *name)
{
    struct backend *backend = registry_find_backend(registry, name);
    if (backend)
        return backend;
    backend = arena_allocate(registry->arena, sizeof *backend);
    if (!backend)
        return NULL;
    backend->registry = registry;
    backend->info = (opd_backend_info){.size = sizeof(opd_backend_info),
                                       .name = arena_text(registry->arena, bare_name(name).text),
                                       .path = "",
                                       .version = "",
                                       .detail = "not in [plugins] enable"};
    return list_add(&registry->backends, registry->arena, backend) == OPD_OK ? backend : NULL;
}

void registry_stop(struct registry *registry)
{
    for (int i = registry->backends.count - 1; i >= 0; i--) {
        struct backend *backend = registry->backends.items[i];
        if (backend->info.loaded && backend->plugin.stop)
            backend->plugin.stop(&backend->public);
    }
}

opd_status registry_check_place(const struct registry *registry, const opd_desc *desc)
{
    FOR_EACH (const opd_place, place, &registry->places)
        if (place == desc->place)
            return OPD_OK;
    return desc->place ? invalid("its place belongs to another context") : OPD_OK;
}

const struct backend *op_owner(const struct op_type *type)
{
    return type->owners.count ? type->owners.items[0] : NULL;
}

const char *op_owner_name(const struct op_type *type)
{
    return op_owner(type) ? op_owner(type)->info.name : "opdock";
}

static const struct op_type *unknown_op(const struct registry *registry, const char *name)
{
    struct suggestion suggestion = {.typed = name};
    FOR_EACH (const struct op_type, type, &registry->ops)
        suggestion_offer(&suggestion, type->name);
    opd_fail(OPD_INVALID_ARGUMENT, "unknown operator '%s'%s", name,
             suggestion_hint(&suggestion).text);
    return NULL;
}

const struct op_type *registry_find_op(const struct registry *registry, const char *name)
{
    const char *colon = strchr(name, ':');
    FOR_EACH (const struct op_type, type, &registry->ops)
        if (strcmp(type->name, name) == 0 ||
            (colon && strcmp(type->schema.name, colon + 1) == 0 &&
             strncmp(op_owner_name(type), name, (size_t)(colon - name)) == 0 &&
             !op_owner_name(type)[colon - name]))
            return type;
    return unknown_op(registry, name);
}

const struct op_type *registry_resolve_op(const struct registry *registry, const char *name,
                                          const struct backend *asker)
{
    const struct op_type *first = NULL; /* The standard operators are the first in the list. */
    FOR_EACH (const struct op_type, type, &registry->ops) {
        if (strcmp(type->schema.name, name) != 0)
            continue;
        if (!asker || list_has(&type->owners, asker))
            return type;
        first = first ? first : type;
    }
    return first ? first : registry_find_op(registry, name);
}

static opd_status add_reference(const struct op_type *type, struct backend *owner)
{
    opd_kernel kernel;
    copy_sized(&kernel, sizeof kernel, type->schema.reference);
    kernel.op = type->schema.name;
    kernel.name = kernel.name ? kernel.name : "reference";
    TRY(registry_add_kernel(owner, &kernel));
    const struct list *kernels = &owner->registry->kernels;
    ((struct kernel *)kernels->items[kernels->count - 1])->is_reference = true;
    return OPD_OK;
}

opd_status registry_add_op(struct registry *registry, const opd_schema *schema,
                           struct backend *owner)
{
    struct op_type *type = arena_allocate(registry->arena, sizeof *type);
    if (!type)
        return OPD_OUT_OF_MEMORY;
    copy_sized(&type->schema, sizeof type->schema, schema);
    type->name = type->schema.name;
    if (!type->name || !type->schema.inputs || !type->schema.outputs)
        return invalid("a schema lacks its .size, .name, .inputs or .outputs");
    TRY(op_type_import(type, registry->arena));
    if (!owner)
        return list_add(&registry->ops, registry->arena, type);
    FOR_EACH (struct op_type, other, &registry->ops) {
        if (strcmp(other->name, type->name) != 0)
            continue;
        if (op_type_repeats(type, other))
            return list_add(&other->owners, registry->arena, owner);
        if (list_has(&other->owners, owner))
            return invalid("it has two operators named '%s'", type->name);
    }
    TRY(list_add(&type->owners, registry->arena, owner));
    TRY(list_add(&registry->ops, registry->arena, type));
    return type->schema.reference ? add_reference(type, owner) : OPD_OK;
}

static bool has_namesake(const struct list *kernels, const struct kernel *kernel, bool in_any_op)
{
    FOR_EACH (const struct kernel, other, kernels)
        if (other->backend == kernel->backend &&
            strcmp(other->public.name, kernel->public.name) == 0 &&
            (in_any_op || strcmp(other->public.op, kernel->public.op) == 0))
            return true;
    return false;
}

opd_status registry_add_kernel(struct backend *backend, const opd_kernel *kernel)
{
    struct registry *registry = backend->registry;
    struct kernel *ours = arena_allocate(registry->arena, sizeof *ours);
    if (!ours)
        return OPD_OUT_OF_MEMORY;
    ours->backend = backend;
    opd_kernel *copy = &ours->public;
    copy_sized(copy, sizeof *copy, kernel);
    if (kernel->size < offsetof(opd_kernel, destroy))
        return invalid("a kernel's .size is %zu; set it to sizeof(opd_kernel)", kernel->size);
    if (!copy->op || !copy->name || !copy->execute)
        return invalid("the kernel '%s' lacks its %s", copy->name ? copy->name : "",
                       !copy->op     ? ".op"
                       : !copy->name ? ".name"
                                     : ".execute");
    if (copy->dtypes == OPD_F32)
        return invalid("kernel '%s': .dtypes takes bits, such as OPD_DTYPE_BIT(OPD_F32)",
                       copy->name);
    if (copy->layout == OPD_PRIVATE || (unsigned)copy->layout > OPD_ANY)
        return invalid("kernel '%s': for a private layout, register OPD_ANY and set it in query",
                       copy->name);
    if (has_namesake(&registry->kernels, ours, false))
        return invalid("%s has two kernels named '%s'", copy->op, copy->name);
    if (!copy->dtypes)
        copy->dtypes = OPD_DTYPE_BIT(OPD_F32);
    return list_add(&registry->kernels, registry->arena, ours);
}

/* Of the operators that share a name, the first plugin's keeps it. */
static void take_name(struct registry *registry, struct op_type *type)
{
    FOR_EACH (struct op_type, other, &registry->ops)
        if (other != type && strcmp(other->name, type->name) == 0) {
            other->name = arena_print(registry->arena, "%s:%s", op_owner_name(other), other->name);
            type->info.replaces = type->info.replaces ? type->info.replaces : &other->info;
        }
}

static opd_status attach_kernel(struct registry *registry, struct kernel *kernel)
{
    const opd_kernel *public = &kernel->public;
    struct op_type *type =
        (struct op_type *)registry_resolve_op(registry, public->op, kernel->backend);
    const bool is_refused = type && type->schema.takes_no_kernels && !kernel->is_reference;
    if (is_refused)
        opd_fail(OPD_INVALID_ARGUMENT, "%s runs on the kernels of %s", public->op,
                 type->schema.special_case_of ? type->schema.special_case_of : "other operators");
    if (!type || is_refused) {
        warn_user(registry->options, "%s: kernel '%s' is ignored: %s", kernel->backend->info.name,
                  public->name, opd_last_error());
        return OPD_OK;
    }
    if (kernel->is_reference)
        type->info.reference = &kernel->info;
    kernel->info =
        (opd_kernel_info){.size = sizeof(opd_kernel_info),
                          .backend = kernel->backend->info.name,
                          .name = public->name,
                          .dtypes = public->dtypes,
                          .layout = public->layout,
                          .op = type->name,
                          .accuracy = public->accuracy,
                          .keeps_nan = public->keeps_nan,
                          .is_int8 = public->variant == OPD_VARIANT_INT8,
                          .stored_dtypes = public->stored_dtypes,
                          .feature_bits = public->features | type->schema.implied_features,
                          .place = public->place ? public->place->name : "host",
                          .features = arena_print(registry->arena, "%s",
                                                  features_label(type, public->features).text)};
    kernel->public.features |= type->schema.implied_features;
    return list_add(&type->kernels, registry->arena, kernel);
}

/* Operators inherit in the order of the list, so an earlier one passes on what it has inherited. */
static opd_status inherit_kernels(struct registry *registry, struct op_type *type)
{
    const char *name = type->schema.special_case_of;
    if (!name)
        return OPD_OK;
    const struct op_type *general = registry_resolve_op(
        registry, name, strcmp(name, type->schema.name) == 0 ? NULL : op_owner(type));
    const bool fits = general && (type->schema.takes_no_kernels ||
                                  ((type->schema.params_size || !general->schema.params_size) &&
                                   type->input_capacity >= general->least_inputs &&
                                   type->outputs.count >= general->outputs.count));
    if (!fits) {
        warn_user(registry->options, "%s: operator '%s' is no special case of %s: %s",
                  op_owner_name(type), type->schema.name, name,
                  general ? "it lacks the slots or the parameters that those kernels read"
                          : opd_last_error());
        return OPD_OK;
    }
    FOR_EACH (const struct kernel, kernel, &general->kernels)
        if (general != type && !has_namesake(&type->kernels, kernel, true))
            TRY(list_add(&type->kernels, registry->arena, kernel));
    return OPD_OK;
}

opd_status registry_link_kernels(struct registry *registry)
{
    FOR_EACH (struct op_type, type, &registry->ops)
        if (op_owner(type))
            take_name(registry, type);
    FOR_EACH (struct kernel, kernel, &registry->kernels)
        TRY(attach_kernel(registry, kernel));
    FOR_EACH (struct op_type, type, &registry->ops)
        TRY(inherit_kernels(registry, type));
    return OPD_OK;
}
