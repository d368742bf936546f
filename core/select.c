#include "select.h"

#include "config/place.h"
#include "config/priority.h"
#include "plan/explain.h"
#include "plan/signature.h"
#include "plan/steps.h"

#include <string.h>

/* A conversion or a separate step reads and writes each element, at about 10 bytes a nanosecond. */
static const double NS_PER_ELEMENT = 0.8;
/* From here on a reluctant kernel's slowness is worth a warning. */
static const double LARGE_FLOPS = 1e7, LARGE_ELEMENTS = 1e6;

struct candidate {
    opd_verdict
        verdict; /* First: the explanation reads the list of candidates as one of verdicts. */
    const struct preference *preference; /* NULL if it is excluded. */
    struct offer offer;
    bool usable; /* Nothing has ruled it out so far. */
    bool asked;
    double cost;
};

struct walk {
    struct builder *builder;
    struct problem *problem;
    const struct op_type *type;      /* The operator that the problem is selected as. */
    const struct op_type *ranked_as; /* The operator whose order holds. */
    const char *purpose;
    const char *signature;      /* NULL if the problem is not one to tune. */
    const struct winner *saved; /* Or NULL. */
    struct list order;          /* struct preference */
    struct list candidates;     /* struct candidate, in that order. */
};

static void judge(struct walk *walk, struct candidate *candidate, opd_outcome outcome,
                  const char *reason)
{
    candidate->verdict.outcome = outcome;
    candidate->verdict.reason = arena_print(walk->builder->temp, "%s", reason);
    candidate->usable = outcome == OPD_PASSED_OVER || outcome == OPD_RELUCTANT;
}

static struct candidate *enlist(struct walk *walk, const struct backend *backend,
                                const struct kernel *kernel, opd_outcome outcome,
                                const char *reason)
{
    struct arena *temp = walk->builder->temp;
    struct candidate *candidate = arena_allocate(temp, sizeof *candidate);
    if (!candidate || list_add(&walk->candidates, temp, candidate) != OPD_OK)
        return NULL;
    candidate->verdict = (opd_verdict){.size = sizeof(opd_verdict),
                                       .backend = backend->info.name,
                                       .kernel = kernel ? kernel->public.name : "",
                                       .part = walk->purpose};
    candidate->offer = (struct offer){kernel, *walk->problem, walk->purpose};
    judge(walk, candidate, outcome, reason);
    return candidate;
}

static bool is_listed(const struct walk *walk, const struct kernel *kernel)
{
    FOR_EACH (const struct candidate, candidate, &walk->candidates)
        if (candidate->offer.kernel == kernel)
            return true;
    return false;
}

/* Why the kernel's key and features cannot serve, without asking it; "" if they can. */
static struct label key_mismatch(const struct walk *walk, const opd_kernel *kernel)
{
    const opd_kernel_type *key = &walk->problem->key;
    const uint64_t lacked =
        walk->problem->features & ~kernel->features & ~walk->type->rules.separable_features;
    if (!(kernel->dtypes & OPD_DTYPE_BIT(key->dtype)))
        return label("does not take %s", opd_dtype_name(key->dtype));
    if (kernel->variant != key->variant)
        return label("is %s int8 kernel", kernel->variant == OPD_VARIANT_INT8 ? "an" : "not an");
    if (lacked)
        return label("does not understand %s", features_label(walk->type, lacked).text);
    return (struct label){""};
}

