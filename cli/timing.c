#include "timing.h"

#include "report.h"

#include <time.h>

double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int compare_doubles(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double time_once(void (*call)(void *arg), void *arg)
{
    const double start = now_ms();
    call(arg);
    return now_ms() - start;
}

/* A call that takes seconds runs once, with no warming up: that would tell nothing more. */
struct timing time_calls(void (*call)(void *arg), void *arg, double budget_ms)
{
    enum { VERY_SLOW_MS = 1000, FEWEST = 3, MOST = 100000 };
    static double samples[MOST];
    const double cold_ms = time_once(call, arg);
    for (const double end = now_ms() + budget_ms / 4 - cold_ms; now_ms() < end;)
        call(arg);
    const double end = now_ms() + budget_ms;
    const size_t fewest = cold_ms < VERY_SLOW_MS ? FEWEST : 1;
    size_t runs = 0;
    for (; runs < fewest || (runs < MOST && now_ms() < end); runs++)
        samples[runs] = time_once(call, arg);
    qsort(samples, runs, sizeof *samples, compare_doubles);
    return (struct timing){samples[0], samples[runs / 2], runs};
}

json_t *json_timing(struct timing timing)
{
    return json_pack("{sf sf sI}", "min_ms", timing.min_ms, "median_ms", timing.median_ms, "runs",
                     (json_int_t)timing.runs);
}

void execute(void *execution)
{
    const struct execution *e = execution;
    must(opd_plan_execute(e->plan, NULL, e->inputs, e->outputs));
    must(opd_context_synchronize(e->context));
}
