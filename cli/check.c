/* opdock check */
#include "../conformance/check.h"

#include "cli.h"
#include "op/loaded_op.h"

#include <errno.h>
#include <unistd.h>

static const struct args *asked;

/* ---- One given problem. This part runs in the children. ---- */

static void pose(opd_context *context, struct given_problem *given)
{
    static struct loaded_op *loaded; /* Its tensors are needed until the child ends. */
    struct args args = *asked;
    args.target = asked->op;
    loaded = loaded_op_create(context, &args, NEEDS_VALUES);
    opd_op_destroy(loaded->op);
    given->plan = loaded->plan;
    for (int i = 0; i < loaded->attrs.count; i++) {
        const struct pair attr = loaded->attrs.items[i];
        APPEND(given->attrs, "%s%s=%s", i ? " " : "", attr.name, attr.value);
        if (strchr(attr.value, ' ') || strlen(given->attrs) + 1 == sizeof given->attrs)
            misuse("-a %s has spaces, or is too long for check", attr.name);
    }
    struct given_tensor *next = given->tensors;
    for (const struct loaded_tensor *t = loaded->inputs; t < loaded->inputs + OPD_MAX_SLOTS; t++)
        if (t->slot)
            *next++ = (struct given_tensor){t->slot, t->tensor.data, false, is_constant(t)};
    for (const struct loaded_tensor *t = loaded->outputs; t < loaded->outputs + OPD_MAX_SLOTS; t++)
        if (t->path)
            misuse("check saves no output, so give a bare -o %s", t->slot);
        else if (t->slot)
            *next++ = (struct given_tensor){t->slot, loaded->accumulates ? t->tensor.data : NULL,
                                            true, false};
}

/* ---- The report ---- */

struct command_line {
    char text[8192];
};

static void add_word(struct command_line *line, const char *before, const char *word)
{
    const bool plain =
        !word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,")];
    APPEND(line->text, plain ? "%s%s" : "%s'%s'", before, word);
}

static void add_pairs(struct command_line *line, const char *option, const struct pairs *pairs)
{
    for (const struct pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        add_word(line, option, pair->name);
        if (pair->value)
            add_word(line, "=", pair->value);
    }
}

static struct command_line command_to_repeat(const struct check_request *request,
                                             const struct check_result *result)
{
    const char *last = strrchr(request->backend, '/');
    struct command_line line = {"opdock check"};
    add_word(&line, " ", request->backend);
    if (!strchr(last ? last : request->backend, ':'))
        add_word(&line, ":", result->kernel);
    add_word(&line, " --op ", request->pose ? asked->op : result->op);
    add_pairs(&line, " -i ", &asked->inputs);
    add_pairs(&line, " -a ", &asked->attrs);
    add_pairs(&line, " -o ", &asked->outputs);
    APPEND(line.text, " --seed %ld --threads %d", request->seed, request->options.threads);
    if (!request->pose)
        APPEND(line.text, " --case %d", result->number);
    if (asked->config)
        add_word(&line, " --config ", asked->config);
    return line;
}

/* Whether it has not failed, but nothing can be said of its values on some or all problems. */
static bool is_in_doubt(const struct check_result *r)
{
    return !*r->fault && (r->accepted ? r->unjudged || !r->compared : !r->as_step);
}

static const char *verdict_on(const struct check_result *r)
{
    static char text[1024];
    if (*r->fault)
        return "FAILED";
    if (!is_in_doubt(r))
        return !r->accepted      ? "passed, as a step around the others"
               : r->is_reference ? "passed, as the reference, whose values are taken on trust"
                                 : "passed";
    if (!r->accepted)
        COPY(text, "not checked; the last refusal: %s", r->refusal);
    else
        COPY(text, "passed, but %s values were not compared: %s",
             r->compared ? "some of its" : "its",
             r->unjudged ? r->doubt : "the true ones were all below 0.25; give a problem with -i");
    return text;
}

static int count_problems(const struct check_report *report)
{
    int problems = 0;
    for (int i = 0; i < report->count; i++)
        problems += report->results[i].accepted;
    return problems;
}

/* A terminal gets one line, which is written over and in the end erased. */
static void show_progress(const struct check_report *report, const struct check_result *finished)
{
    static int calls;
    if (!isatty(STDERR_FILENO) && finished)
        progress("[%d/%d] %s %s: %s", report->finished, report->count, finished->op,
                 finished->kernel, verdict_on(finished));
    else if (isatty(STDERR_FILENO) && report->finished == report->count)
        fputs("\r\033[K", stderr);
    else if (isatty(STDERR_FILENO) && calls++ % 20 == 0)
        fprintf(stderr, "\rchecked %d of %d kernels, on %d problems", report->finished,
                report->count, count_problems(report));
}