static opd_status list_preference(struct walk *walk, const struct preference *preference)
{
    const opd_backend_info *backend = &preference->backend->info;
    bool covers_any = false;
    FOR_EACH (const struct kernel, kernel, &walk->type->kernels) {
        covers_any |= preference_covers(preference, kernel);
        if (!preference_covers(preference, kernel) || is_listed(walk, kernel))
            continue;
        const struct label mismatch = key_mismatch(walk, &kernel->public);
        struct candidate *candidate =
            enlist(walk, kernel->backend, kernel, *mismatch.text ? OPD_UNABLE : OPD_PASSED_OVER,
                   mismatch.text);
        if (!candidate)
            return OPD_OUT_OF_MEMORY;
        candidate->preference = preference;
    }
    if (covers_any || (backend->loaded && !preference->named))
        return OPD_OK;
    struct label reason = label("is not loaded: %s", backend->detail);
    if (backend->loaded && preference->kernel)
        reason = label("has no kernel '%s' for %s", preference->kernel, walk->type->schema.name);
    else if (backend->loaded)
        reason = label("has no kernel for %s", walk->type->schema.name);
    return enlist(walk, preference->backend, NULL, OPD_UNABLE, reason.text) ? OPD_OK
                                                                            : OPD_OUT_OF_MEMORY;
}

static opd_status list_candidates(struct walk *walk)
{
    const char *named = walk->problem->key.library;
    if (named)
        TRY(priority_parse(walk->builder->plan->context, walk->builder->temp, named, &walk->order));
    else
        walk->order = walk->ranked_as->order;
    FOR_EACH (const struct preference, preference, &walk->order)
        TRY(list_preference(walk, preference));
    const char *reason =
        named ? "the caller did not name it" : "fallback = false, and the priority line omits it";
    FOR_EACH (const struct kernel, kernel, &walk->type->kernels)
        if (!is_listed(walk, kernel) &&
            !enlist(walk, kernel->backend, kernel, OPD_EXCLUDED, reason))
            return OPD_OUT_OF_MEMORY;
    return OPD_OK;
}

static double output_elements(const struct problem *problem)
{
    double elements = 0;
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i]))
            elements += (double)opd_element_count(&problem->tensors[i].desc);
    return elements;
}

/* The kernel's own estimate, and ours for what the plan would have to add at every execution. */
static double estimate(const struct instance *instance, const struct problem *part,
                       uint64_t missing)
{
    double elements = __builtin_popcountll(missing) * output_elements(part);
    for (int i = 0; i < tensor_count(part); i++)
        if (instance_converts(instance, part, i) && !part->tensors[i].weights)
            elements += (double)opd_element_count(&part->tensors[i].desc);
    return instance->setup.cost + elements * NS_PER_ELEMENT;
}

static opd_status ask(struct walk *walk, struct candidate *candidate)
{
    struct arena *temp = walk->builder->temp;
    struct problem *part = &candidate->offer.part;
    candidate->asked = true;
    const uint64_t missing = part->features & ~candidate->offer.kernel->public.features;
    part->tensors =
        arena_copy(temp, part->tensors, (size_t)tensor_count(part) * sizeof *part->tensors);
    if (!part->tensors)
        return OPD_OUT_OF_MEMORY;
    if (missing)
        TRY(walk->type->rules.narrow(&walk->builder->plan->arena, part, missing));

    struct instance *instance = NULL;
    const opd_status status = instance_query(temp, candidate->offer.kernel, part, &instance);
    if (status == OPD_OUT_OF_MEMORY)
        return status;
    if (status != OPD_OK) {
        judge(walk, candidate, OPD_UNABLE, error_or("it declined, and gave no reason"));
        return OPD_OK;
    }
    candidate->cost = estimate(instance, part, missing);
    if (instance->setup.reluctance)
        judge(walk, candidate, OPD_RELUCTANT, instance->setup.reluctance);
    return OPD_OK;
}

static bool ranks_before(const struct candidate *a, const struct candidate *b)
{
    if (a->verdict.outcome != b->verdict.outcome)
        return b->verdict.outcome == OPD_RELUCTANT;
    return a->cost < b->cost;
}

static struct candidate *best_of(const struct walk *walk, const struct preference *preference,
                                 bool even_reluctant)
{
    struct candidate *best = NULL;
    FOR_EACH (struct candidate, candidate, &walk->candidates)
        if (candidate->preference == preference && candidate->usable &&
            (even_reluctant || candidate->verdict.outcome != OPD_RELUCTANT) &&
            (!best || ranks_before(candidate, best)))
            best = candidate;
    return best;
}

