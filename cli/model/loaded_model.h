/* A model as the command line describes it, prepared, with memory for its tensors. */
#ifndef CLI_MODEL_LOADED_MODEL_H
#define CLI_MODEL_LOADED_MODEL_H

#include "../json.h"
#include "../op/loaded_op.h"

#include <opdock/graph.h>

struct loaded_model {
    opd_context *context;
    opd_model *model;
    /* It has one of these. A session has run once already, and `info` tells of that run. */
    opd_network *network;
    struct session_run *session;
    const opd_network_info *info;
    int input_count, output_count, node_count;
    struct loaded_tensor *inputs, *outputs; /* An output that was not asked for has no slot. */
    const void **input_memory;
    void **output_memory;
    double load_ms, prepare_ms;
};

/* Dies rather than fail. */
struct loaded_model loaded_model_create(opd_context *context, const struct args *args,
                                        enum needs needs);
/* The same model on the same inputs, with every node in f32. */
struct loaded_model loaded_model_in_f32(const struct loaded_model *other, const struct args *args);
void loaded_model_destroy(struct loaded_model *loaded);
/* `watcher` may be NULL. It gets `node_count` whenever no node is running. */
void loaded_model_run(const struct loaded_model *loaded, opd_watcher *watcher, void *user);

/* ---- session_run.c: for a model whose nodes are known only once it has run ---- */

/* Runs it, and sets `session`, `info` and `prepare_ms`. With `lists_nodes` false, `info` has none.
 */
void session_start(struct loaded_model *loaded, const struct args *args, bool lists_nodes);
/* The memory of an output of that first run. */
const void *session_output(const struct session_run *run, int output);
/* With the same seed, so that it takes the same path. */
void session_repeat(const struct loaded_model *loaded, opd_watcher *watcher, void *user);
void session_end(struct session_run *run);

/* ---- nodes.c ---- */

const opd_op_info *op_of(const opd_node_info *node);
/* The name of slot `index` among an operator's inputs or outputs, or "" past the last. */
opd_text slot_name(const opd_slot *const *slots, int index);
/* `ms` is NULL, or has each node's time. */
void print_nodes(const struct loaded_model *loaded, const double *ms);
/* An object with the same, and the network's memory. */
json_t *json_network(const struct loaded_model *loaded, const double *ms);

/* ---- compare.c: runs it again in f32, and reports. `json` is NULL, or an object to add to. ----
 */

void compare_with_f32(const struct loaded_model *loaded, const struct args *args, json_t *json);

/* ---- tune.c: a contest for each node that has a choice. `json` is as for tune_subject. ---- */

void hold_contests(const struct loaded_model *loaded, const struct args *args, bool saves,
                   json_t *json);

#endif
