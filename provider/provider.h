/* The provider in one of the host's sessions. */
#pragma once

#include "graph.h"

#include <search.h>

struct provider {
    struct host_provider host; /* First, so that a callback gets from one to the other. */
    const host_logger *logger;
    opd_context *context;
    bool is_trying; /* Warnings are about a node that may never be taken, and go unsaid. */
    char *backends; /* NULL, or as for opd_session_options. */
    void *inputs; /* For tsearch: the names of the model's own inputs, whose shapes the host checks.
                   */
};

/* ---- judge.c ---- */

struct verdict {
    const char *objection; /* Why the node is left to the host, or NULL. */
    int products; /* The convolutions and matrix products: itself, or those in its bodies. */
};

struct verdict judge(struct job *job, struct provider *p, const host_node *node, int64_t opset);

/* ---- claim.c ---- */

host_status claim_nodes(struct host_provider *provider, const host_graph *graph,
                        host_claims *claims);
bool is_models_input(const struct provider *p, const char *name);

/* ---- compile.c ---- */

host_status compile_parts(struct host_provider *provider, const host_graph **graphs,
                          const host_node **fused, size_t count, struct host_kernel **kernels,
                          host_node **context_nodes);
/* The shape that the host expects of a tensor, with a middling size where it has none. If it knows
 * no rank, the descriptor's size is 0. */
opd_desc typical_of(const opd_onnx_value *value);
/* Plans a node alone, on such shapes. False too if that cannot be done. */
bool runs_on_reference(struct job *job, struct provider *p, const host_node *node, int64_t opset);

/* ---- part.c ---- */

/* The nodes that have been fused into one of the host's. */
struct part {
    struct host_kernel host; /* First, as above. */
    const struct provider *provider;
    opd_model *model;
    size_t input_count, output_count;
    opd_desc typical[]; /* By input. Where its size is 0, the session guesses. */
};

/* With no model yet. NULL if memory runs out. */
struct part *part_new(const struct provider *provider, size_t inputs, size_t outputs);
void release_parts(struct host_provider *provider, struct host_kernel **kernels, size_t count);
/* For ONNX's number of a type. 0 if opdock lacks it. */
opd_dtype dtype_for(int type);
/* As opd_options.run_workers: uses the threads of the host's call that this thread is serving. */
void run_on_hosts_threads(void *user, int workers, void (*work)(void *job, int worker), void *job);
