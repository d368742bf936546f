#include "tuner.h"

#include "cli.h"
#include "timing.h"

#include <math.h>

/* The entrants take turns, so that a spell of noise does not fall on one alone. */
enum { ROUNDS = 5, ROUND_MS = 20, HOPELESS_RATIO = 3 };

struct entrant {
    opd_text name;
    opd_plan *plan;
    void *outputs[OPD_MAX_SLOTS];
    double error, ms; /* The least of its rounds' medians. */
    bool right, incumbent;
};

struct contest {
    const struct subject *subject;
    const opd_op_info *info;
    struct entrant *entrants;
    int count;
};

opd_plan *plan_on_kernel(opd_op *op, const char *backend, const char *kernel)
{
    opd_plan *plan = NULL;
    must(opd_op_set_backends(op, kernel_text(backend, kernel).text));
    const opd_status status = opd_plan_create(op, &plan);
    must(status == OPD_DECLINED ? OPD_OK : status);
    return plan;
}

static void enter(struct contest *c, const char *backend, const char *kernel)
{
    opd_plan *plan = plan_on_kernel(c->subject->op, backend, kernel);
    if (!plan)
        return;
    struct entrant *e = &c->entrants[c->count++];
    *e = (struct entrant){kernel_text(backend, opd_plan_describe(plan)->kernel), plan,
                          .ms = INFINITY};
    outputs_create(c->subject->context, plan, e->outputs);
}

/* Runs it once, which is also its first time. */
static struct tensor answer_of(const struct contest *c, struct entrant *e)
{
    const struct subject *s = c->subject;
    const opd_desc *desc = output_desc(e->plan, s->output);
    if (s->start)
        memory_write(s->context, desc, e->outputs[s->output], s->start);
    const double start = now_ms();
    execute(&(struct execution){s->context, e->plan, s->inputs, e->outputs});
    e->ms = now_ms() - start;
    struct tensor answer = memory_read(s->context, desc, e->outputs[s->output]);
    const opd_slot *next = c->info->outputs[s->output + 1];
    if (next && next->flags & OPD_SLOT_TRUE_SHAPE && e->outputs[s->output + 1])
        clear_past_true_shape(&answer.desc, answer.data, e->outputs[s->output + 1]);
    return answer;
}

/* Entrant 0 is the judge. */
static void check_answers(const struct contest *c)
{
    const struct tensor expected = answer_of(c, &c->entrants[0]);
    for (struct entrant *e = c->entrants + 1; e < c->entrants + c->count; e++) {
        const struct tensor actual = answer_of(c, e);
        const double allowed =
            allowed_error(c->info->outputs[c->subject->output]->name, actual.desc.dtype,
                          opd_plan_describe(e->plan)->accuracy);
        e->error = gap_error(gap_between(&actual.desc, actual.data, &expected.desc, expected.data),
                             actual.desc.dtype);
        e->right = e->error <= allowed;
        if (!e->right)
            warning("%s is wrong here, and cannot win: its error is %.2g, and may be %.2g",
                    e->name.text, e->error, allowed);
        free(actual.data);
    }
    free(expected.data);
}

/* A node's time alone says too little of its time in a network to act on a small lead. */
static double score(const struct entrant *e)
{
    return e->incumbent ? 0.9 * e->ms : e->ms;
}

static void hold_to_network(const struct contest *c, const opd_plan *usual)
{
    const opd_plan_info *info = opd_plan_describe(usual);
    const opd_desc *kept = output_desc(usual, 0);
    for (struct entrant *e = c->entrants; e < c->entrants + c->count; e++) {
        const opd_desc *own = output_desc(e->plan, 0);
        e->incumbent = strcmp(e->name.text, kernel_text(info->backend, info->kernel).text) == 0;
        e->right &=
            own->layout == kept->layout && own->format == kept->format && own->place == kept->place;
    }
}

static struct entrant *leader(const struct contest *c)
{
    struct entrant *best = NULL;
    for (struct entrant *e = c->entrants; e < c->entrants + c->count; e++)
        if (e->right && (!best || score(e) < score(best)))
            best = e;
    return best;
}

/* A first run is cold, so it rules out only what is very slow. */
static void race(const struct contest *c)
{
    const struct subject *s = c->subject;
    for (int round = 0; round < ROUNDS; round++)
        for (struct entrant *e = c->entrants; e < c->entrants + c->count; e++) {
            if (!e->right)
                continue;
            const bool hopeless = e->ms > HOPELESS_RATIO * leader(c)->ms;
            if (!hopeless || (round == 0 && e->ms < 10 * ROUND_MS)) {
                struct execution execution = {s->context, e->plan, s->inputs, e->outputs};
                const double ms = time_calls(execute, &execution, ROUND_MS).median_ms;
                e->ms = round ? fmin(e->ms, ms) : ms;
            }
            if (round == ROUNDS - 1)
                progress("  %-26s %10.4f ms", e->name.text, e->ms);
        }
}

