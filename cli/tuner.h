/* A contest among all the kernels that accept an op. */
#pragma once

#include "json.h"

#include <opdock/opdock.h>

struct subject {
    opd_context *context;
    opd_op *op;
    const char *name;     /* For the reader. */
    const char *backends; /* Only these compete; NULL for all. */
    const void *const *inputs;
    int output;        /* The one that is checked. */
    const void *start; /* What an op that accumulates finds there, row-major; or NULL. */
    bool saves;
    /* The nodes after it were planned for its output's layout, so the winner must keep that. */
    bool in_network;
};

/* Whether that kernel could be asked for by name. `backends` is NULL if the user named none. */
bool may_compete(const opd_verdict *verdict, const char *backends);
/* NULL if that kernel declines the op, which is left set to it. */
opd_plan *plan_on_kernel(opd_op *op, const char *backend, const char *kernel);

/* These go around contests that save. The first dies if the file cannot be written. It returns an
 * array for the winners, which the second prints, or without `wants_json`, NULL. */
json_t *tuning_begin(opd_context *context, bool wants_json);
void tuning_end(opd_context *context, json_t *json);

/* Shows its progress, and prints the winner, or adds that to the array `json` unless it is NULL.
 * Dies if no kernel is right. */
void tune_subject(const struct subject *subject, json_t *json);
