#include "registry.h"

#include "config/priority.h"
#include "util/abi.h"

#include <string.h>

static struct op_type *find_op(const opd_context *context, const char *name)
{
    FOR_EACH (struct op_type, type, &context->ops)
        if (strcmp(type->schema.name, name) == 0)
            return type;
    return NULL;
}

const struct op_type *registry_find(const opd_context *context, const char *name)
{
    const struct op_type *found = find_op(context, name);
    if (found)
        return found;
    struct suggestion suggestion = {.typed = name};
    FOR_EACH (const struct op_type, type, &context->ops)
        suggestion_offer(&suggestion, type->schema.name);
    opd_fail(OPD_INVALID_ARGUMENT, "unknown operator '%s'%s", name,
             suggestion_hint(&suggestion).text);
    return NULL;
}

opd_status registry_add_op(opd_context *context, const opd_schema *schema,
                           const struct op_rules *rules)
{
    struct op_type *type = arena_allocate(&context->arena, sizeof *type);
    if (!type)
        return OPD_OUT_OF_MEMORY;
    copy_sized(&type->schema, sizeof type->schema, schema);
    if (!type->schema.name || !type->schema.inputs || !type->schema.outputs)
        return invalid("a schema lacks its .size, .name, .inputs or .outputs");
    if (find_op(context, type->schema.name))
        return invalid("there is already an operator '%s'", type->schema.name);
    if (rules)
        type->rules = *rules;
    TRY(op_type_import(type, &context->arena));
    return list_add(&context->ops, &context->arena, type);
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
    opd_context *context = backend->context;
    struct kernel *ours = arena_allocate(&context->arena, sizeof *ours);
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
    if (has_namesake(&context->kernels, ours, false))
        return invalid("%s has two kernels named '%s'", copy->op, copy->name);
    if (!copy->dtypes)
        copy->dtypes = OPD_DTYPE_BIT(OPD_F32);
    return list_add(&context->kernels, &context->arena, ours);
}

static opd_status attach_kernel(opd_context *context, struct kernel *kernel)
{
    const opd_kernel *public = &kernel->public;
    struct op_type *type = (struct op_type *)registry_find(context, public->op);
    if (type && type->rules.borrows_kernels)
        opd_fail(OPD_INVALID_ARGUMENT, "%s runs on the kernels of %s", public->op,
                 type->schema.special_case_of);
    if (!type || type->rules.borrows_kernels) {
        opd_context_warn(context, "%s: kernel '%s' is ignored: %s", kernel->backend->info.name,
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
                          .feature_bits = public->features | type->rules.implied_features,
                          .place = public->place ? public->place->name : "host",
                          .features = arena_print(&context->arena, "%s",
                                                  features_label(type, public->features).text)};
    kernel->public.features |= type->rules.implied_features;
    return list_add(&type->kernels, &context->arena, kernel);
}

/* The general operator was added earlier, so it has what it inherits in turn. */
static opd_status inherit_kernels(opd_context *context, struct op_type *type)
{
    const char *name = type->schema.special_case_of;
    const struct op_type *general = name ? find_op(context, name) : NULL;
    if (!general)
        return OPD_OK;
    FOR_EACH (const struct kernel, kernel, &general->kernels)
        if (!has_namesake(&type->kernels, kernel, true))
            TRY(list_add(&type->kernels, &context->arena, kernel));
    return OPD_OK;
}

static opd_status describe(struct arena *arena, struct op_type *type)
{
    struct list ordered = {0}, infos = {0};
    FOR_EACH (const struct preference, preference, &type->order)
        FOR_EACH (const struct kernel, kernel, &type->kernels)
            if (preference_covers(preference, kernel) && !has_namesake(&ordered, kernel, true)) {
                TRY(list_add(&ordered, arena, kernel));
                TRY(list_add(&infos, arena, &kernel->info));
            }
    type->info = (opd_op_info){.size = sizeof(opd_op_info),
                               .name = type->schema.name,
                               .help = type->schema.help ? type->schema.help : "",
                               .inputs = list_items(&type->inputs),
                               .outputs = list_items(&type->outputs),
                               .attrs = list_items(&type->attrs),
                               .kernels = list_items(&infos),
                               .onnx_domain = type->schema.onnx_domain,
                               .onnx_type = type->schema.onnx_type};
    return OPD_OK;
}

opd_status registry_finish(opd_context *context)
{
    FOR_EACH (struct kernel, kernel, &context->kernels)
        TRY(attach_kernel(context, kernel));
    FOR_EACH (struct op_type, type, &context->ops) {
        TRY(inherit_kernels(context, type));
        TRY(priority_assign(context, type));
        TRY(describe(&context->arena, type));
    }
    priority_check_operators(context);
    return OPD_OK;
}
