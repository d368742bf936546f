/* Times calls, for bench and tune. */
#pragma once

#include "json.h"

#include <opdock/opdock.h>

enum { BENCH_MS = 400 };

struct timing {
    double min_ms, median_ms;
    size_t runs;
};

double now_ms(void);
int compare_doubles(const void *a, const void *b);

/* Warms up for a quarter of `budget_ms`, and then times single calls for that long. */
struct timing time_calls(void (*call)(void *arg), void *arg, double budget_ms);
json_t *json_timing(struct timing timing);

struct execution {
    opd_context *context;
    const opd_plan *plan;
    const void *const *inputs;
    void *const *outputs;
};

/* Runs a struct execution to its end, or dies. */
void execute(void *execution);
