/* One run of a session: its tensors, and the walk through a program's stages. */
#pragma once

#include "networks.h"

/* A tensor between stages. It starts a scope_block, where its data follows unless the caller's. */
struct tensor {
    opd_desc desc;
    void *data;
    size_t block_bytes;
    int references;
    /* A sequence's data is a list of its items, each with a reference, and `desc` has that length.
     * Items are compact. */
    bool is_sequence;
};

struct visit;

/* Takes one stage. It borrows the inputs, and gives each output a reference. */
typedef void stage_taker(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                         struct tensor **outputs);

/* One of the model's outputs that the caller has given memory for. */
struct bound_output {
    opd_desc desc; /* Its size is 0 if there is none. */
    void *memory;
    const struct tensor *start; /* The input that lies at the same address, or NULL. */
};

struct visit {
    struct scope scope;
    struct networks *networks;
    stage_taker *const *takers;  /* By a stage's kind. */
    struct workspace *workspace; /* Its arena serves whichever network is running. */
    opd_run_options options;
    const struct program *whole; /* The model's own, and not a body. */
    int64_t noise_key[2];
    struct bound_output *bound; /* NULL, or by output. */
    const bool *needed;         /* NULL, or by a slot of `whole`. */

    void *spare_blocks; /* For tensors.c. */
    struct search search;
    struct key room;   /* Memory that each network uses in turn, for its lists of pointers. */
    bool is_guess;     /* As in struct feed. */
    bool is_passing;   /* As in struct wish. */
    size_t most_bytes; /* The most memory that one of its networks has needed. */
};

/* ---- tensors.c. A NULL tensor may be held and dropped. ---- */

/* With one reference. If `data` is NULL, it is compact and gets memory of its own. */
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

/* ---- outputs.c ---- */

/* Checks the outputs that the run's options want or give memory for, and notes them in the visit.
 */
void take_output_options(struct visit *v, struct tensor *const *inputs);
/* The number among the model's outputs of a network's, or -1. */
int output_number(const struct visit *v, const struct stage *stage, int output);
/* A tensor for a network's output, in the caller's memory if the caller has any for it. */
struct tensor *output_tensor(struct visit *v, const struct stage *stage, const opd_network *network,
                             int output, struct tensor *const *inputs);

/* ---- stages.c ---- */

/* The stage's network for those inputs, until search_end. */
opd_network *network_for(struct visit *v, const struct stage *stage, struct tensor *const *inputs);
stage_taker run_network;
/* As a stage_taker. An output that the run does not need may stay NULL. */
void run_program(struct visit *v, const struct program *program, struct tensor *const *inputs,
                 struct tensor **outputs);

/* ---- control.c ---- */

stage_taker run_branch, run_loop;

/* ---- sequences.c ---- */

stage_taker run_on_sequences;
/* From the caller's, and to one in `scope`. */
struct tensor *sequence_take(struct visit *v, const opd_port *port, const opd_sequence *given);
opd_sequence *sequence_give(struct scope *scope, const struct tensor *sequence);

/* ---- rehearsal.c ---- */

/* Makes the networks for typical inputs, and runs none. `typical` is as in opd_session_options.
 * Returns the most memory that one of them would need. */
size_t rehearse(struct networks *networks, const struct program *program,
                const opd_desc *const *typical);
