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

static struct op_type *find_op(const struct registry *registry, const char *name)
{
    FOR_EACH (struct op_type, type, &registry->ops)
        if (strcmp(type->schema.name, name) == 0)
            return type;
    return NULL;
}

const struct op_type *registry_find_op(const struct registry *registry, const char *name)
{
    const struct op_type *found = find_op(registry, name);
    if (found)
        return found;
    struct suggestion suggestion = {.typed = name};
    FOR_EACH (const struct op_type, type, &registry->ops)
        suggestion_offer(&suggestion, type->schema.name);
    opd_fail(OPD_INVALID_ARGUMENT, "unknown operator '%s'%s", name,
             suggestion_hint(&suggestion).text);
    return NULL;
}

opd_status registry_add_op(struct registry *registry, const opd_schema *schema,
                           const struct op_rules *rules)
{
    struct op_type *type = arena_allocate(registry->arena, sizeof *type);
    if (!type)
        return OPD_OUT_OF_MEMORY;
    copy_sized(&type->schema, sizeof type->schema, schema);
    if (!type->schema.name || !type->schema.inputs || !type->schema.outputs)
        return invalid("a schema lacks its .size, .name, .inputs or .outputs");
    if (rules)
        type->rules = *rules;
    TRY(op_type_import(type, registry->arena));
    FOR_EACH (const struct op_type, other, &registry->ops)
        if (strcmp(other->schema.name, type->schema.name) == 0 && !other->rules.yields_name)
            return op_type_repeats(type, other)
                       ? OPD_OK
                       : invalid("there is already an operator '%s'", type->schema.name);
    return list_add(&registry->ops, registry->arena, type);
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
    ours->is_of_first_release = kernel->size <= offsetof(opd_kernel, user);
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

/* Of two operators that had one name, a kernel is for the plugin's if it is that plugin's own, or
 * is older than the built-in one. */
static const struct op_type *op_of_kernel(const struct registry *registry,
                                          const struct kernel *kernel)
{
    const struct op_type *named = registry_find_op(registry, kernel->public.op);
    const struct op_type *renamed = find_op(registry, label("opdock_%s", kernel->public.op).text);
    const bool is_for_renamed = named && renamed && renamed->rules.yields_name &&
                                named->rules.owner != kernel->backend &&
                                !kernel->is_of_first_release;
    return is_for_renamed ? renamed : named;
}

static opd_status yield_name(struct registry *registry, struct op_type *type)
{
    FOR_EACH (const struct op_type, other, &registry->ops)
        if (other != type && strcmp(other->schema.name, type->schema.name) == 0) {
            type->schema.onnx_type = type->schema.name;
            type->schema.name = arena_print(registry->arena, "opdock_%s", type->schema.name);
        }
    return registry->arena->failed ? OPD_OUT_OF_MEMORY : OPD_OK;
}

static opd_status attach_kernel(struct registry *registry, struct kernel *kernel)
{
    const opd_kernel *public = &kernel->public;
    struct op_type *type = (struct op_type *)op_of_kernel(registry, kernel);
    if (type && type->rules.borrows_kernels)
        opd_fail(OPD_INVALID_ARGUMENT, "%s runs on the kernels of %s", public->op,
                 type->schema.special_case_of);
    if (!type || type->rules.borrows_kernels) {
        warn_user(registry->options, "%s: kernel '%s' is ignored: %s", kernel->backend->info.name,
                  public->name, opd_last_error());
        return OPD_OK;
    }
    kernel->info =
        (opd_kernel_info){.size = sizeof(opd_kernel_info),
                          .backend = kernel->backend->info.name,
                          .name = public->name,
                          .dtypes = public->dtypes,
                          .layout = public->layout,
                          .op = public->op,
                          .accuracy = public->accuracy,
                          .keeps_nan = public->keeps_nan,
                          .is_int8 = public->variant == OPD_VARIANT_INT8,
                          .feature_bits = public->features | type->rules.implied_features,
                          .place = public->place ? public->place->name : "host",
                          .features = arena_print(registry->arena, "%s",
                                                  features_label(type, public->features).text)};
    kernel->public.features |= type->rules.implied_features;
    return list_add(&type->kernels, registry->arena, kernel);
}

/* The general operator was added earlier, so it has what it inherits in turn. */
static opd_status inherit_kernels(struct registry *registry, struct op_type *type)
{
    const char *name = type->schema.special_case_of;
    const struct op_type *general = name ? find_op(registry, name) : NULL;
    if (!general)
        return OPD_OK;
    FOR_EACH (const struct kernel, kernel, &general->kernels)
        if (!has_namesake(&type->kernels, kernel, true))
            TRY(list_add(&type->kernels, registry->arena, kernel));
    return OPD_OK;
}

opd_status registry_link_kernels(struct registry *registry)
{
    FOR_EACH (struct op_type, type, &registry->ops)
        if (type->rules.yields_name)
            TRY(yield_name(registry, type));
    FOR_EACH (struct kernel, kernel, &registry->kernels)
        TRY(attach_kernel(registry, kernel));
    FOR_EACH (struct op_type, type, &registry->ops)
        TRY(inherit_kernels(registry, type));
    return OPD_OK;
}
