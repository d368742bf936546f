/* A model as the command line describes it, prepared, with memory for its tensors. */
#ifndef CLI_MODEL_JOB_H
#define CLI_MODEL_JOB_H

#include "../job.h"
#include "../json.h"

#include <opdock/graph.h>

struct model_job {
    opd_context *context;
    opd_network *network;
    const opd_network_info *info;
    int input_count, output_count, node_count;
    struct job_tensor *inputs, *outputs; /* An output that was not asked for has no slot. */
    const void **input_memory;
    void **output_memory;
    double load_ms, prepare_ms;
};

/* Dies rather than fail. */
struct model_job model_job_create(opd_context *context, const struct args *args,
                                  enum job_needs needs);
void model_job_destroy(struct model_job *job);

/* ---- nodes.c ---- */

/* `ms` is NULL, or has each node's time. */
void print_nodes(const struct model_job *job, const double *ms);
/* Adds the network's members to the open object. */
void json_nodes(struct json *json, const struct model_job *job, const double *ms);

/* ---- tune.c: a contest for each node that has a choice. `json` is NULL, or an open array. ---- */

void hold_contests(const struct model_job *job, const struct args *args, bool saves,
                   struct json *json);

#endif
