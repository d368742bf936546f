/* A model as the command line describes it, prepared, with memory for its tensors. */
#pragma once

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
    const opd_desc **input_descs;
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

/* Runs it, sets `session` and `info`, and returns the memory of that run's outputs. With
 * `lists_nodes` false, `info` has no nodes. */
void *const *session_start(struct loaded_model *loaded, const struct args *args, bool lists_nodes);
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

/* ---- classes.c: a classifier's likeliest classes ---- */

struct classes {
    int64_t count, top;
    char **labels; /* NULL without a labels file. */
};

/* Dies if the labels do not fit `scores`, which has a row for each item of its batch. */
struct classes classes_read(const struct args *args, const opd_desc *scores);
/* Prints them, or unless `json` is NULL, adds them to that object. */
void classes_print(const struct classes *classes, const struct tensor *scores, json_t *json);
void classes_free(struct classes *classes);

/* ---- compare.c: reports on a second run in f32. `json` is NULL, or an object to add to ---- */

void compare_with_f32(const struct loaded_model *loaded, const struct args *args, json_t *json);

/* ---- tune.c: a contest for each node that has a choice. `json` is as for tune_subject. ---- */

void hold_contests(const struct loaded_model *loaded, const struct args *args, bool saves,
                   json_t *json);
