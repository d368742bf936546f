#include "context.h"

#include "ops/builtin.h"
#include "plan/state.h"
#include "util/abi.h"

#include <stdio.h>

void opd_context_warn(const opd_context *context, const char *format, ...)
{
    if (!context || !context->options.warn)
        return;
    char message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    context->options.warn(context->options.user, message);
}

static opd_status describe(opd_context *context)
{
    struct list backends = {0}, ops = {0};
    FOR_EACH (struct backend, backend, &context->backends)
        TRY(list_add(&backends, &context->arena, &backend->info));
    FOR_EACH (struct op_type, type, &context->ops)
        TRY(list_add(&ops, &context->arena, &type->info));
    context->info = (opd_context_info){.size = sizeof(opd_context_info),
                                       .version = OPD_VERSION,
                                       .config_path = context->config.path,
                                       .tuning_path = context->config.tuning_path,
                                       .threads = context->config.threads,
                                       .backends = list_items(&backends),
                                       .ops = list_items(&ops)};
    return OPD_OK;
}

static opd_status start(opd_context *context)
{
    TRY(config_read(context));
    TRY(add_builtin_ops(context));
    TRY(backends_start(context));
    TRY(registry_finish(context));
    TRY(tuning_load(context));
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
    made->options = ours;
    made->arena = arena;
    made->arena.heap = &made->options;
    made->references = 1;

    const opd_status status = start(made);
    if (status == OPD_OK && !made->arena.failed) {
        *context = made;
        return OPD_OK;
    }
    const bool starved = made->arena.failed;
    context_release(made);
    return starved ? fail(OPD_OUT_OF_MEMORY, "out of memory while creating a context") : status;
}

void opd_context_destroy(opd_context *context)
{
    if (!context)
        return;
    cache_close(&context->cache); /* Its plans hold references to the context. */
    context_release(context);
}

opd_context *context_retain(opd_context *context)
{
    atomic_fetch_add_explicit(&context->references, 1, memory_order_relaxed);
    return context;
}

void context_release(opd_context *context)
{
    if (--context->references > 0)
        return;
    scratch_trim(context, 0);
    backends_stop(context);
    arena_release(&context->arena);
}

const opd_context_info *opd_context_describe(const opd_context *context)
{
    return context ? &context->info : NULL;
}
