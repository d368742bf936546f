/* A loaded model, as the rest of the library sees it. onnx/ has the file's side. */
#pragma once

#include "ir.h"

#include <pthread.h>
#include <stdatomic.h>

/* Some of a model's nodes, which run as one network. */
struct part {
    struct list inputs, outputs; /* opd_port */
    /* The file's nodes (struct source_node), and the tensors of the ports (struct symbol). */
    struct list nodes, input_symbols, output_symbols;
};

struct opd_model {
    struct scope scope;
    opd_op *anchor; /* Keeps the context alive. */
    atomic_long references;
    opd_model_info info;
    struct part whole;
    size_t weight_bytes;
    int accuracy_level; /* As in opd_load_options. */
    const struct source *source;

    pthread_mutex_t lock; /* For the scope and the constants, while a network is prepared. */
    struct derived derived;
    struct list precisions; /* For precision.c. */
};

/* An empty model with one reference, for the builder to fill in. */
opd_model *model_new(opd_context *context);
/* Whether name_matches for any of the file's nodes. */
bool has_node_like(const opd_model *model, const char *pattern);
/* Adds the part's nodes to the graph, and returns its outputs. */
struct value **import_part(const opd_model *model, const struct part *part, struct graph *g,
                           struct value *const *inputs);