static void print_table(const struct check_request *request, const struct check_report *report)
{
    enum { FEW_KERNELS = 8 };
    const struct check_result *const end = report->results + report->count;
    say("%-22s %-18s %8s %8s\n", "operator", "kernel", "accepted", "declined");
    for (const struct check_result *r = report->results; r < end; r++) {
        say("%-22s %-18s %8d %8d  %s\n", r->op, r->kernel, r->accepted, r->declined, verdict_on(r));
        if (report->count <= FEW_KERNELS || *r->fault)
            say("  declares %s\n", r->declares);
    }
    for (const struct check_result *r = report->results; r < end; r++)
        if (*r->fault)
            say("\n%s:%s: %s\n%s\nTo repeat it: %s\n", report->backend, r->kernel, r->fault,
                r->problem, command_to_repeat(request, r).text);
}

static json_t *json_kernels(const struct check_request *request, const struct check_report *report)
{
    json_t *kernels = json_array();
    for (const struct check_result *r = report->results; r < report->results + report->count; r++) {
        json_t *json = json_pack("{so so so si si si si si si so}", "op", json_text(r->op),
                                 "kernel", json_text(r->kernel), "declares", json_text(r->declares),
                                 "accepted", r->accepted, "declined", r->declined, "large",
                                 r->large, "compared", r->compared, "hard", r->hard, "stored",
                                 r->stored, "verdict", json_text(verdict_on(r)));
        if (*r->fault)
            json_object_update_new(json, json_pack("{so so so}", "fault", json_text(r->fault),
                                                   "problem", json_text(r->problem), "repeat",
                                                   json_text(command_to_repeat(request, r).text)));
        json_array_append_new(kernels, json);
    }
    return kernels;
}

/* Elsewhere a bare name is never looked for in the current folder. Here the user means the file. */
static const char *as_backend(const char *target)
{
    static char path[4096];
    COPY(path, "./%s", target);
    const char *suffix = strstr(path, ".so");
    const bool is_file = suffix && !suffix[3] && !strchr(target, '/') && access(path, F_OK) == 0;
    return is_file ? path : target;
}

void command_check(const opd_options *options, const struct args *args)
{
    /* A given problem may be of any size, and `reference` is slow. */
    enum { USUAL_TIMEOUT = 15, GIVEN_TIMEOUT = 600, USUAL_THREADS = 3 };
    const bool is_given = gives_problem(args);
    if (is_given && (!args->op || args->cases || args->one_case >= 0 || args->small))
        misuse("with -i, -a or -o, check needs --op, and takes no --cases, --case or --small");
    const int timeout = args->timeout ? args->timeout : is_given ? GIVEN_TIMEOUT : USUAL_TIMEOUT;
    struct check_request request = {*options,
                                    as_backend(args->target),
                                    args->op,
                                    args->seed,
                                    args->cases,
                                    args->one_case,
                                    timeout,
                                    args->small,
                                    .pose = is_given ? pose : NULL};
    request.options.threads = args->threads ? args->threads : USUAL_THREADS;
    asked = args;
    const struct check_report *report = check_backend(&request, show_progress);
    if (!report)
        die("cannot start a check: %s", strerror(errno));
    if (report->pose_status == 1 || report->pose_status == 2)
        exit(report->pose_status);
    const int problems = count_problems(report);
    int failures = 0, doubts = 0;
    for (int i = 0; i < report->count; i++) {
        failures += *report->results[i].fault != '\0';
        doubts += is_in_doubt(&report->results[i]) && (report->results[i].accepted || !is_given);
    }
    if (args->json)
        json_print(json_pack("{so sb si so so}", "backend", json_text(report->backend), "passed",
                             problems && !failures && !*report->fault, "unjudged", doubts, "fault",
                             json_text(*report->fault ? report->fault : NULL), "kernels",
                             json_kernels(&request, report)),
                   stdout);
    else if (report->count)
        print_table(&request, report);
    if (*report->fault)
        die("%s: %s", args->target, report->fault);
    if (failures)
        die("%s: %d of %d kernels failed", report->backend, failures, report->count);
    if (!problems)
        die("%s: nothing was checked, as %s", report->backend,
            report->count ? "no kernel accepted a problem" : "it has no such kernel");
    if (args->json)
        return;
    say("\n%s passed, on %d problem%s", report->backend, problems, problems == 1 ? "" : "s");
    if (doubts)
        say(", but the values of %d of its %d kernels are not fully judged", doubts, report->count);
    say("\n");
}
