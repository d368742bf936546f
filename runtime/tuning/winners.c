#include "winners.h"

#include "../../core/machine/cpu.h"
#include "file.h"

#include <inttypes.h>
#include <string.h>

/* A backend's detail has its instruction set, its library's version or its device. Those that only
 * the caller loads are left out, or no later context would match. */
static void describe_context(struct tuning *tuning, const struct registry *registry, int threads)
{
    struct arena *arena = registry->arena;
    char backends[MESSAGE_SIZE] = "";
    FOR_EACH (const struct backend, backend, &registry->backends) {
        const opd_backend_info *info = &backend->info;
        if (info->loaded && backend->is_configured)
            append(backends, sizeof backends, *info->detail ? "%s%s %s (%s)" : "%s%s %s%s",
                   *backends ? ", " : "", info->name, *info->version ? info->version : "?",
                   info->detail);
    }
    tuning->processor = tuning_field(arena, cpu_name().text);
    tuning->threads = arena_print(arena, "%d thread%s", threads, threads == 1 ? "" : "s");
    tuning->backends = tuning_field(arena, backends);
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

static opd_status add_winner(struct tuning *tuning, struct arena *arena,
                             const struct tuning_line *line)
{
    const char *const *fields = line->fields, *colon = strchr(fields[WINNER], ':');
    struct winner *winner = arena_allocate(arena, sizeof *winner);
    if (!winner)
        return OPD_OUT_OF_MEMORY;
    winner->problem = arena_text(arena, fields[PROBLEM]);
    winner->backend = arena_print(arena, "%.*s", (int)(colon - fields[WINNER]), fields[WINNER]);
    winner->kernel = arena_text(arena, colon + 1);
    winner->origin = arena_print(arena, "%s:%d", tuning->path, line->number);
    if (strcmp(fields[PROCESSOR], tuning->processor) != 0)
        winner->stale = "it was timed on another processor";
    else if (!same_backends(fields[BACKENDS], tuning->backends))
        winner->stale = "it was timed with other backends, or other versions of them";
    return list_add(&tuning->winners, arena, winner);
}

static opd_status load(struct tuning *tuning, struct arena *arena, struct arena *temp)
{
    enum { MOST_WARNINGS = 5 };
    const char *path = tuning->path;
    struct list lines = {0};
    int damaged = 0;
    TRY(tuning_file_read(temp, path, &lines));
    FOR_EACH (const struct tuning_line, line, &lines)
        if (line->damaged && ++damaged <= MOST_WARNINGS)
            warn_user(tuning->options, "%s:%d: skipped a damaged entry", path, line->number);
        else if (line->fields[THREADS] && !strcmp(line->fields[THREADS], tuning->threads))
            TRY(add_winner(tuning, arena, line));
    if (damaged > MOST_WARNINGS)
        warn_user(tuning->options, "%s: skipped %d more damaged entries", path,
                  damaged - MOST_WARNINGS);
    return OPD_OK;
}

opd_status tuning_load(struct tuning *tuning, const struct registry *registry, const char *path,
                       int threads)
{
    *tuning = (struct tuning){registry->options, .path = path};
    if (!path)
        return OPD_OK;
    describe_context(tuning, registry, threads);
    struct arena temp = {.heap = tuning->options};
    const opd_status status = load(tuning, registry->arena, &temp);
    arena_release(&temp);
    if (status != OPD_OK && status != OPD_OUT_OF_MEMORY)
        warn_user(tuning->options, "%s; it is skipped", opd_last_error());
    return status == OPD_OUT_OF_MEMORY ? status : OPD_OK;
}

static void report(const struct tuning *tuning, const struct winner *winner, const char *reason)
{
    if (!atomic_exchange(&((struct winner *)winner)->reported, true))
        warn_user(tuning->options, "%s: skipped a stale entry: %s; run opdock tune again",
                  winner->origin, reason);
}

const struct winner *tuning_find(const struct tuning *tuning, const char *signature)
{
    const struct winner *found = NULL;
    FOR_EACH (const struct winner, winner, &tuning->winners)
        if (strcmp(winner->problem, signature) == 0 && (!found || !winner->stale))
            found = winner;
    if (!found || !found->stale)
        return found;
    report(tuning, found, found->stale);
    return NULL;
}

void tuning_reject(const struct tuning *tuning, const struct winner *winner, const char *reason)
{
    report(tuning, winner,
           label("%s:%s cannot run (%s)", winner->backend, winner->kernel, reason).text);
}

static opd_status save(const struct tuning *tuning, const struct list *choices, double milliseconds,
                       struct arena *temp)
{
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
    return tuning_file_update(temp, tuning->path, &entries);
}

opd_status tuning_save(const struct tuning *tuning, const struct list *choices, double milliseconds)
{
    struct arena temp = {.heap = tuning->options};
    const opd_status status = save(tuning, choices, milliseconds, &temp);
    arena_release(&temp);
    return status;
}
