/* opdock bench */
#include "cli.h"
#include "job.h"
#include "report.h"

#include <stdlib.h>
#include <time.h>

struct result {
    const char *backend, *kernel;
    bool chosen;
    double min_ms, median_ms;
    size_t runs;
};

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static int compare_doubles(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static int compare_results(const void *a, const void *b)
{
    return compare_doubles(&((const struct result *)a)->median_ms,
                           &((const struct result *)b)->median_ms);
}

static double time_once(opd_context *context, const struct job *job, const opd_plan *plan)
{
    const double start = now_ms();
    must(opd_plan_execute(plan, NULL, job->input_memory, job->output_memory));
    must(opd_context_synchronize(context));
    return now_ms() - start;
}

/* A kernel that takes seconds runs once, with no warming up: that would tell nothing more. */
static struct result measure(opd_context *context, const struct job *job, const opd_plan *plan)
{
    enum { WARM_UP_MS = 100, TIMED_MS = 400, VERY_SLOW_MS = 1000, FEWEST = 3, MOST = 100000 };
    static double samples[MOST];
    size_t runs = 1;
    samples[0] = time_once(context, job, plan);
    if (samples[0] < VERY_SLOW_MS) {
        for (const double end = now_ms() + WARM_UP_MS - samples[0]; now_ms() < end;)
            time_once(context, job, plan);
        const double end = now_ms() + TIMED_MS;
        for (runs = 0; runs < FEWEST || (runs < MOST && now_ms() < end); runs++)
            samples[runs] = time_once(context, job, plan);
    }
    qsort(samples, runs, sizeof *samples, compare_doubles);
    const opd_plan_info *info = opd_plan_describe(plan);
    return (struct result){info->backend, info->kernel,      plan == job->plan,
                           samples[0],    samples[runs / 2], runs};
}

/* Adds a result for every other kernel that takes the whole job when it is asked by name. */
static size_t measure_rivals(opd_context *context, const struct job *job, bool keep_to_named,
                             struct result *results)
{
    size_t count = 0;
    const opd_verdict *const *verdicts = opd_plan_describe(job->plan)->verdicts;
    for (const opd_verdict *const *at = verdicts; *at && (*at)->part == verdicts[0]->part; at++) {
        const opd_outcome outcome = (*at)->outcome;
        if (outcome == OPD_CHOSEN || outcome == OPD_UNABLE ||
            (outcome == OPD_EXCLUDED && keep_to_named))
            continue;
        opd_plan *plan = NULL;
        must(opd_op_set_backends(job->op, kernel_text((*at)->backend, (*at)->kernel).chars));
        const opd_status status = opd_plan_create(job->op, &plan);
        if (status == OPD_DECLINED)
            continue;
        must(status);
        results[count++] = measure(context, job, plan);
        opd_plan_destroy(plan);
    }
    return count;
}

static void json_timing(struct json *json, const struct result *result, double flops)
{
    json_number(json, "min_ms", result->min_ms);
    json_number(json, "median_ms", result->median_ms);
    json_number(json, "gflops", flops / result->median_ms * 1e-6);
    json_number(json, "runs", (double)result->runs);
}

static void print_json(const opd_plan_info *plan, int threads, const struct result *chosen,
                       const struct result *all, size_t count)
{
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_plan(&json, plan);
    json_number(&json, "threads", threads);
    json_timing(&json, chosen, plan->flops);
    if (all) {
        json_open(&json, "candidates", '[');
        for (const struct result *result = all; result < all + count; result++) {
            json_open(&json, NULL, '{');
            json_string(&json, "backend", result->backend);
            json_string(&json, "kernel", result->kernel);
            json_bool(&json, "chosen", result->chosen);
            json_timing(&json, result, plan->flops);
            json_close(&json, '}');
        }
        json_close(&json, ']');
    }
    json_close(&json, '}');
}

static void print_table(const opd_plan_info *plan, int threads, const struct result *all,
                        size_t count)
{
    say("%s on %d thread%s, conversions included\n", plan->op, threads, threads == 1 ? "" : "s");
    say("  %-26s %10s %10s %9s %7s\n", "kernel", "min ms", "median ms", "GFLOP/s", "runs");
    for (const struct result *r = all; r < all + count; r++)
        say("  %-26s %10.4f %10.4f %9.2f %7zu%s\n", kernel_text(r->backend, r->kernel).chars,
            r->min_ms, r->median_ms, plan->flops / r->median_ms * 1e-6, r->runs,
            r->chosen && count > 1 ? "  chosen" : "");
}

void command_bench(opd_context *context, const struct args *args)
{
    struct job *job = job_create(context, args, NEEDS_VALUES);
    const opd_plan_info *plan = opd_plan_describe(job->plan);
    size_t count = 1;
    while (plan->verdicts[count - 1])
        count++;
    struct result *results = allocate(count * sizeof *results);
    const struct result chosen = results[0] = measure(context, job, job->plan);
    count = 1 + (args->all ? measure_rivals(context, job, args->backends != NULL, results + 1) : 0);
    qsort(results, count, sizeof *results, compare_results);

    const int threads = opd_context_describe(context)->threads;
    if (args->json)
        print_json(plan, threads, &chosen, args->all ? results : NULL, count);
    else
        print_table(plan, threads, results, count);
    free(results);
    job_destroy(job);
}
