/* One direction of an RNN, GRU or LSTM, while it is imported. */
#pragma once

#include "../../importer.h"

struct gate_function {
    const char *name, *activation; /* ONNX's name, and ours if we have it. */
    int count;                     /* Of the parameters that it takes: alpha, and then beta. */
    double parameters[2];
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
/* With its default parameters. It takes any letter case, and refuses an unknown name. */
struct gate_function find_gate_function(const char *name);
