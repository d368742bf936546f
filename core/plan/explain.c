#include "explain.h"

static struct label key_label(const struct problem *problem)
{
    const opd_kernel_type *key = &problem->key;
    opd_desc first = problem->tensors[0].desc;
    first.place = NULL;
    return label("%s, %s, %s, library %s, %s", opd_dtype_name(key->dtype),
                 key->place ? key->place->name : "host", layout_label(&first).text,
                 key->library ? key->library : "any",
                 key->variant == OPD_VARIANT_INT8 ? "int8" : "plain");
}

static struct label order_label(const struct explanation *explanation, const struct config *config)
{
    struct label names = {""};
    FOR_EACH (const struct preference, preference, explanation->order)
        label_list_add(&names, label("%s%s%s", preference->backend->info.name,
                                     preference->kernel ? ":" : "",
                                     preference->kernel ? preference->kernel : "")
                                   .text);
    const struct ini_entry *line = explanation->type->priority_line;
    if (explanation->problem->key.library)
        return label("%s (named by the caller)", names.text);
    if (line)
        return label("%s ([priority] %s, %s)", names.text, line->key, line->origin);
    return label("%s ([plugins] enable, %s)", names.text, config->enable->origin);
}

opd_status explanation_keep(const struct explanation *explanation, opd_plan *plan,
                            const opd_verdict *winner)
{
    struct arena *arena = &plan->arena;
    if (!plan->verdicts.count) {
        plan->info.backend = winner->backend;
        plan->info.kernel = winner->kernel;
        plan->info.key = arena_print(arena, "%s", key_label(explanation->problem).text);
        plan->info.order =
            arena_print(arena, "%s", order_label(explanation, &plan->context->config).text);
    }
    const char *part = arena_print(arena, "%s", winner->part);
    FOR_EACH (const opd_verdict, verdict, explanation->verdicts) {
        opd_verdict *copy = arena_copy(arena, verdict, sizeof *verdict);
        if (!copy)
            return OPD_OUT_OF_MEMORY;
        copy->reason = arena_print(arena, "%s", verdict->reason);
        copy->part = part;
        TRY(list_add(&plan->verdicts, arena, copy));
    }
    return OPD_OK;
}

static void list_verdicts(const struct explanation *explanation, char *message)
{
    FOR_EACH (const opd_verdict, verdict, explanation->verdicts)
        append(message, MESSAGE_SIZE, "\n  %s%s%s: %s", verdict->backend,
               *verdict->kernel ? ":" : "", verdict->kernel, verdict->reason);
    if (!explanation->verdicts->count)
        append(message, MESSAGE_SIZE, "\n  no enabled backend has a kernel for it");
}

void explanation_warn(const struct explanation *explanation, const opd_context *context,
                      const opd_verdict *winner)
{
    char verdicts[MESSAGE_SIZE] = "";
    list_verdicts(explanation, verdicts);
    opd_context_warn(
        context, "%s on %s falls to %s, which will be slow:%s", explanation->type->schema.name,
        shape_label(&explanation->problem->tensors[0].desc).text, winner->backend, verdicts);
}

opd_status explanation_fail(const struct explanation *explanation)
{
    char verdicts[MESSAGE_SIZE] = "";
    list_verdicts(explanation, verdicts);
    return fail(OPD_DECLINED, "%s: no kernel takes this problem (%s):%s",
                explanation->type->schema.name, key_label(explanation->problem).text, verdicts);
}
