#include "winners.h"

#include "../plan/plan.h"
#include "../util/cpu.h"
#include "file.h"

#include <inttypes.h>
#include <string.h>

struct choice {
    const char *signature;
    const struct kernel *kernel;
};

/* A backend's detail has its instruction set, its library's version or its device. Those that only
 * the caller loads are left out, or no later context would match. */
static void describe_context(opd_context *context)
{
    struct arena *arena = &context->arena;
    const int threads = context->config.threads;
    char backends[MESSAGE_SIZE] = "";
    FOR_EACH (const struct backend, backend, &context->backends) {
        const opd_backend_info *info = &backend->info;
        if (info->loaded && backend->origin == context->config.enable->origin)
            append(backends, sizeof backends, *info->detail ? "%s%s %s (%s)" : "%s%s %s%s",
                   *backends ? ", " : "", info->name, *info->version ? info->version : "?",
                   info->detail);
    }
    context->tuning.processor = tuning_field(arena, cpu_name().text);
    context->tuning.threads = arena_print(arena, "%d thread%s", threads, threads == 1 ? "" : "s");
    context->tuning.backends = tuning_field(arena, backends);
}

/* An entry may have more words in a backend's detail than the backend gives: earlier releases of a
 * backend that now opens its library late wrote that library's version there. */
static bool same_backends(const char *saved, const char *ours)
{
    for (; *saved == *ours; saved++, ours++) {
        if (!*ours)
            return true;
        if (ours[1] == ')' && saved[1] == ' ')
            saved += strcspn(saved + 1, ")");
    }
    return false;
}

static opd_status add_winner(opd_context *context, const struct tuning_line *line)
{
    struct tuning *tuning = &context->tuning;
    struct arena *arena = &context->arena;
    const char *const *fields = line->fields, *colon = strchr(fields[WINNER], ':');
    struct winner *winner = arena_allocate(arena, sizeof *winner);
    if (!winner)
        return OPD_OUT_OF_MEMORY;
    winner->problem = arena_print(arena, "%s", fields[PROBLEM]);
    winner->backend = arena_print(arena, "%.*s", (int)(colon - fields[WINNER]), fields[WINNER]);
    winner->kernel = arena_print(arena, "%s", colon + 1);
    winner->line = line->number;
    if (strcmp(fields[PROCESSOR], tuning->processor) != 0)
        winner->stale = "it was timed on another processor";
    else if (!same_backends(fields[BACKENDS], tuning->backends))
        winner->stale = "it was timed with other backends, or other versions of them";
    return list_add(&tuning->winners, arena, winner);
}

static opd_status load(opd_context *context, struct arena *temp)
{
    enum { MOST_WARNINGS = 5 };
    const char *path = context->config.tuning_path;
    struct list lines = {0};
    int damaged = 0;
    TRY(tuning_file_read(temp, path, &lines));
    FOR_EACH (const struct tuning_line, line, &lines)
        if (line->damaged && ++damaged <= MOST_WARNINGS)
            opd_context_warn(context, "%s:%d: skipped a damaged entry", path, line->number);
        else if (line->fields[THREADS] && !strcmp(line->fields[THREADS], context->tuning.threads))
            TRY(add_winner(context, line));
    if (damaged > MOST_WARNINGS)
        opd_context_warn(context, "%s: skipped %d more damaged entries", path,
                         damaged - MOST_WARNINGS);
    return OPD_OK;
}

opd_status tuning_load(opd_context *context)
{
    if (!context->config.tuning_path)
        return OPD_OK;
    describe_context(context);
    struct arena temp = {.heap = &context->options};
    const opd_status status = load(context, &temp);
    arena_release(&temp);
    if (status != OPD_OK && status != OPD_OUT_OF_MEMORY)
        opd_context_warn(context, "%s; it is skipped", opd_last_error());
    return status == OPD_OUT_OF_MEMORY ? status : OPD_OK;
}

static void report(const opd_context *context, const struct winner *winner, const char *reason)
{
    if (!atomic_exchange(&((struct winner *)winner)->reported, true))
        opd_context_warn(context, "%s:%d: skipped a stale entry: %s; run opdock tune again",
                         context->config.tuning_path, winner->line, reason);
}

const struct winner *tuning_find(const opd_context *context, const char *signature)
{
    const struct winner *found = NULL;
    FOR_EACH (const struct winner, winner, &context->tuning.winners)
        if (strcmp(winner->problem, signature) == 0 && (!found || !winner->stale))
            found = winner;
    if (!found || !found->stale)
        return found;
    report(context, found, found->stale);
    return NULL;
}

void tuning_reject(const opd_context *context, const struct winner *winner, const char *reason)
{
    report(context, winner,
           label("%s:%s cannot run (%s)", winner->backend, winner->kernel, reason).text);
}

opd_status tuning_note_choice(opd_plan *plan, const char *signature, const struct kernel *kernel)
{
    const struct choice choice = {signature, kernel};
    if (!plan->choices.count)
        plan->info.problem = signature;
    const struct choice *kept = arena_copy(&plan->arena, &choice, sizeof choice);
    return kept ? list_add(&plan->choices, &plan->arena, kept) : OPD_OUT_OF_MEMORY;
}

static opd_status save(const opd_context *context, const struct list *choices, double milliseconds,
                       struct arena *temp)
{
    const struct tuning *tuning = &context->tuning;
    /* Whole numbers, since %f follows the application's locale. */
    const int64_t tenths_of_us = (int64_t)(milliseconds * 1e4 + 0.5);
    const struct label time =
        label("%" PRId64 ".%04d ms", tenths_of_us / 10000, (int)(tenths_of_us % 10000));
    struct list entries = {0};
    FOR_EACH (const struct choice, choice, choices) {
        const opd_kernel_info *kernel = &choice->kernel->info;
        const struct tuning_line entry = {
            .fields = {choice->signature, tuning->processor, tuning->threads, tuning->backends,
                       tuning_field(temp, label("%s:%s", kernel->backend, kernel->name).text),
                       time.text}};
        const struct tuning_line *kept = arena_copy(temp, &entry, sizeof entry);
        TRY(temp->failed ? OPD_OUT_OF_MEMORY : list_add(&entries, temp, kept));
    }
    return tuning_file_update(temp, context->config.tuning_path, &entries);
}

opd_status opd_context_save_winner(const opd_context *context, const opd_plan *plan,
                                   double milliseconds)
{
    if (!context || (plan && plan->context != context))
        return invalid("opd_context_save_winner: context is NULL, or not the plan's");
    if (!(milliseconds >= 0 && milliseconds < 1e12))
        return invalid("opd_context_save_winner: %g milliseconds is no time", milliseconds);
    if (!context->config.tuning_path)
        return invalid("there is nowhere to save winners: add `tuning_file = opdock.tuning` under "
                       "[runtime] in %s",
                       context->config.path ? context->config.path : "~/.config/opdock/opdock.ini");
    struct arena temp = {.heap = &context->options};
    const opd_status status =
        save(context, plan ? &plan->choices : &(struct list){0}, milliseconds, &temp);
    arena_release(&temp);
    return status;
}
