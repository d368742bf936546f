/* opdock bench */
#include "../cli.h"
#include "../timing.h"
#include "../tuner.h"
#include "loaded_op.h"

struct result {
    const char *backend, *kernel;
    bool chosen;
    struct timing timing;
};

static int compare_results(const void *a, const void *b)
{
    return compare_doubles(&((const struct result *)a)->timing.median_ms,
                           &((const struct result *)b)->timing.median_ms);
}

static struct result measure(opd_context *context, const struct loaded_op *loaded,
                             const opd_plan *plan)
{
    struct execution execution = {context, plan, loaded->input_memory, loaded->output_memory};
    const opd_plan_info *info = opd_plan_describe(plan);
    return (struct result){info->backend, info->kernel, plan == loaded->plan,
                           time_calls(execute, &execution, BENCH_MS)};
}

/* Adds a result for every other kernel that takes the whole op when it is asked by name. */
static size_t measure_rivals(opd_context *context, const struct loaded_op *loaded,
                             const char *backends, struct result *results)
{
    size_t count = 0;
    const opd_verdict *const *verdicts = opd_plan_describe(loaded->plan)->verdicts;
    for (const opd_verdict *const *at = verdicts; *at && (*at)->part == verdicts[0]->part; at++) {
        if ((*at)->outcome == OPD_CHOSEN || !may_compete(*at, backends))
            continue;
        opd_plan *plan = plan_on_kernel(loaded->op, (*at)->backend, (*at)->kernel);
        if (plan)
            results[count++] = measure(context, loaded, plan);
        opd_plan_destroy(plan);
    }
    return count;
}

/* Adds the members to `json`, and returns that. */
static json_t *with_timing(json_t *json, struct timing timing, double flops)
{
    json_object_update_new(json, json_timing(timing));
    json_object_set_new(json, "gflops", json_double(flops / timing.median_ms * 1e-6));
    return json;
}

static void print_json(const opd_plan_info *plan, int threads, const struct result *chosen,
                       const struct result *all, size_t count)
{
    json_t *json = with_timing(json_plan(plan), chosen->timing, plan->flops);
    json_object_set_new(json, "threads", json_integer(threads));
    if (all)
        json_object_set_new(json, "candidates", json_array());
    for (const struct result *r = all; all && r < all + count; r++) {
        json_t *candidate = json_pack("{so so sb}", "backend", json_text(r->backend), "kernel",
                                      json_text(r->kernel), "chosen", r->chosen);
        json_array_append_new(json_object_get(json, "candidates"),
                              with_timing(candidate, r->timing, plan->flops));
    }
    json_print(json, stdout);
}

static void print_table(const opd_plan_info *plan, int threads, const struct result *all,
                        size_t count)
{
    say("%s on %d thread%s, conversions included\n", plan->op, threads, threads == 1 ? "" : "s");
    say("  %-26s %10s %10s %9s %7s\n", "kernel", "min ms", "median ms", "GFLOP/s", "runs");
    for (const struct result *r = all; r < all + count; r++)
        say("  %-26s %10.4f %10.4f %9.2f %7zu%s\n", kernel_text(r->backend, r->kernel).text,
            r->timing.min_ms, r->timing.median_ms, plan->flops / r->timing.median_ms * 1e-6,
            r->timing.runs, r->chosen && count > 1 ? "  chosen" : "");
}

void command_bench(opd_context *context, const struct args *args)
{
    struct loaded_op *loaded = loaded_op_create(context, args, NEEDS_VALUES);
    const opd_plan_info *plan = opd_plan_describe(loaded->plan);
    size_t count = 1;
    while (plan->verdicts[count - 1])
        count++;
    struct result *results = allocate(count * sizeof *results);
    const struct result chosen = results[0] = measure(context, loaded, loaded->plan);
    count = 1 + (args->all ? measure_rivals(context, loaded, args->backends, results + 1) : 0);
    qsort(results, count, sizeof *results, compare_results);

    const int threads = opd_context_describe(context)->threads;
    if (args->json)
        print_json(plan, threads, &chosen, args->all ? results : NULL, count);
    else
        print_table(plan, threads, results, count);
    free(results);
    loaded_op_destroy(loaded);
}
