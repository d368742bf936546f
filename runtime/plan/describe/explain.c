#include "explain.h"

#include "../../../core/kernel_type.h"
#include "../plan.h"

#include <string.h>

static struct label winning_reason(const struct explanation *e, const struct candidate *winner)
{
    const struct winner *saved = e->saved;
    if (winner == e->selection->tuned && e->favorite)
        return winner == e->favorite ? (struct label){"the weights are packed for it"}
                                     : label("so much faster than %s as to repay packing again",
                                             e->favorite->verdict.kernel);
    if (winner == e->selection->tuned)
        return label("tuned: the saved winner at %s", saved->origin);
    struct label reason = {"the first in the order to accept"};
    if (e->selection->went_on_for_bf16)
        label_add(&reason, " in bf16");
    if (winner->verdict.outcome == OPD_RELUCTANT)
        reason = label("reluctant (%s), but %s", winner->verdict.reason,
                       winner->preference->named ? "asked for by name" : "nothing else accepts");
    if (saved && order_is_named(&e->selection->order) &&
        winner != selection_find(e->selection, saved->backend, saved->kernel))
        append(reason.text, sizeof reason, "; that order overrides the saved winner, %s:%s",
               saved->backend, saved->kernel);
    return reason;
}

void explain_choice(const struct explanation *e, struct candidate *winner)
{
    const opd_verdict *won = &winner->verdict;
    const struct label later = winner != e->selection->tuned
                                   ? label("not asked: %s comes first in the order", won->backend)
                               : e->favorite
                                   ? (struct label){"would have to pack the weights again"}
                                   : (struct label){"not asked: the tuning file has a winner"};
    const struct label costlier =
        label("accepts, but %s is no costlier, counting conversions", won->kernel);
    FOR_EACH (struct candidate, other, &e->selection->candidates) {
        const bool was_asked =
            winner != e->selection->tuned && other->preference == winner->preference;
        const bool gave_way = e->selection->went_on_for_bf16 && !candidate_is_bf16(other);
        if (other != winner && other->verdict.outcome == OPD_PASSED_OVER)
            selection_judge(e->selection, other, OPD_PASSED_OVER,
                            gave_way    ? "is in f32, and a kernel is willing in bf16"
                            : was_asked ? costlier.text
                                        : later.text);
    }
    selection_judge(e->selection, winner, OPD_CHOSEN, winning_reason(e, winner).text);
}

static struct label key_label(const struct problem *problem)
{
    return kernel_type_label(&problem->key, &problem->tensors[0].desc);
}

static struct label order_label(const struct explanation *e)
{
    struct label names = {""};
    FOR_EACH (const struct preference, preference, &e->selection->order) {
        label_list_add(&names, preference->backend->info.name);
        if (preference->kernel)
            append(names.text, sizeof names, ":%s", preference->kernel);
    }
    return label("%s (%s)", names.text,
                 e->problem->key.library ? "named by the caller" : e->type->order_origin);
}

opd_status explain_in_plan(const struct explanation *e, opd_plan *plan)
{
    struct arena *arena = &plan->arena;
    if (!plan->verdicts.count) {
        plan->info.key = arena_text(arena, key_label(e->problem).text);
        plan->info.order = arena_text(arena, order_label(e).text);
    }
    const char *part = arena_text(arena, e->purpose), *reason = "";
    FOR_EACH (const struct candidate, candidate, &e->selection->candidates) {
        opd_verdict *copy = arena_copy(arena, &candidate->verdict, sizeof *copy);
        if (!copy)
            return OPD_OUT_OF_MEMORY;
        copy->reason = reason =
            strcmp(reason, copy->reason) ? arena_text(arena, copy->reason) : reason;
        copy->part = part;
        TRY(list_add(&plan->verdicts, arena, copy));
    }
    return OPD_OK;
}

static void list_verdicts(const struct selection *selection, char *message)
{
    FOR_EACH (const struct candidate, candidate, &selection->candidates) {
        const opd_verdict *verdict = &candidate->verdict;
        append(message, MESSAGE_SIZE, "\n  %s%s%s: %s", verdict->backend,
               *verdict->kernel ? ":" : "", verdict->kernel, verdict->reason);
    }
    if (!selection->candidates.count)
        append(message, MESSAGE_SIZE, "\n  no enabled backend has a kernel for it");
}

void explain_slowness(const struct explanation *e, const opd_options *options,
                      const opd_verdict *winner)
{
    char verdicts[MESSAGE_SIZE] = "";
    list_verdicts(e->selection, verdicts);
    warn_user(options, "%s on %s falls to %s, which will be slow:%s", e->type->name,
              opd_shape_text(&e->problem->tensors[0].desc).text, winner->backend, verdicts);
}

opd_status explain_failure(const struct explanation *e)
{
    char verdicts[MESSAGE_SIZE] = "";
    list_verdicts(e->selection, verdicts);
    return fail(OPD_DECLINED, "%s: no kernel takes this problem (%s):%s", e->type->name,
                key_label(e->problem).text, verdicts);
}