static opd_status add_offer(struct walk *walk, struct offer *offer)
{
    struct problem *whole = walk->problem;
    if (offer->part.features != whole->features)
        return walk->type->rules.surround(walk->builder, whole, offer);
    TRY(steps_add_kernel(walk->builder, offer));
    for (int i = whole->input_count; i < tensor_count(whole); i++)
        whole->tensors[i] = offer->part.tensors[i];
    return OPD_OK;
}

/* An execution needs them all at once. A failure now still lets the next kernel run. */
static opd_status try_device_temps(const opd_plan *plan, int first)
{
    if (first == plan->device_temps.count)
        return OPD_OK;
    const opd_desc *desc = plan->device_temps.items[first];
    void *memory = NULL;
    TRY(place_allocate(plan->context, desc, &memory));
    const opd_status status = try_device_temps(plan, first + 1);
    place_release(plan->context, desc->place, memory);
    return status;
}

/* Adds the candidate's steps and makes it `*winner`, or rules it out. */
static opd_status try_candidate(struct walk *walk, struct candidate *candidate,
                                struct candidate **winner)
{
    const struct mark mark = plan_mark(walk->builder->plan);
    opd_status status = add_offer(walk, &candidate->offer);
    if (status == OPD_OK && walk->builder->plan->device_temps.count > mark.device_temps)
        status = try_device_temps(walk->builder->plan, 0);
    if (status == OPD_OK) {
        *winner = candidate;
        return OPD_OK;
    }
    judge(walk, candidate, OPD_UNABLE,
          label("accepted, but did not prepare: %s", error_or("it gave no reason")).text);
    plan_rewind(walk->builder->plan, mark);
    return status == OPD_OUT_OF_MEMORY || status == OPD_IO_ERROR ? status : OPD_OK;
}

/* Prepares one backend's kernels, best first, until one succeeds. `*winner` may stay NULL. */
static opd_status try_preference(struct walk *walk, const struct preference *preference,
                                 bool even_reluctant, struct candidate **winner)
{
    struct candidate *best = NULL;
    while (!*winner && (best = best_of(walk, preference, even_reluctant)))
        TRY(try_candidate(walk, best, winner));
    return OPD_OK;
}

static bool is_saved(const struct walk *walk, const struct candidate *candidate)
{
    return walk->saved && strcmp(walk->saved->backend, candidate->verdict.backend) == 0 &&
           strcmp(walk->saved->kernel, candidate->verdict.kernel) == 0;
}

/* The caller's list and the operator's own priority line come before a saved winner. */
static bool heeds_tuning(const struct walk *walk)
{
    return !walk->order.count || !((const struct preference *)walk->order.items[0])->named;
}

static opd_status try_saved(struct walk *walk, struct candidate **winner)
{
    FOR_EACH (struct candidate, candidate, &walk->candidates) {
        if (!is_saved(walk, candidate))
            continue;
        if (candidate->usable)
            TRY(ask(walk, candidate));
        if (candidate->usable)
            TRY(try_candidate(walk, candidate, winner));
        if (!*winner)
            tuning_reject(walk->builder->plan->context, walk->saved, candidate->verdict.reason);
        return OPD_OK;
    }
    tuning_reject(walk->builder->plan->context, walk->saved, "there is no such kernel");
    return OPD_OK;
}

static opd_status find_winner(struct walk *walk, struct candidate **winner)
{
    if (walk->saved && heeds_tuning(walk))
        TRY(try_saved(walk, winner));
    FOR_EACH (const struct preference, preference, &walk->order) {
        FOR_EACH (struct candidate, candidate, &walk->candidates)
            if (!*winner && candidate->preference == preference && candidate->usable &&
                !candidate->asked)
                TRY(ask(walk, candidate));
        TRY(try_preference(walk, preference, preference->named, winner));
    }
    FOR_EACH (const struct preference, preference, &walk->order)
        TRY(try_preference(walk, preference, true, winner));
    return OPD_OK;
}

