/* A context: it owns the registry, and puts the other parts together. Nothing includes it. */
#include "../core/config/backends.h"
#include "../core/config/priority.h"
#include "../core/machine/affinity.h"
#include "../core/machine/openmp.h"
#include "../core/order.h"
#include "../ops/standard.h"
#include "../util/abi.h"
#include "execute/parallel.h"
#include "host.h"
#include "op/cache.h"
#include "plan/plan.h"

#include <dlfcn.h>

struct opd_context {
    struct runtime runtime; /* First, for runtime_of. */
    struct config config;
    struct plan_cache cache;
    opd_context_info info;
};

static opd_status describe_op(struct arena *arena, struct op_type *type)
{
    struct list infos = {0};
    FOR_EACH (const struct preference, preference, &type->order)
        FOR_EACH (const struct kernel, kernel, &type->kernels)
            if (preference_covers(preference, kernel) && !list_has(&infos, &kernel->info))
                TRY(list_add(&infos, arena, &kernel->info));
    type->info = (opd_op_info){.size = sizeof(opd_op_info),
                               .name = type->name,
                               .help = type->schema.help ? type->schema.help : "",
                               .inputs = list_items(&type->inputs),
                               .outputs = list_items(&type->outputs),
                               .attrs = list_items(&type->attrs),
                               .kernels = list_items(&infos),
                               .onnx_domain = type->schema.onnx_domain,
                               .onnx_type = type->schema.onnx_type,
                               .chain = type->schema.chain,
                               .backend = op_owner_name(type),
                               .replaces = type->info.replaces,
                               .examples = type->schema.examples,
                               .reference = type->info.reference,
                               .onnx_first_opset = type->schema.onnx_first_opset,
                               .onnx_last_opset = type->schema.onnx_last_opset,
                               .is_random = type->schema.is_random,
                               .is_lowered = type->schema.lower != NULL};
    return OPD_OK;
}

static opd_status describe(opd_context *context)
{
    const struct registry *registry = &context->runtime.registry;
    struct list backends = {0}, ops = {0};
    FOR_EACH (struct backend, backend, &registry->backends)
        TRY(list_add(&backends, registry->arena, &backend->info));
    FOR_EACH (struct op_type, type, &registry->ops) {
        TRY(describe_op(registry->arena, type));
        TRY(list_add(&ops, registry->arena, &type->info));
    }
    context->info = (opd_context_info){.size = sizeof(opd_context_info),
                                       .version = OPD_VERSION,
                                       .config_path = context->config.path,
                                       .tuning_path = context->config.tuning_path,
                                       .threads = context->config.threads,
                                       .backends = list_items(&backends),
                                       .ops = list_items(&ops),
                                       .precision = context->config.precision};
    return OPD_OK;
}

/* An ONNX file can name them in the domain "opdock". */
static opd_status add_standard_ops(struct registry *registry)
{
    for (const opd_schema *const *family = standard_ops; *family; family++)
        for (const opd_schema *next = *family; next->name; next++) {
            opd_schema schema = *next;
            schema.onnx_domain = "opdock";
            TRY(registry_add_op(registry, &schema, NULL));
        }
    return OPD_OK;
}

/* A backend's libraries may count the calling thread's processors, start threads that inherit them,
 * or, as libgomp does under OMP_PROC_BIND, pin it to one. */
static opd_status start_backends(struct registry *registry, const struct config *config)
{
    const struct processors own = thread_unpin();
    const opd_status status = backends_start(registry, config);
    openmp_introduce_thread();
    thread_repin(&own);
    return status;
}

static opd_status start(opd_context *context)
{
    struct runtime *runtime = &context->runtime;
    struct registry *registry = &runtime->registry;
    struct config *config = &context->config;
    TRY(config_read(config, &runtime->options, &runtime->arena));
    runtime->flush_denormals = config->flush_denormals;
    runtime->precision = config->precision;
    context->cache.limit = config->cache_bytes;

    TRY(add_standard_ops(registry));
    openmp_notice(RTLD_DEFAULT);
    TRY(start_backends(registry, config));
    TRY(registry_link_kernels(registry));
    TRY(priority_assign(registry, config));
    TRY(tuning_load(&runtime->tuning, registry, config->tuning_path, config->threads));
    return describe(context);
}

opd_status opd_context_create(const opd_options *options, opd_context **context)
{
    if (!context)
        return invalid("opd_context_create: context is NULL");
    *context = NULL;
    opd_options ours = {.size = sizeof ours};
    if (options && options->size < offsetof(opd_options, run_workers) + sizeof(void *))
        return invalid("the options' size is %zu; set it to sizeof(opd_options)", options->size);
    if (options)
        copy_sized(&ours, sizeof ours, options);
    if (!ours.allocate != !ours.release)
        return invalid("the options need both allocate and release, or neither");

    struct arena arena = {.heap = &ours};
    opd_context *made = arena_allocate(&arena, sizeof *made);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    struct runtime *runtime = &made->runtime;
    *runtime = (struct runtime){ours, arena, .references = 1, .cache = &made->cache};
    runtime->arena.heap = runtime->scratch.heap = &runtime->options;
    runtime->registry = (struct registry){&runtime->options, &runtime->arena, .host = &host_table};

    const opd_status status = start(made);
    const bool starved = runtime->arena.failed;
    if (status == OPD_OK && !starved) {
        *context = made;
        return OPD_OK;
    }
    runtime_release(runtime);
    return starved ? fail(OPD_OUT_OF_MEMORY, "out of memory while creating a context") : status;
}

void opd_context_destroy(opd_context *context)
{
    if (!context)
        return;
    cache_close(&context->cache); /* Its plans hold references to the runtime. */
    runtime_release(&context->runtime);
}

void opd_context_trim(opd_context *context)
{
    if (context)
        scratch_trim(&context->runtime.scratch, 0);
}

const opd_context_info *opd_context_describe(const opd_context *context)
{
    return context ? &context->info : NULL;
}

void opd_context_parallel(const opd_context *context, int count, void (*work)(void *arg, int index),
                          void *arg)
{
    if (context && work)
        parallel_calls(&context->runtime.options, context->info.threads, count, work, arg);
}

void opd_context_warn(const opd_context *context, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (context)
        warn_user_v(&context->runtime.options, format, args);
    va_end(args);
}

opd_status opd_context_save_winner(const opd_context *context, const opd_plan *plan,
                                   double milliseconds)
{
    if (!context || (plan && plan->runtime != &context->runtime))
        return invalid("opd_context_save_winner: context is NULL, or not the plan's");
    if (!(milliseconds >= 0 && milliseconds < 1e12))
        return invalid("opd_context_save_winner: %g milliseconds is no time", milliseconds);
    if (!context->config.tuning_path)
        return invalid("there is nowhere to save winners: add `tuning_file = opdock.tuning` under "
                       "[runtime] in %s",
                       context->config.path ? context->config.path : "~/.config/opdock/opdock.ini");
    return tuning_save(&context->runtime.tuning, plan ? &plan->choices : &(struct list){0},
                       milliseconds);
}
