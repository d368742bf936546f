#include "select.h"

#include "kernel_type.h"

#include <string.h>

void selection_judge(const struct selection *s, struct candidate *candidate, opd_outcome outcome,
                     const char *reason)
{
    candidate->verdict.outcome = outcome;
    candidate->verdict.reason = *reason ? arena_text(s->arena, reason) : "";
    candidate->usable = outcome == OPD_PASSED_OVER || outcome == OPD_RELUCTANT;
}

static opd_status add_candidate(struct selection *s, struct candidate model, opd_outcome outcome,
                                const char *reason)
{
    struct candidate *candidate = arena_copy(s->arena, &model, sizeof model);
    if (!candidate)
        return OPD_OUT_OF_MEMORY;
    const struct backend *backend =
        model.kernel ? model.kernel->backend : model.preference->backend;
    candidate->verdict = (opd_verdict){.size = sizeof(opd_verdict),
                                       .backend = backend->info.name,
                                       .kernel = model.kernel ? model.kernel->public.name : ""};
    selection_judge(s, candidate, outcome, reason);
    return list_add(&s->candidates, s->arena, candidate);
}

static bool is_listed(const struct selection *s, const struct kernel *kernel)
{
    FOR_EACH (const struct candidate, candidate, &s->candidates)
        if (candidate->kernel == kernel)
            return true;
    return false;
}

static struct label why_no_kernel(const struct selection *s, const struct preference *preference)
{
    const opd_backend_info *backend = &preference->backend->info;
    if (!backend->loaded)
        return label("is not loaded: %s", backend->detail);
    if (preference->kernel)
        return label("has no kernel '%s' for %s", preference->kernel, s->type->name);
    return label("has no kernel for %s", s->type->name);
}

static opd_status list_preference(struct selection *s, const struct preference *preference)
{
    bool covers_any = false;
    FOR_EACH (const struct kernel, kernel, &s->type->kernels) {
        if (!preference_covers(preference, kernel))
            continue;
        covers_any = true;
        if (is_listed(s, kernel))
            continue;
        /* Steps never make up for what a reference lacks, since it is there to judge them too. */
        const uint64_t separable = kernel->is_reference ? 0 : s->type->schema.separable_features;
        const uint64_t features = s->features & ~separable;
        const struct candidate model = {.kernel = kernel, .preference = preference};
        opd_kernel_type key = *s->key;
        if (s->may_widen && kernel->public.dtypes & OPD_DTYPE_BIT(OPD_F32))
            key.dtype = OPD_F32;
        if (kernel_type_suits(&key, features, &kernel->public))
            TRY(add_candidate(s, model, OPD_PASSED_OVER, ""));
        else if (!s->is_quiet)
            TRY(add_candidate(s, model, OPD_UNABLE,
                              kernel_type_mismatch(s->type, &key, features, &kernel->public).text));
    }
    if (covers_any || s->is_quiet || (preference->backend->info.loaded && !preference->named))
        return OPD_OK;
    return add_candidate(s, (struct candidate){.preference = preference}, OPD_UNABLE,
                         why_no_kernel(s, preference).text);
}

opd_status selection_start(struct selection *s)
{
    FOR_EACH (const struct preference, preference, &s->order)
        TRY(list_preference(s, preference));
    const char *reason = s->key->library ? "the caller did not name it"
                                         : "fallback = false, and the priority line omits it";
    FOR_EACH (const struct kernel, kernel, &s->type->kernels)
        if (!s->is_quiet && !is_listed(s, kernel))
            TRY(add_candidate(s, (struct candidate){.kernel = kernel}, OPD_EXCLUDED, reason));
    return OPD_OK;
}