static bool won_by_tuning(const struct walk *walk, const struct candidate *winner)
{
    return is_saved(walk, winner) && heeds_tuning(walk);
}

static struct label winning_reason(const struct walk *walk, const struct candidate *winner)
{
    const struct winner *saved = walk->saved;
    if (won_by_tuning(walk, winner))
        return label("tuned: the saved winner at %s:%d",
                     walk->builder->plan->context->config.tuning_path, saved->line);
    struct label reason = {"the first in the order to accept"};
    if (winner->verdict.outcome == OPD_RELUCTANT)
        reason = label("reluctant (%s), but %s", winner->verdict.reason,
                       winner->preference->named ? "asked for by name" : "nothing else accepts");
    if (saved && !heeds_tuning(walk) && !is_saved(walk, winner))
        append(reason.text, sizeof reason, "; that order overrides the saved winner, %s:%s",
               saved->backend, saved->kernel);
    return reason;
}

static void close_verdicts(struct walk *walk, struct candidate *winner)
{
    const opd_verdict *won = &winner->verdict;
    FOR_EACH (struct candidate, other, &walk->candidates) {
        if (other == winner || other->verdict.outcome != OPD_PASSED_OVER)
            continue;
        struct label reason = label("not asked: %s comes first in the order", won->backend);
        if (won_by_tuning(walk, winner))
            reason = label("not asked: the tuning file has a winner");
        else if (other->preference == winner->preference)
            reason = label("accepts, but %s is no costlier, counting conversions", won->kernel);
        judge(walk, other, OPD_PASSED_OVER, reason.text);
    }
    judge(walk, winner, OPD_CHOSEN, winning_reason(walk, winner).text);
}

opd_status select_kernel(struct builder *builder, struct problem *problem, const char *purpose)
{
    opd_plan *plan = builder->plan;
    struct walk walk = {.builder = builder,
                        .problem = problem,
                        .type = registry_find(plan->context, problem->key.op),
                        .purpose = purpose};
    if (!walk.type)
        return OPD_INVALID_ARGUMENT;
    walk.ranked_as = problem->part_of ? problem->part_of : walk.type;
    const bool is_explained = !*purpose || problem->part_of;
    if (is_explained && plan->context->config.tuning_path) {
        walk.signature = signature_of(problem, &plan->arena);
        walk.saved = tuning_find(plan->context, walk.signature);
    }
    struct candidate *winner = NULL;
    TRY(list_candidates(&walk));
    TRY(find_winner(&walk, &winner));
    const struct explanation explanation = {problem, walk.ranked_as, &walk.order, &walk.candidates};
    if (!winner)
        return explanation_fail(&explanation);

    const bool last_resort = winner->verdict.outcome == OPD_RELUCTANT &&
                             !winner->preference->named && !won_by_tuning(&walk, winner);
    close_verdicts(&walk, winner);
    if (last_resort &&
        (problem->flops >= LARGE_FLOPS || output_elements(problem) >= LARGE_ELEMENTS))
        explanation_warn(&explanation, plan->context, &winner->verdict);
    if (walk.signature)
        TRY(tuning_note_choice(plan, walk.signature, winner->offer.kernel));
    return is_explained ? explanation_keep(&explanation, plan, &winner->verdict) : OPD_OK;
}

opd_status select_steps(struct builder *builder, struct problem *problem, const char *purpose)
{
    const struct op_rules *rules = &problem->type->rules;
    const struct mark mark = plan_mark(builder->plan);
    const opd_status status =
        (rules->lower ? rules->lower : select_kernel)(builder, problem, purpose);
    if (status != OPD_OK)
        plan_rewind(builder->plan, mark);
    return status;
}
