/* One direction of an RNN, GRU or LSTM, while it is imported. */
#ifndef GRAPH_ONNX_OPS_NN_RECURRENT_H
#define GRAPH_ONNX_OPS_NN_RECURRENT_H

#include "../../importer.h"

/* A name from ONNX's list, in any letter case. A parameter that is not given is NaN. */
struct gate_function {
    const char *name;
    double alpha, beta;
};

struct direction {
    struct graph *g;
    int gate_count;
    int64_t units;
    bool reverses, resets_after, couples_gates;
    double clip; /* 0 for none. */
    struct gate_function functions[3];

    /* As `recurrent` takes them. All but the first two may be NULL. */
    struct value *gates, *weights, *hidden, *cell, *bias, *lengths;
    struct value *peepholes;
};

/* For the forms that `recurrent` lacks: nodes for each step. Returns all the outputs, and leaves
 * the last states in `hidden` and `cell`. */
struct value *unroll_steps(struct direction *d);
/* How many of alpha and beta it takes. It refuses a name that it does not know. */
int parameters_of(const char *function);

#endif
