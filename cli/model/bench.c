/* opdock bench, for a model. */
#include "../cli.h"
#include "../tensors/output_file.h"
#include "../timing.h"
#include "loaded_model.h"

#include <math.h>

static void run_whole(void *arg)
{
    loaded_model_run(arg, NULL, NULL);
}

struct stopwatch {
    opd_context *context;
    double *totals; /* By node, and one more for the time between them. */
    int node;
    double start;
};

static void note_start(void *user, int node, const void *const *inputs)
{
    (void)inputs;
    struct stopwatch *watch = user;
    must(opd_context_synchronize(watch->context));
    const double now = now_ms();
    watch->totals[watch->node] += now - watch->start;
    watch->node = node;
    watch->start = now;
}

/* Each node's median inside whole runs, where it finds the caches as it really would. */
static double *time_nodes(const struct loaded_model *loaded, double whole_ms)
{
    const size_t nodes = (size_t)loaded->node_count;
    const size_t runs = (size_t)fmin(fmax(BENCH_MS / whole_ms, 1), 99) | 1;
    double *samples = allocate(nodes * runs * sizeof *samples), *ms = allocate(nodes * sizeof *ms);
    for (size_t run = 0; run < runs; run++) {
        struct stopwatch watch = {loaded->context, allocate((nodes + 1) * sizeof(double)),
                                  loaded->node_count, now_ms()};
        loaded_model_run(loaded, note_start, &watch);
        for (size_t i = 0; i < nodes; i++)
            samples[i * runs + run] = watch.totals[i];
        free(watch.totals);
    }
    for (size_t i = 0; i < nodes; i++) {
        qsort(samples + i * runs, runs, sizeof *samples, compare_doubles);
        ms[i] = samples[i * runs + runs / 2];
    }
    free(samples);
    return ms;
}

/* Chrome's trace events, in microseconds. */
static void write_trace(FILE *file, const struct loaded_model *loaded, const double *ms)
{
    json_t *events = json_array();
    double start = 0;
    for (int i = 0; i < loaded->node_count; i++) {
        const opd_node_info *node = loaded->info->nodes[i];
        const opd_plan_info *plan = opd_plan_describe(node->plan);
        json_array_append_new(events,
                              json_pack("{so so ss sf sf si si s{so so}}", "name",
                                        json_text(node->name), "cat", json_text(plan->op), "ph",
                                        "X", "ts", 1e3 * start, "dur", 1e3 * ms[i], "pid", 1, "tid",
                                        1, "args", "sources", json_text(node->sources), "kernel",
                                        json_text(kernel_text(plan->backend, plan->kernel).text)));
        start += ms[i];
    }
    json_print(json_pack("{so}", "traceEvents", events), file);
    output_files_commit();
}

void model_bench(opd_context *context, const struct args *args)
{
    struct loaded_model loaded = loaded_model_create(context, args, NEEDS_VALUES);
    FILE *trace = args->trace ? output_file_open(args->trace) : NULL;
    const struct timing whole = time_calls(run_whole, &loaded, 2 * BENCH_MS);
    double *ms = time_nodes(&loaded, whole.median_ms);
    const int threads = opd_context_describe(context)->threads;
    if (trace)
        write_trace(trace, &loaded, ms);
    if (args->json) {
        json_t *json = json_timing(whole);
        json_object_update_new(json, json_pack("{si sf sf}", "threads", threads, "load_ms",
                                               loaded.load_ms, "prepare_ms", loaded.prepare_ms));
        json_object_update_new(json, json_network(&loaded, ms));
        if (args->all) {
            json_object_set_new(json, "candidates", json_array());
            hold_contests(&loaded, args, false, json_object_get(json, "candidates"));
        }
        json_print(json, stdout);
    } else {
        print_nodes(&loaded, ms);
        say("\nOn %d thread%s: min %.3f ms, median %.3f ms of %zu runs. Loading took %.0f ms, and "
            "preparing %.0f ms.\n",
            threads, threads == 1 ? "" : "s", whole.min_ms, whole.median_ms, whole.runs,
            loaded.load_ms, loaded.prepare_ms);
        if (args->all)
            hold_contests(&loaded, args, false, NULL);
    }
    free(ms);
    loaded_model_destroy(&loaded);
}
