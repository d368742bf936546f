#include "planner.h"

#include "../../core/machine/openmp.h"
#include "../execute/memory.h"
#include "../op/infer.h"
#include "../tuning/signature.h"
#include "describe/explain.h"
#include "lowering.h"
#include "steps.h"

#include <string.h>

/* A conversion or a separate step reads and writes each f32, at a core's 10 bytes a nanosecond. */
static const double NS_PER_ELEMENT = 0.8;
/* To displace an op's favorite, a kernel has to be clearly faster. Its lead must pass the cost
 * models' usual error, repay within 20 runs the 30 ns that a Winograd filter takes for each weight,
 * and be worth the asking. */
static const double RIVAL_FACTOR = 1.15, RIVAL_NS_PER_WEIGHT = 1.5, RIVAL_NS = 50e3;
/* On a problem this large `reference` takes over 10 ms, which is worth a warning. */
static const double LARGE_FLOPS = 1e7, LARGE_ELEMENTS = 1e6;

/* The search for one problem's kernel. */
struct search {
    struct builder *builder;
    struct problem *problem;
    const char *purpose;
    struct selection selection;
};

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

static opd_status query_as(const struct search *s, const struct problem *whole,
                           const struct kernel *kernel, struct answer *answer)
{
    const uint64_t missing = whole->features & ~kernel->public.features;
    struct problem part = *whole;
    struct instance *instance = NULL;
    if (missing)
        TRY(lowering_unfuse(s->builder, (struct offer){s->selection.type, kernel}, whole, &part));
    TRY(instance_query(s->builder->temp, kernel, &part, &instance));
    answer->cost = estimate(instance, &part, missing);
    answer->reluctance = instance->setup.reluctance;
    answer->user = instance;
    return OPD_OK;
}

/* A problem in 16 bits is offered in its own type first, and then in f32. */
static opd_status query_kernel(void *search, const struct kernel *kernel, struct answer *answer)
{
    const struct search *s = search;
    const uint32_t dtypes = kernel->public.dtypes;
    const opd_status status = dtypes & OPD_DTYPE_BIT(s->problem->key.dtype)
                                  ? query_as(s, s->problem, kernel, answer)
                                  : OPD_DECLINED;
    if (status != OPD_DECLINED || !s->selection.may_widen || !(dtypes & OPD_DTYPE_BIT(OPD_F32)))
        return status;
    struct problem wide = *s->problem;
    problem_widen(&wide);
    return query_as(s, &wide, kernel, answer);
}

/* It works on a copy of the tensors, so that a failure leaves them unsettled for the next kernel.
 */
static opd_status add_kernel(const struct search *s, const struct candidate *winner,
                             struct problem *trial)
{
    const struct instance *queried = winner->answer;
    *trial = *s->problem;
    if (queried->setup.key->dtype != trial->key.dtype)
        problem_widen(trial);
    trial->tensors =
        arena_copy(s->builder->temp, trial->tensors, tensor_count(trial) * sizeof(struct tensor));
    if (!trial->tensors)
        return OPD_OUT_OF_MEMORY;
    if (trial->features & ~winner->kernel->public.features)
        return lowering_add_unfused(s->builder, (struct offer){s->selection.type, winner->kernel},
                                    trial, s->purpose);
    return steps_add_kernel(s->builder, queried, trial, s->purpose);
}

/* Allocates the plan's temporaries on devices all at once, as an execution will, and frees them
 * again. If they do not fit, it is not yet too late to try the next kernel. */
static opd_status try_device_temps(const opd_plan *plan, int first)
{
    if (first == plan->device_temps.count)
        return OPD_OK;
    const opd_desc *desc = plan->device_temps.items[first];
    void *memory = NULL;
    TRY(place_allocate(&plan->runtime->options, desc, &memory));
    const opd_status status = try_device_temps(plan, first + 1);
    place_release(&plan->runtime->options, desc->place, memory);
    return status;
}