opd_status selection_ask(const struct selection *s, struct candidate *candidate)
{
    if (!candidate->usable || candidate->asked)
        return OPD_OK;
    candidate->asked = true;
    struct answer answer = {0};
    const opd_status status = s->query(s->user, candidate->kernel, &answer);
    if (status == OPD_OUT_OF_MEMORY)
        return status;
    candidate->cost = candidate->verdict.cost = answer.cost;
    candidate->answer = answer.user;
    if (status != OPD_OK)
        selection_judge(s, candidate, OPD_UNABLE, error_or("it declined, and gave no reason"));
    else if (candidate->kernel->is_reference)
        selection_judge(s, candidate, OPD_RELUCTANT, "is its schema's reference");
    else if (answer.reluctance)
        selection_judge(s, candidate, OPD_RELUCTANT, answer.reluctance);
    return OPD_OK;
}

static bool ranks_before(const struct candidate *a, const struct candidate *b)
{
    if (a->verdict.outcome != b->verdict.outcome)
        return b->verdict.outcome == OPD_RELUCTANT;
    return a->cost < b->cost;
}

bool candidate_is_bf16(const struct candidate *candidate)
{
    return candidate->kernel && candidate->kernel->public.accuracy == OPD_ACCURACY_BF16;
}

enum among { WILLING, WILLING_IN_BF16, EVEN_RELUCTANT };

static opd_status best_of(const struct selection *s, const struct preference *preference,
                          enum among among, struct candidate **best)
{
    FOR_EACH (struct candidate, candidate, &s->candidates) {
        if (candidate->preference != preference ||
            (among == WILLING_IN_BF16 && !candidate_is_bf16(candidate)))
            continue;
        TRY(selection_ask(s, candidate));
        if (candidate->usable &&
            (among == EVEN_RELUCTANT || candidate->verdict.outcome != OPD_RELUCTANT) &&
            (!*best || ranks_before(candidate, *best)))
            *best = candidate;
    }
    return OPD_OK;
}

/* Whether `best` is an f32 kernel only because its own backend's bf16 kernel is slow here. A later
 * backend's bf16 kernel may then come first: costs do not compare across backends, but one that is
 * not reluctant claims to beat f32. */
static bool forgoes_bf16(const struct selection *s, const struct candidate *best)
{
    if (!best || best == s->tuned || best->preference->named || candidate_is_bf16(best))
        return false;
    FOR_EACH (const struct candidate, other, &s->candidates)
        if (other->preference == best->preference && candidate_is_bf16(other) &&
            other->verdict.outcome == OPD_RELUCTANT)
            return true;
    return false;
}

static opd_status first_in_order(const struct selection *s, enum among among,
                                 const struct preference *skipped, struct candidate **first)
{
    FOR_EACH (const struct preference, preference, &s->order) {
        const bool insists = among == WILLING && preference->named;
        if (!*first && preference != skipped)
            TRY(best_of(s, preference, insists ? EVEN_RELUCTANT : among, first));
    }
    return OPD_OK;
}

/* The search has three rounds: the tuned kernel; then the order, where a reluctant kernel counts
 * only if it was named; and then the order again, with the reluctant ones. */
opd_status selection_next(struct selection *s, struct candidate **next)
{
    if (s->tuned)
        TRY(selection_ask(s, s->tuned));
    *next = s->tuned && s->tuned->usable ? s->tuned : NULL;
    TRY(first_in_order(s, WILLING, NULL, next));
    struct candidate *in_bf16 = NULL;
    if (forgoes_bf16(s, *next))
        TRY(first_in_order(s, WILLING_IN_BF16, (*next)->preference, &in_bf16));
    s->went_on_for_bf16 = in_bf16 != NULL;
    *next = in_bf16 ? in_bf16 : *next;
    return first_in_order(s, EVEN_RELUCTANT, NULL, next);
}

struct candidate *selection_find(const struct selection *s, const char *backend, const char *kernel)
{
    FOR_EACH (struct candidate, candidate, &s->candidates)
        if (strcmp(candidate->verdict.backend, backend) == 0 &&
            strcmp(candidate->verdict.kernel, kernel) == 0)
            return candidate;
    return NULL;
}