static json_t *json_entrant(const struct entrant *e)
{
    const opd_plan_info *plan = opd_plan_describe(e->plan);
    return json_pack("{so so so}", "backend", json_text(plan->backend), "kernel",
                     json_text(plan->kernel), "median_ms", json_double(e->ms));
}

static json_t *json_contest(const struct contest *c, const struct entrant *winner)
{
    json_t *candidates = json_array();
    for (const struct entrant *e = c->entrants; e < c->entrants + c->count; e++) {
        json_t *candidate = json_entrant(e);
        json_object_set_new(candidate, "error", json_double(e->error));
        json_object_set_new(candidate, "eligible", json_boolean(e->right));
        json_array_append_new(candidates, candidate);
    }
    json_t *json = json_entrant(winner);
    json_object_set_new(json, "name", json_text(c->subject->name));
    json_object_set_new(json, "candidates", candidates);
    return json;
}

bool may_compete(const opd_verdict *verdict, const char *backends)
{
    return verdict->outcome != OPD_UNABLE && (verdict->outcome != OPD_EXCLUDED || !backends);
}

/* The judge comes first: the schema's reference, or else the `reference` backend, or if that has no
 * kernel, the one that would be chosen. */
static void enter_all(struct contest *c, const opd_plan_info *usual)
{
    const opd_verdict *const *verdicts = usual->verdicts;
    int count = 0;
    while (verdicts[count] && verdicts[count]->part == verdicts[0]->part)
        count++;
    c->entrants = allocate((size_t)(count + 1) * sizeof *c->entrants);
    const opd_kernel_info *own = c->info->reference;
    enter(c, own ? own->backend : "reference", own ? own->name : "");
    if (!c->count)
        enter(c, usual->backend, usual->kernel);
    for (int i = 0; i < count; i++) {
        const opd_verdict *v = verdicts[i];
        if (!may_compete(v, c->subject->backends))
            continue;
        if (strcmp(kernel_text(v->backend, v->kernel).text, c->entrants[0].name.text) == 0)
            c->entrants[0].right = true;
        else
            enter(c, v->backend, v->kernel);
    }
}

static void run_contest(struct contest *c, const opd_plan *usual, json_t *json)
{
    const struct subject *s = c->subject;
    progress("%s: checking and timing %d kernel%s, with %s as the judge", s->name, c->count,
             c->count == 1 ? "" : "s", c->entrants[0].name.text);
    check_answers(c);
    if (s->in_network)
        hold_to_network(c, usual);
    race(c);
    const struct entrant *winner = leader(c);
    if (!winner)
        die("%s: no kernel gave the right answer", s->name);
    if (s->saves)
        must(opd_context_save_winner(s->context, winner->plan, winner->ms));
    if (json)
        json_array_append_new(json, json_contest(c, winner));
    else
        say("%s: %s wins, with %.4f ms\n", s->name, winner->name.text, winner->ms);
}

void tune_subject(const struct subject *s, json_t *json)
{
    opd_plan *usual = NULL;
    must(opd_op_set_backends(s->op, s->backends));
    must(opd_plan_create(s->op, &usual));
    struct contest c = {s, opd_plan_describe(usual)->op_info, NULL, 0};
    if (*opd_plan_describe(usual)->verdicts) {
        enter_all(&c, opd_plan_describe(usual));
        run_contest(&c, usual, json);
    } else {
        progress("%s: has no kernel to choose", s->name);
    }
    for (struct entrant *e = c.entrants; e && e < c.entrants + c.count; e++) {
        outputs_destroy(s->context, e->plan, e->outputs);
        opd_plan_destroy(e->plan);
    }
    free(c.entrants);
    opd_plan_destroy(usual);
    must(opd_op_set_backends(s->op, s->backends));
}

json_t *tuning_begin(opd_context *context, bool wants_json)
{
    must(opd_context_save_winner(context, NULL, 0));
    return wants_json ? json_array() : NULL;
}

void tuning_end(opd_context *context, json_t *json)
{
    const char *path = opd_context_describe(context)->tuning_path;
    if (json)
        json_print(json_pack("{so so}", "file", json_text(path), "winners", json), stdout);
    else
        say("Saved in %s\n", path);
}
