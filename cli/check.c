/* opdock check */
#include "../conformance/check.h"

#include "cli.h"
#include "report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct args *asked;

static void print_nothing(const struct check_result *result)
{
    (void)result;
}

static void print_progress(const struct check_result *result)
{
    progress("checked %s of %s", result->kernel, result->op);
}

struct command_line {
    char chars[8192];
};

static void add_word(struct command_line *line, const char *before, const char *word)
{
    const bool plain =
        !word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:")];
    const size_t length = strlen(line->chars);
    snprintf(line->chars + length, sizeof line->chars - length, plain ? "%s%s" : "%s'%s'", before,
             word);
}

static struct command_line command_to_repeat(const struct check_request *request,
                                             const struct check_result *result)
{
    const char *last = strrchr(request->backend, '/');
    struct command_line line = {"opdock check"};
    char numbers[128];
    add_word(&line, " ", request->backend);
    if (!strchr(last ? last : request->backend, ':'))
        add_word(&line, ":", result->kernel);
    add_word(&line, " --op ", result->op);
    snprintf(numbers, sizeof numbers, " --seed %ld --threads %d --case ", request->seed,
             request->options.threads);
    add_word(&line, numbers, "");
    snprintf(numbers, sizeof numbers, "%d", result->number);
    add_word(&line, "", numbers);
    if (asked->config)
        add_word(&line, " --config ", asked->config);
    return line;
}

static const char *verdict_on(const struct check_result *result)
{
    if (*result->fault)
        return "FAILED";
    if (!result->accepted)
        return result->as_step ? "passed, as a step around the others" : "not checked";
    return result->compared ? "passed"
           : result->has_reference
               ? "passed, but its values were not compared"
               : "passed, but its values were not compared: there is no reference kernel";
}

static void print_table(const struct check_request *request, const struct check_report *report)
{
    enum { FEW_KERNELS = 8 };
    const struct check_result *const end = report->results + report->count;
    say("%-22s %-18s %8s %8s\n", "operator", "kernel", "accepted", "declined");
    for (const struct check_result *r = report->results; r < end; r++) {
        const bool idle = !r->accepted && !r->as_step && !*r->fault;
        say("%-22s %-18s %8d %8d  %s%s%s\n", r->op, r->kernel, r->accepted, r->declined,
            verdict_on(r), idle ? "; the last refusal: " : "", idle ? r->refusal : "");
        if (report->count <= FEW_KERNELS || *r->fault)
            say("  declares %s\n", r->declares);
    }
    for (const struct check_result *r = report->results; r < end; r++)
        if (*r->fault)
            say("\n%s:%s: %s\n%s\nTo repeat it: %s\n", report->backend, r->kernel, r->fault,
                r->problem, command_to_repeat(request, r).chars);
}

static void print_json(const struct check_request *request, const struct check_report *report,
                       bool passed)
{
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_string(&json, "backend", report->backend);
    json_bool(&json, "passed", passed);
    json_string(&json, "fault", *report->fault ? report->fault : NULL);
    json_open(&json, "kernels", '[');
    for (const struct check_result *r = report->results; r < report->results + report->count; r++) {
        json_open(&json, NULL, '{');
        json_string(&json, "op", r->op);
        json_string(&json, "kernel", r->kernel);
        json_string(&json, "declares", r->declares);
        json_number(&json, "accepted", r->accepted);
        json_number(&json, "declined", r->declined);
        json_number(&json, "compared", r->compared);
        json_number(&json, "hard", r->hard);
        json_string(&json, "verdict", verdict_on(r));
        if (*r->fault) {
            json_string(&json, "fault", r->fault);
            json_string(&json, "problem", r->problem);
            json_string(&json, "repeat", command_to_repeat(request, r).chars);
        }
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}

/* Elsewhere a bare name is never looked for in the current folder. Here the user means the file. */
static const char *as_backend(const char *target)
{
    static char path[4096];
    snprintf(path, sizeof path, "./%s", target);
    const char *suffix = strstr(path, ".so");
    const bool is_file = suffix && !suffix[3] && !strchr(target, '/') && access(path, F_OK) == 0;
    return is_file ? path : target;
}

void command_check(const opd_options *options, const struct args *args)
{
    enum { USUAL_CASES = 150, USUAL_TIMEOUT = 15, USUAL_THREADS = 3 };
    struct check_request request = {*options,
                                    as_backend(args->target),
                                    args->op,
                                    args->seed,
                                    args->cases ? args->cases : USUAL_CASES,
                                    args->one_case,
                                    args->timeout ? args->timeout : USUAL_TIMEOUT,
                                    args->small};
    request.options.threads = args->threads ? args->threads : USUAL_THREADS;
    asked = args;
    struct check_report *report =
        check_backend(&request, isatty(STDERR_FILENO) ? print_progress : print_nothing);
    if (!report)
        die("cannot start a check: %s", strerror(errno));
    int problems = 0, failures = 0;
    for (int i = 0; i < report->count; i++) {
        problems += report->results[i].accepted;
        failures += *report->results[i].fault != '\0';
    }
    if (args->json)
        print_json(&request, report, problems && !failures && !*report->fault);
    else if (report->count)
        print_table(&request, report);
    if (*report->fault)
        die("%s: %s", args->target, report->fault);
    if (failures)
        die("%s: %d of %d kernels failed", report->backend, failures, report->count);
    if (!problems)
        die("%s: nothing was checked, as %s", report->backend,
            report->count ? "no kernel accepted a problem" : "it has no such kernel");
    if (!args->json)
        say("\n%s passed, on %d problems\n", report->backend, problems);
    free(report);
}