/* Adds the steps of the first candidate that prepares. `*winner` is NULL if none does. */
static opd_status find_winner(struct search *s, struct candidate **winner)
{
    opd_plan *plan = s->builder->plan;
    const struct mark mark = plan_mark(plan);
    for (;;) {
        TRY(selection_next(&s->selection, winner));
        if (!*winner)
            return OPD_OK;
        struct problem trial;
        opd_status status = add_kernel(s, *winner, &trial);
        if (status == OPD_OK && plan->device_temps.count > mark.device_temps)
            status = try_device_temps(plan, 0);
        if (status == OPD_OK) {
            memcpy(s->problem->tensors, trial.tensors,
                   tensor_count(&trial) * sizeof(struct tensor));
            return OPD_OK;
        }
        selection_judge(
            &s->selection, *winner, OPD_UNABLE,
            label("accepted, but did not prepare: %s", error_or("it gave no reason")).text);
        plan_rewind(plan, mark);
        if (status == OPD_OUT_OF_MEMORY || status == OPD_IO_ERROR)
            return status;
    }
}

/* What another kernel has to gain in each run, in nanoseconds, to repay packing the weights. */
static double packing_price(const struct problem *problem)
{
    double weights = 0;
    for (int i = 0; i < problem->input_count; i++)
        if (problem->tensors[i].weights)
            weights += (double)opd_element_count(&problem->tensors[i].desc);
    return RIVAL_NS + RIVAL_NS_PER_WEIGHT * weights;
}

/* If the op's favorite accepts, puts it ahead of the order, or else a far faster kernel of its
 * backend. Costs do not compare across backends. */
static opd_status put_favorite_first(struct search *s, struct explanation *e)
{
    const char *name = s->builder->plan->favorite, *colon = name ? strchr(name, ':') : NULL;
    struct candidate *favorite = NULL;
    for (int i = 0; colon && !favorite && i < s->selection.candidates.count; i++) {
        struct candidate *other = s->selection.candidates.items[i];
        if (other->usable && strcasecmp(other->verdict.kernel, colon + 1) == 0 &&
            other->kernel->backend == registry_find_backend(s->builder->registry, name))
            favorite = other;
    }
    TRY(favorite ? selection_ask(&s->selection, favorite) : OPD_OK);
    if (!favorite || !favorite->usable)
        return OPD_OK;
    e->favorite = s->selection.tuned = favorite;
    double bar = (favorite->cost - packing_price(s->problem)) / RIVAL_FACTOR;
    FOR_EACH (struct candidate, rival, &s->selection.candidates) {
        if (bar <= 0 || rival->preference != favorite->preference)
            continue;
        TRY(selection_ask(&s->selection, rival));
        if (rival->verdict.outcome == OPD_PASSED_OVER && rival->cost < bar) {
            bar = rival->cost;
            s->selection.tuned = rival;
        }
    }
    return OPD_OK;
}

/* The caller's list and the operator's own priority line come before a saved winner, and that
 * before the op's favorite. */
static opd_status find_tuned_winner(struct search *s, struct explanation *e, bool is_callers,
                                    struct candidate **winner)
{
    const struct winner *saved = e->saved;
    if (!saved || order_is_named(&s->selection.order)) {
        TRY(is_callers ? put_favorite_first(s, e) : OPD_OK);
        return find_winner(s, winner);
    }
    const struct candidate *tuned = s->selection.tuned =
        selection_find(&s->selection, saved->backend, saved->kernel);
    TRY(find_winner(s, winner));
    if (!tuned || *winner != tuned)
        tuning_reject(&s->builder->plan->runtime->tuning, saved,
                      tuned ? tuned->verdict.reason : "there is no such kernel");
    return OPD_OK;
}

static opd_status start_selection(struct search *s, const struct op_type *type,
                                  const struct op_type *ranked_as)
{
    const opd_kernel_type *key = &s->problem->key;
    struct arena *temp = s->builder->temp;
    s->selection = (struct selection){temp,
                                      type,
                                      key,
                                      problem_may_widen(s->problem),
                                      s->problem->features,
                                      .query = query_kernel,
                                      .user = s,
                                      .is_quiet = s->builder->plan->origin != NULL};
    if (key->library)
        TRY(order_parse(s->builder->registry, temp, key->library, &s->selection.order));
    else
        s->selection.order = ranked_as->order;
    return selection_start(&s->selection);
}

