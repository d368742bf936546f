/* One run of a session: its tensors, and the walk through a program's stages. */
#pragma once

#include "../model/program.h"
#include "cache.h"

/* A tensor between stages. It starts a scope_block, where its data follows unless the caller's. */
struct tensor {
    opd_desc desc;
    void *data;
    int references;
};

struct visit {
    struct scope scope;
    opd_model *model;
    struct cache *cache;
    const char *backends;
    struct workspace *workspace; /* Its arena serves whichever network is running. */
    opd_run_options options;
    const struct program *whole; /* The model's own, and not a body. */
    int64_t noise_key[2];

    struct key key;       /* Used again for each stage. */
    opd_network *network; /* A reference to the one that is running, or NULL. */
    int64_t iterations;
    bool cannot_unroll; /* The run gave up because a loop was too long for a network. */
};

/* ---- tensors.c. A NULL tensor may be held and dropped. ---- */

/* With one reference. It gets memory of its own if `data` is NULL. */
struct tensor *tensor_new(struct visit *v, const opd_desc *desc, const void *data);
struct tensor *tensor_hold(struct tensor *tensor);
void tensor_drop(struct visit *v, struct tensor *tensor);
/* Room for pointers, all NULL, in a block that goes with tensors_drop. */
struct tensor **tensors_new(struct visit *v, int count);
void tensors_drop(struct visit *v, struct tensor **tensors, int count);

/* ---- results.c ---- */

/* A copy of the model's output ports, which a session shares with its results. */
struct output_ports;

/* With one reference, which `owner` gives up. */
struct output_ports *output_ports_new(const opd_model *model, struct scope *owner);
/* Moves the tensors from the visit to `scope`, which the results take over unless it gives up. */
opd_results *results_new(struct visit *v, struct scope *scope, struct output_ports *ports,
                         struct tensor *const *tensors);

/* The functions below borrow their inputs, and give each output a reference. */

/* ---- stages.c ---- */

void run_program(struct visit *v, const struct program *program, struct tensor *const *inputs,
                 struct tensor **outputs);

/* ---- control.c ---- */

void run_branch(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                struct tensor **outputs);
void run_loop(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
              struct tensor **outputs);