static bool deserves_warning(const struct search *s, const struct candidate *winner)
{
    opd_plan *plan = s->builder->plan;
    if (winner->verdict.outcome != OPD_RELUCTANT || winner->preference->named ||
        winner == s->selection.tuned ||
        (s->problem->flops < LARGE_FLOPS && output_elements(s->problem) < LARGE_ELEMENTS))
        return false;
    plan->has_warned = true;
    return !plan->origin || !atomic_exchange(&plan->origin->has_warned, true);
}

/* Notes which kernel a problem got, in case the plan is later saved in the tuning file. */
static opd_status keep_choice(opd_plan *plan, struct choice choice)
{
    if (!plan->choices.count)
        plan->info.problem = choice.signature;
    const struct choice *kept = arena_copy(&plan->arena, &choice, sizeof choice);
    return kept ? list_add(&plan->choices, &plan->arena, kept) : OPD_OUT_OF_MEMORY;
}

static opd_status select_kernel(struct builder *builder, struct problem *problem,
                                const char *purpose)
{
    opd_plan *plan = builder->plan;
    const struct tuning *tuning = &plan->runtime->tuning;
    const struct op_type *type = problem_selected_as(builder->registry, problem);
    if (!type)
        return OPD_INVALID_ARGUMENT;
    /* Steps that only serve another kernel are neither tuned nor explained. */
    const bool is_callers = !*purpose || problem->part_of;
    const char *signature =
        is_callers && tuning->path ? signature_of(problem, type, &plan->arena) : NULL;
    struct search search = {builder, problem, .purpose = purpose};
    struct explanation explanation = {
        problem, problem->part_of ? problem->part_of : type, &search.selection,
        signature ? tuning_find(tuning, signature) : NULL, .purpose = purpose};
    struct candidate *winner = NULL;
    TRY(start_selection(&search, type, explanation.type));
    TRY(find_tuned_winner(&search, &explanation, is_callers, &winner));
    if (!winner)
        return explain_failure(&explanation);

    const bool is_reluctant =
        winner->verdict.outcome == OPD_RELUCTANT && !winner->kernel->is_reference;
    /* A fusion is reluctant where it only loses a little to its parts. */
    const bool warns = !(is_reluctant && type->schema.chain) && deserves_warning(&search, winner);
    if (warns || !plan->origin)
        explain_choice(&explanation, winner);
    if (warns)
        explain_slowness(&explanation, &plan->runtime->options, &winner->verdict);
    if (signature)
        TRY(keep_choice(plan, (struct choice){signature, winner->kernel}));
    if (is_callers && !plan->has_winner) {
        plan->has_winner = true;
        plan->info.backend = winner->verdict.backend;
        plan->info.kernel = winner->verdict.kernel;
        plan->info.is_reluctant = is_reluctant;
    }
    return is_callers && !plan->origin ? explain_in_plan(&explanation, plan) : OPD_OK;
}

static bool names_reference(const struct problem *problem)
{
    const opd_kernel_info *reference = problem->type->info.reference;
    const char *colon =
        reference && problem->key.library ? strchr(problem->key.library, ':') : NULL;
    const struct backend *owner = op_owner(problem->type);
    return colon && strcasecmp(colon + 1, reference->name) == 0 &&
           registry_find_backend(owner->registry, problem->key.library) == owner;
}

/* A schema's reference stands in for its lowering only if the caller names it. */
static opd_status solve(struct builder *builder, struct problem *problem, const char *purpose)
{
    if (!problem->type->schema.lower || names_reference(problem))
        return select_kernel(builder, problem, purpose);
    const struct mark mark = plan_mark(builder->plan);
    const opd_status status = lowering_lower(builder, problem, purpose);
    if (status != OPD_OK)
        plan_rewind(builder->plan, mark);
    return status;
}

opd_status plan_solve(opd_plan *plan)
{
    openmp_introduce_thread();
    TRY(build_plan(plan, (struct solvers){solve, select_kernel}, ""));
    for (int i = 0; i < tensor_count(&plan->problem); i++)
        if (is_present(&plan->problem.tensors[i]))
            plan->ports[i].desc = problem_caller_view(&plan->problem, i);
    return OPD_OK;
}
